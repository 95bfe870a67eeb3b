"""The Python interface: everything that a command does is one call here.

Names are imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..cluster.errors import InputError as InputError
from ..cluster.errors import WorkFailed as WorkFailed

if TYPE_CHECKING:
    from .examples import demo as demo
    from .examples import init as init
    from .inspection import status as status
    from .inspection import verify as verify
    from .kinds import plan as plan
    from .kinds import report as report
    from .kinds import run as run
    from .kinds import summary as summary

_HOMES: dict[str, str] = {
    "demo": ".examples",
    "init": ".examples",
    "plan": ".kinds",
    "report": ".kinds",
    "run": ".kinds",
    "status": ".inspection",
    "summary": ".kinds",
    "verify": ".inspection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return ["InputError", "WorkFailed", *_HOMES]
