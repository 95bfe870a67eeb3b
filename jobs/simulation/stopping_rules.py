"""Stopping rules and searches. Each is a pure function of stored outcomes, so every run takes the same steps.

One that needs more replications raises `MoreReplications`, and is asked again once they exist.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...sim.tally import Tally
from ...sim.totals import Totals
from .cells import Cell
from .result_cache import MoreReplications, ResultCache
from .spec import Search

FIRST_LOOK = 1000  # replications; fewer give too rough an estimate of the error
MOST_GROWTH = 16


@dataclass(frozen=True)
class CellEstimate:
    cell: Cell
    outcome: Totals
    precise: bool | None  # whether it met `target_mcse`


def estimate(cache: ResultCache, cell: Cell) -> CellEstimate:
    """Replicate a cell until its errors meet their targets, or as often as the config allows."""
    spec = cache.experiment.spec
    if not spec.target_mcse:
        return CellEstimate(cell, cache.outcome(cell, spec.replications), None)
    count = FIRST_LOOK
    while True:
        outcome = cache.outcome(cell, min(count, spec.replications))
        errors = [(outcome.tally(name).cautious_mcse, target) for name, target in spec.target_mcse.items()]
        excess = max(math.inf if error is None else error / target for error, target in errors)
        if excess <= 1 or count >= spec.replications or outcome.failed == count:
            return CellEstimate(cell, outcome, excess <= 1)
        growth = min(MOST_GROWTH, 1.05 * excess * excess)
        count = FIRST_LOOK * math.ceil(count * growth / FIRST_LOOK)


@dataclass(frozen=True)
class Boundary:
    """Where a search ended, as a step along its range. Without a `step`, `reason` says why."""

    step: int | None
    rising: bool  # whether higher values are the ones that meet the target
    reason: str | None
    visited: dict[int, CellEstimate]


def boundary(cache: ResultCache, cell: Cell, read: Callable[[Tally], float | None]) -> Boundary:
    """Bisect for the value at which a reading of the measure, such as its mean, just meets the target."""
    spec = cache.experiment.spec
    search = cache.experiment.spec.search
    visited = dict[int, CellEstimate]()
    assert search

    def meets(step: int) -> bool | None:
        moved = spec.searched(cell, step)
        cache.borrow_pace(moved, cell)
        visited[step] = estimate(cache, moved)
        verdicts = {_meets(search, read(tally)) for tally in _countings(search, visited[step].outcome)}
        return verdicts.pop() if len(verdicts) == 1 else None

    low = 0
    high = search.last
    ends = meets(low), meets(high)
    if None not in ends and ends[0] == ends[1]:
        return Boundary(None, False, f"the target is met at {'both ends' if ends[0] else 'neither end'}", visited)
    met = None if None in ends else True
    while met is not None and high - low > 1:
        met = meets(middle := (low + high) // 2)
        low, high = (low, middle) if met == ends[1] else (middle, high)
    if met is None:
        return Boundary(None, False, _undecided(search, visited), visited)
    return Boundary(high if ends[1] else low, bool(ends[1]), None, visited)


def _countings(search: Search, outcome: Totals) -> list[Tally]:
    """The measure under each way of counting its dropped replications that the config leaves open."""
    tally = outcome.tally(search.measure)
    if tally.n == outcome.replications or search.dropped == "omit":
        return [tally]
    if search.dropped is not None:
        return [tally.padded(outcome.replications, search.dropped)]
    if not tally.binary:  # they could have been anything
        return []
    return [tally, tally.padded(outcome.replications, 0), tally.padded(outcome.replications, 1)]


def _meets(search: Search, value: float | None) -> bool | None:
    if value is None:
        return None
    return value >= search.at_least if search.at_least is not None else value <= (search.at_most or 0)


def _undecided(search: Search, visited: dict[int, CellEstimate]) -> str:
    outcomes = {step: estimate.outcome for step, estimate in visited.items()}
    step = min(outcomes, key=lambda step: outcomes[step].tally(search.measure).n / outcomes[step].replications)
    total = outcomes[step].replications
    dropped = total - outcomes[step].tally(search.measure).n
    if not dropped or search.dropped is not None:
        return f"{search.measure} could not be measured at every step"
    return (
        f"{dropped:,} of {total:,} replications failed or gave no {search.measure} at {search.parameter} "
        f"{search.value(step)}, and the answer depends on how such replications count. Say so in `search`: "
        "`dropped: 0` counts each as 0, and `dropped: omit` leaves them out"
    )


READINGS: tuple[Callable[[Tally], float | None], ...] = (
    lambda tally: tally.mean,
    lambda tally: tally.interval and tally.interval[0],
    lambda tally: tally.interval and tally.interval[1],
)
"""Searching on each end of the Monte Carlo interval too gives the values that the run cannot tell from the answer."""


def questions(cache: ResultCache) -> list[Callable[[], Any]]:
    """An `CellEstimate` for each cell, or with a search a `Boundary` for each cell and reading."""
    spec = cache.experiment.spec
    if spec.search:
        return [partial(boundary, cache, cell, read) for cell in spec.cells for read in READINGS]
    return [partial(estimate, cache, cell) for cell in spec.cells]


def answer(
    caches: Sequence[ResultCache], supply: Callable[[list[tuple[ResultCache, Cell, int]]], None]
) -> list[list[Any]]:
    """Every cache's answers. All questions advance together, so that `supply` can keep many workers busy."""
    answers: list[list[Any]] = [[None] * len(questions(cache)) for cache in caches]
    waiting = [(i, j, question) for i, cache in enumerate(caches) for j, question in enumerate(questions(cache))]
    while waiting:
        wanted: dict[tuple[int, str], tuple[ResultCache, Cell, int]] = {}
        for i, j, question in waiting:
            try:
                answers[i][j] = question()
            except MoreReplications as want:
                # A unit has one size at a time, so a second count waits for the next round.
                wanted.setdefault((i, want.cell.name), (caches[i], want.cell, want.count))
        supply(list(wanted.values()))
        for cache, cell, count in wanted.values():
            cache.read(cell, count)
        waiting = [(i, j, question) for i, j, question in waiting if answers[i][j] is None]
    return answers
