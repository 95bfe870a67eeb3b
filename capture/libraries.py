"""The optional libraries that hold each format's arithmetic."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest import mock

from .errors import Unusable


def require(library: str, needed_by: str) -> None:
    """`library` is a package's name on PyPI, and that of rungway's extra for it."""
    if not find_spec(library.replace("-", "_")):
        fix = f"run `pip install {library}` on every node, or install rungway's `{library}` extra"
        raise Unusable(f"{needed_by} needs a library that is missing; {fix}")


def imported(module: str) -> Any:
    with kept_to_itself():
        return import_module(module)


@contextmanager
def kept_to_itself() -> Iterator[None]:
    """bitsandbytes would fetch a kernel from the hub, which the user never named, and gptqmodel prints a banner."""
    import huggingface_hub.constants

    with mock.patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True), redirect_stdout(io.StringIO()):
        yield
