"""What a config asks of each cell. A question is a pure function of stored outcomes, so every run takes the same steps.

One that needs more replications raises `MoreReplications`, and is asked again once they exist.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .bisection import bisected
from .cells import Cell
from .pooled_search import pooled
from .result_cache import MoreReplications, ResultCache
from .stopping_rules import estimate


def questions(cache: ResultCache) -> list[Callable[[], Any]]:
    """A `CellEstimate` for each cell, or with a search a `Boundary`."""
    spec = cache.experiment.spec
    ask = estimate if not spec.search else pooled if spec.search.method == "pooled" else bisected
    return [partial(ask, cache, cell) for cell in spec.cells]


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
