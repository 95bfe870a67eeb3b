"""The Python interface: everything that a command does is one call here.

Names are imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..cluster.errors import InputError as InputError
from ..cluster.errors import WorkFailed as WorkFailed
from .results import PartialResults as PartialResults

if TYPE_CHECKING:
    from .capture.reader import open_run as open_run
    from .dataset.driver import import_dataset as import_dataset
    from .dataset.reader import open_dataset as open_dataset
    from .diagnosis.driver import doctor as doctor
    from .examples import demo as demo
    from .examples import init as init
    from .feedback.conditions import ConditionsRecord as ConditionsRecord
    from .feedback.conditions import check_conditions as check_conditions
    from .feedback.conditions import conditions_schema as conditions_schema
    from .feedback.flip import analyze_flip as analyze_flip
    from .feedback.items import check_items as check_items
    from .feedback.items import plan_items as plan_items
    from .feedback.sittings import analyze_sittings as analyze_sittings
    from .feedback.weights import analyze_weights as analyze_weights
    from .inspection import await_start as await_start
    from .inspection import logs as logs
    from .inspection import status as status
    from .inspection import verify as verify
    from .kinds import plan as plan
    from .kinds import report as report
    from .kinds import run as run
    from .kinds import summary as summary
    from .ladder.table import analyze_ladder as analyze_ladder
    from .remote import cancel as cancel
    from .remote import submit as submit
    from .simulation.driver import regenerate_paper as regenerate_paper
    from .simulation.replay import replay as replay
    from .simulation.values import replication_values as replication_values

_HOMES: dict[str, str] = {
    "analyze_ladder": ".ladder.table",
    "analyze_flip": ".feedback.flip",
    "analyze_sittings": ".feedback.sittings",
    "analyze_weights": ".feedback.weights",
    "check_conditions": ".feedback.conditions",
    "conditions_schema": ".feedback.conditions",
    "ConditionsRecord": ".feedback.conditions",
    "check_items": ".feedback.items",
    "plan_items": ".feedback.items",
    "cancel": ".remote",
    "logs": ".inspection",
    "submit": ".remote",
    "demo": ".examples",
    "import_dataset": ".dataset.driver",
    "init": ".examples",
    "open_dataset": ".dataset.reader",
    "open_run": ".capture.reader",
    "plan": ".kinds",
    "regenerate_paper": ".simulation.driver",
    "replay": ".simulation.replay",
    "replication_values": ".simulation.values",
    "report": ".kinds",
    "run": ".kinds",
    "await_start": ".inspection",
    "doctor": ".diagnosis.driver",
    "status": ".inspection",
    "summary": ".kinds",
    "verify": ".inspection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return ["InputError", "PartialResults", "WorkFailed", *_HOMES]
