"""A progress bar on standard error for each group of units; in a log, a line now and then."""

import time
from typing import TYPE_CHECKING, Self

from .messages import harmless

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

LOG_SECONDS = 60


class Bars:
    def __init__(self, shown: bool) -> None:
        self._progress = _progress() if shown else None
        self._logged = time.monotonic()
        self._bars: dict[str, TaskID] = {}
        self._totals: dict[str, int] = {}
        self._counts: dict[str, tuple[int, int]] = {}

    def __enter__(self) -> Self:
        if self._progress:
            self._progress.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if self._progress:
            self._progress.stop()

    def say(self, line: str) -> None:
        if self._progress:
            self._progress.console.print(harmless(line), markup=False, highlight=False, soft_wrap=True)

    def count(self, group: str, unit: str, done: int, total: int) -> None:
        """Set one unit's share of its group's bar."""
        if not self._progress:
            return
        if group not in self._bars:
            from rich.markup import escape

            self._bars[group] = self._progress.add_task(escape(harmless(group)), total=0)
        was_done, was_total = self._counts.get(unit, (0, 0))
        self._counts[unit] = done, total
        self._totals[group] = self._totals.get(group, 0) + total - was_total
        self._progress.update(self._bars[group], total=self._totals[group], advance=done - was_done)

    def advance(self, group: str, unit: str) -> None:
        if not self._progress:
            return
        done, total = self._counts[unit]
        self.count(group, unit, done + 1, total)
        if not self._progress.console.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            bars = (
                f"{name} {self._progress.tasks[bar].completed:.0f}/{self._totals[name]}"
                for name, bar in self._bars.items()
            )
            self.say(f"{time.strftime('%Y-%m-%d %H:%M')} {', '.join(bars)}")


def _progress() -> "Progress":
    from rich.console import Console  # it takes a twentieth of a short job's time
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    return Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4)
