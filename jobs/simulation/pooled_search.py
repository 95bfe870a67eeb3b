"""The search that spends its replications near the answer, and fits lines through the values there.

A few replications at a time first find the window in which the measure is not clearly off the target. The rest go
where the line through that window crosses it. If no line serves, the search is left to bisection.
"""

import math
from dataclasses import replace
from statistics import NormalDist

from ...sim.tally import Tally
from ...stats.crossing import Crossing, Point, crossing, curved_crossing
from .bisection import Boundary, Visited, bisected, countings, meets_target, undecided
from .cells import Cell
from .result_cache import ResultCache
from .stopping_rules import CellEstimate

CLEAR = 3  # Monte Carlo errors between a mean and the target
LEAST_LOOK = 25  # replications
LOOKS = 3  # at a step while the window is sought, each with twice the replications of the last
FIRST_LOOK_SHARE = 1 / 32  # of `replications`
ROUNDS = (0.5, 0.5, 0.5, 0.5, 0.5, 0.5)  # the multiples of `replications` that go near the answer
_NORMAL = NormalDist()


class _NoLine(Exception):
    """The values do not support a pooled answer."""


def pooled(cache: ResultCache, cell: Cell) -> Boundary:
    search = _PooledSearch(cache, cell)
    try:
        return search.boundary()
    except _NoLine:
        found = bisected(cache, cell)
        return replace(found, visited=search.visited | found.visited)


class _PooledSearch:
    def __init__(self, cache: ResultCache, cell: Cell) -> None:
        spec = cache.experiment.spec
        assert spec.search
        self.visited: Visited = {}
        self._cache = cache
        self._cell = cell
        self._search = spec.search
        self._most = spec.replications  # at one step
        self._first_look = min(self._most, max(LEAST_LOOK, math.ceil(self._most * FIRST_LOOK_SHARE)))
        self._last_look = min(self._most, self._first_look * 2 ** (LOOKS - 1))

    def boundary(self) -> Boundary:
        ends = [self._side(step, self._most) for step in (0, self._search.last)]
        if None in ends or ends[0] == ends[1]:
            raise _NoLine
        rising = bool(ends[1])
        window = self._window(rising)
        for step in (window[0], window[-1]):
            self._replicate(step, self._last_look)
        for share in ROUNDS:
            line = self._line(window)
            if line.interval and len({_step(window, end, rising) for end in line.interval}) == 1:
                break
            self._spend(math.ceil(share * self._most), window, line)
        return self._answer(window, rising)

    def _answer(self, window: range, rising: bool) -> Boundary:
        line = self._line(window)
        if not (line.interval and line.is_straight and window[0] <= line.at <= window[-1]):
            raise _NoLine
        lines = [line]
        if any(len(countings(self._search, each.outcome)) > 1 for each in self.visited.values()):
            lines += [self._line(window, counting) for counting in (1, 2)]
        steps = {_step(window, each.at, rising) for each in lines}
        if len(steps) > 1 or not all(window[0] <= each.at <= window[-1] for each in lines):
            return Boundary(reason=undecided(self._search, self.visited), visited=self.visited, method="pooled")
        low, high = (_step(window, end, rising) for end in line.interval)
        return Boundary(steps.pop(), rising, None, low, high, self.visited, "pooled")

    def _window(self, rising: bool) -> range:
        """From a step that is clearly on one side to one that is clearly on the other."""
        low = 0
        high = self._search.last
        unclear: list[int] = []
        closed_below = False
        while True:
            unclear = sorted(step for step in unclear if low < step < high)
            if not unclear:
                closed_below = False
                gap = low, high
            else:
                gap = (unclear[-1], high) if closed_below else (low, unclear[0])
            middle = sum(gap) // 2
            side = self._side(middle, self._last_look) if middle > gap[0] else None
            if side is not None:
                low, high = (low, middle) if side == rising else (middle, high)
            elif closed_below or (not unclear and middle == low):
                return range(low, high + 1)
            else:
                closed_below = bool(unclear)
                unclear += [middle] if middle > gap[0] else []

    def _side(self, step: int, most: int) -> bool | None:
        """Whether the target is clearly met there, or clearly not, within `most` replications."""
        target = self._search.target
        count = self._first_look
        while True:
            self._replicate(step, min(count, most))
            tally = self._tally(step)
            error = math.sqrt(target * (1 - target) / tally.n) if self._is_rate(tally) else tally.cautious_mcse
            if tally.mean is not None and error is not None and abs(tally.mean - target) > CLEAR * error:
                return meets_target(self._search, tally.mean)
            if count >= most:
                return None
            count *= 2

    def _spend(self, count: int, window: range, line: Crossing) -> None:
        """So as to bring the centre of all the window's replications to the crossing, where the line is surest."""
        spent = sum(self._count(step) for step in self.visited if step in window)
        aim = line.at + (line.at - line.centre) * min(1, spent / count)
        nearest = min(max(round(aim), window[0]), window[-1])
        reach = math.ceil(sum(ROUNDS)) + 2
        for step in sorted(range(nearest - reach, nearest + reach + 1), key=lambda step: abs(step - aim)):
            if step in window and self._count(step) < self._most:
                self._replicate(step, min(self._most, self._count(step) + count))
                return

    def _line(self, window: range, counting: int = 0) -> Crossing:
        """A rate is fitted by its probit, in which power is nearly straight."""
        tallies = {step: self._tally(step, counting) for step in sorted(self.visited) if step in window}
        is_rate = all(map(self._is_rate, tallies.values()))
        stride = float(self._search.stride)
        points = []
        for step, tally in tallies.items():
            place = self._search.value(step) / stride
            if is_rate:
                rate = float(tally.total + 0.5) / (tally.n + 1)
                probit = _NORMAL.inv_cdf(rate)
                weight = tally.n * _NORMAL.pdf(probit) ** 2 / (rate * (1 - rate))
                points.append(Point(place, probit - _NORMAL.inv_cdf(self._search.target), weight))
            elif tally.mean is not None and tally.mcse and tally.mcse > 1e-100:
                points.append(Point(place, tally.mean - self._search.target, tally.mcse**-2))
            else:
                raise _NoLine
        line = curved_crossing(points) if points[0].x > 0 else crossing(points)
        if not line:
            raise _NoLine
        first = self._search.between[0] / stride
        interval = line.interval and (line.interval[0] - first, line.interval[1] - first)
        return line._replace(at=line.at - first, centre=line.centre - first, interval=interval)

    def _is_rate(self, tally: Tally) -> bool:
        return tally.binary and tally.n > 0 and 0 < self._search.target < 1

    def _tally(self, step: int, counting: int = 0) -> Tally:
        if tallies := countings(self._search, self.visited[step].outcome):
            return tallies[min(counting, len(tallies) - 1)]
        raise _NoLine

    def _count(self, step: int) -> int:
        return self.visited[step].outcome.replications if step in self.visited else 0

    def _replicate(self, step: int, count: int) -> None:
        if count > self._count(step):
            moved = self._cache.experiment.spec.searched(self._cell, step)
            self._cache.borrow_pace(moved, self._cell)
            self.visited[step] = CellEstimate(moved, self._cache.outcome(moved, count), None)


def _step(window: range, place: float, rising: bool) -> int:
    """The first step that meets the target, from a crossing at this place."""
    if rising:
        return min(max(math.ceil(place), window[1]), window[-1])
    return min(max(math.floor(place), window[0]), window[-2])
