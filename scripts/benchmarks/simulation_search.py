"""The pooled search against bisection, over many seeds, on questions whose answer is known.

The searches are the product's own. A fit is one draw from the measure's known distribution, so a seed takes moments.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from ...jobs.simulation.bisection import Boundary, bisected, meets_target
from ...jobs.simulation.cells import Cell, Grid
from ...jobs.simulation.experiment import Experiment
from ...jobs.simulation.pooled_search import pooled
from ...jobs.simulation.result_cache import ResultCache
from ...sim.streams import stream_key
from ...sim.tally import Tally
from ...sim.totals import Totals
from .rows import BenchmarkRow

SEEDS = 1000


@dataclass(frozen=True)
class Question:
    mean: Callable[[Any], Any]  # of the measure, by the parameter's value
    search: dict[str, Any] = field(default_factory=lambda: {"between": [5, 400], "at_least": 0.8})
    replications: int = 2000
    is_rate: bool = True  # or else it is skewed, with an SD of its mean's size


def t_power(effect: float) -> Callable[[Any], Any]:
    """Of a two-sided test of two groups."""
    return lambda n: stats.nct.sf(stats.t.isf(0.025, 2 * n - 2), 2 * n - 2, effect * np.sqrt(n / 2))


QUESTIONS = {
    "80% power of a t-test, at 176 of 5 to 400": Question(t_power(0.3)),
    "The same at 64": Question(t_power(0.5)),
    "The same at 17": Question(t_power(1)),
    "The same at 176, with 200 replications": Question(t_power(0.3), replications=200),
    "A skewed mean that falls to 0.095": Question(
        lambda n: n**-0.5, {"between": [5, 400], "at_most": 0.095}, 2000, False
    ),
}


class Record(NamedTuple):
    fits: float  # on average
    error: float  # the root mean square, in steps
    coverage: float  # of the 95% range
    width: float  # on average


class _Drawn(ResultCache):
    def __init__(self, spec: Grid, question: Question, means: np.ndarray) -> None:
        super().__init__(Experiment(spec), None)
        self._question = question
        self._means = means

    def outcome(self, cell: Cell, count: int) -> Totals:
        rng = np.random.default_rng(stream_key(self.experiment.spec.seed, cell.parameters))
        mean = self._means[cell.parameters["n"]]
        values = rng.random(count) < mean if self._question.is_rate else rng.exponential(mean, count)
        return Totals(count, 0, {"y": Tally.of(values)})


def record(question: Question, search: Callable[[ResultCache, Cell], Boundary], seeds: int) -> Record:
    keys = {"kind": "simulation", "model": "drawn.py", "replications": question.replications}
    spec = Grid.model_validate(keys | {"search": {"parameter": "n", "measure": "y", **question.search}})
    assert spec.search
    values = int(spec.search.value(0)) + np.arange(spec.search.last + 1)
    means = np.concatenate([np.zeros(values[0]), question.mean(values)])
    truth = [meets_target(spec.search, mean) for mean in means[values]].index(True)
    rows = []
    for seed in range(seeds):
        found = search(_Drawn(spec.model_copy(update={"seed": seed}), question, means), spec.cells[0])
        low = found.low or 0
        high = spec.search.last if found.high is None else found.high
        fits = sum(estimate.outcome.replications for estimate in found.visited.values())
        rows.append(
            (fits, math.inf if found.step is None else (found.step - truth) ** 2, low <= truth <= high, high - low)
        )
    fits, squared, coverage, width = np.mean(rows, axis=0)
    return Record(fits, math.sqrt(squared), coverage, width)


def search(_: Path) -> Iterator[BenchmarkRow]:
    """A search that is less accurate than bisection has its fits scaled up to what would match it."""
    for number, (name, question) in enumerate(QUESTIONS.items()):
        ours, peer = (record(question, method, SEEDS) for method in (pooled, bisected))
        words = [f"{x.fits:,.0f} fits, off by {x.error:.2f}, in range {x.coverage:.1%}" for x in (ours, peer)]
        shortfall = max(1, ours.error / peer.error) ** 2 if peer.error else 1
        ratio = peer.fits / ours.fits / shortfall
        yield BenchmarkRow(name, words[0], f"bisection, {words[1]}", ratio, None if number else 3)
