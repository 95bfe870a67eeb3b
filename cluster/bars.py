"""A progress bar on standard error for each group of units; in a log, a line now and then."""

import time
from typing import Self

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn, TimeRemainingColumn

from .messages import harmless

LOG_SECONDS = 60


class Bars:
    def __init__(self, shown: bool) -> None:
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
        self._progress = Progress(
            *columns, console=Console(stderr=True), disable=not shown, redirect_stdout=False, refresh_per_second=4
        )
        self._logged = time.monotonic()
        self._bars: dict[str, TaskID] = {}
        self._totals: dict[str, int] = {}
        self._counts: dict[str, tuple[int, int]] = {}

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def say(self, line: str) -> None:
        if not self._progress.disable:
            self._progress.console.print(harmless(line), markup=False, highlight=False, soft_wrap=True)

    def count(self, group: str, unit: str, done: int, total: int) -> None:
        """Set one unit's share of its group's bar."""
        if group not in self._bars:
            self._bars[group] = self._progress.add_task(escape(harmless(group)), total=0)
        was_done, was_total = self._counts.get(unit, (0, 0))
        self._counts[unit] = done, total
        self._totals[group] = self._totals.get(group, 0) + total - was_total
        self._progress.update(self._bars[group], total=self._totals[group], advance=done - was_done)

    def advance(self, group: str, unit: str) -> None:
        done, total = self._counts[unit]
        self.count(group, unit, done + 1, total)
        if not self._progress.console.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            bars = (
                f"{name} {self._progress.tasks[bar].completed:.0f}/{self._totals[name]}"
                for name, bar in self._bars.items()
            )
            self.say(f"{time.strftime('%Y-%m-%d %H:%M')} {', '.join(bars)}")
