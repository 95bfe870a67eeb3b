"""What a worker may say of work that is taking long, if it has a method `delay`."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class Delay:
    text: str  # names the work, for a notice or for the error if the worker is given up
    overdue: bool  # worth a notice
    stuck: bool  # far slower than like work has been, so that being busy is no sign of progress


@runtime_checkable
class Delayed(Protocol):
    def delay(self) -> Delay | None:
        """Called from another thread while a shard runs."""
        ...
