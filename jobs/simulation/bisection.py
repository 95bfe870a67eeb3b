"""The search that replicates each value that it tries in full, and assumes only that the target is crossed once."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...sim.tally import Tally
from ...sim.totals import Totals
from .cells import Cell
from .result_cache import ResultCache
from .spec import Search
from .stopping_rules import CellEstimate, estimate

Visited = dict[int, CellEstimate]


@dataclass(frozen=True)
class Boundary:
    """Where a search ended, as steps along its range. Without a `step`, `reason` says why."""

    step: int | None = None
    rising: bool = False  # whether higher values are the ones that meet the target
    reason: str | None = None
    low: int | None = None  # the ends of its 95% range; None where that leaves the range searched
    high: int | None = None
    visited: Visited = field(default_factory=dict)
    method: str = "bisection"


def bisected(cache: ResultCache, cell: Cell) -> Boundary:
    """Searching on each end of the Monte Carlo interval too gives the values that cannot be told from the answer."""
    search = cache.experiment.spec.search
    assert search
    found = _bisect(cache, cell, lambda tally: tally.mean)
    ends = [
        _bisect(cache, cell, lambda tally: tally.interval and tally.interval[0]),
        _bisect(cache, cell, lambda tally: tally.interval and tally.interval[1]),
    ]
    visited = found.visited | ends[0].visited | ends[1].visited
    if found.step is None:
        return Boundary(reason=found.reason, visited=visited)
    if found.rising == (search.at_least is not None):  # the optimistic end meets the target on the near side
        ends.reverse()
    low = None if ends[0].step is None else min(ends[0].step, found.step)
    high = None if ends[1].step is None else max(ends[1].step, found.step)
    return Boundary(found.step, found.rising, None, low, high, visited)


def _bisect(cache: ResultCache, cell: Cell, read: Callable[[Tally], float | None]) -> Boundary:
    """The step at which a reading of the measure, such as its mean, just meets the target."""
    spec = cache.experiment.spec
    search = spec.search
    visited: Visited = {}
    assert search

    def meets(step: int) -> bool | None:
        moved = spec.searched(cell, step)
        cache.borrow_pace(moved, cell)
        visited[step] = estimate(cache, moved)
        verdicts = {meets_target(search, read(tally)) for tally in countings(search, visited[step].outcome)}
        return verdicts.pop() if len(verdicts) == 1 else None

    low = 0
    high = search.last
    ends = meets(low), meets(high)
    if None not in ends and ends[0] == ends[1]:
        return Boundary(reason=f"the target is met at {'both ends' if ends[0] else 'neither end'}", visited=visited)
    met = None if None in ends else True
    while met is not None and high - low > 1:
        met = meets(middle := (low + high) // 2)
        low, high = (low, middle) if met == ends[1] else (middle, high)
    if met is None:
        return Boundary(reason=undecided(search, visited), visited=visited)
    return Boundary(high if ends[1] else low, bool(ends[1]), visited=visited)


def countings(search: Search, outcome: Totals) -> list[Tally]:
    """The measure under each way of counting its dropped replications that the config leaves open."""
    tally = outcome.tally(search.measure)
    if tally.n == outcome.replications or search.dropped == "omit":
        return [tally]
    if search.dropped is not None:
        return [tally.padded(outcome.replications, search.dropped)]
    if not tally.binary:  # they could have been anything
        return []
    return [tally, tally.padded(outcome.replications, 0), tally.padded(outcome.replications, 1)]


def meets_target(search: Search, value: float | None) -> bool | None:
    if value is None:
        return None
    return value >= search.at_least if search.at_least is not None else value <= search.target


def undecided(search: Search, visited: Visited) -> str:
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
