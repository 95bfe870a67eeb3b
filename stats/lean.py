"""How far weighted labels lean from a reflective benchmark, with a bootstrap over people and items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_DRAWS = 50  # resamples held at once
_LABELS = 640  # labels held at once, so that a block stays in cache and BLAS starts no threads


@dataclass(frozen=True)
class Answers:
    """Codes from 0 for who answered which item, and whether they chose the attractor."""

    person: np.ndarray
    item: np.ndarray
    chose: np.ndarray

    def shares(self) -> np.ndarray:
        """Each item's share of choices for the attractor."""
        return np.bincount(self.item, self.chose) / np.bincount(self.item)


@dataclass(frozen=True)
class Sums:
    """Σw and Σw·(label − benchmark), shaped (draw, cell, weighting). Draw 0 is the data, and the rest are resamples."""

    weight: np.ndarray
    excess: np.ndarray
    subset_weight: np.ndarray  # this and the next are with equal weights, shaped (draw, subset)
    subset_excess: np.ndarray

    def lean(self, cells: np.ndarray) -> np.ndarray:
        """The lean in percentage points over the marked cells, shaped (draw, weighting)."""
        return 100 * ratio(self.excess[:, cells].sum(axis=1), self.weight[:, cells].sum(axis=1))

    def mean_weight(self, cells: np.ndarray) -> np.ndarray:
        """The mean weight of a label in the marked cells, given that the first weighting is the equal one."""
        total = self.weight[:, cells].sum(axis=1)
        return ratio(total, total[:, :1])


def resampled_sums(
    labels: Answers,
    weights: np.ndarray,
    cell: np.ndarray,
    benchmark: Answers,
    *,
    resamples: int,
    rng: np.random.Generator | int = 0,
    subsets: Sequence[np.ndarray] = (),
) -> Sums:
    """Sums for each cell of labels, under `weights` shaped (weighting, label), which stay as fitted.

    Raters, items and the benchmark's people are each drawn with replacement, and a label counts as often as its rater
    times its item: the pigeonhole bootstrap, whose width `pigeonhole.py` corrects. Every labelled item
    needs a benchmark answer; where a draw holds none of an item's people, the item keeps its observed benchmark.

    `subsets` are masks of labels, which may cut across cells, and are summed in the same draws.
    """
    from scipy import sparse  # slow to import, and every simulation's parameters import this module

    random = np.random.default_rng(rng)
    raters, items, people = labels.person.max() + 1, benchmark.item.max() + 1, benchmark.person.max() + 1
    observed = benchmark.shares()
    # One more person, in every draw, gives each item its observed benchmark with a weight that matters only alone.
    places = np.append(benchmark.item, np.arange(items)), np.append(benchmark.person, np.full(items, people))
    share = np.append(np.ones(len(benchmark.item)), np.full(items, 1e-12))
    asked, chosen = (
        sparse.csr_array((values.astype(np.float32), places))
        for values in (share, share * np.append(benchmark.chose, observed))
    )
    sums = Sums(
        *np.zeros((2, resamples + 1, cell.max() + 1, len(weights))), *np.zeros((2, resamples + 1, len(subsets)))
    )
    members = np.array(subsets, bool).reshape(len(subsets), len(cell))
    for column, inside in enumerate(members):
        sums.subset_weight[0, column] = inside.sum()
        sums.subset_excess[0, column] = np.sum(labels.chose[inside] - observed[labels.item[inside]])
    for column, w in enumerate(weights):
        sums.weight[0, :, column] = np.bincount(cell, w)
        sums.excess[0, :, column] = np.bincount(cell, w * (labels.chose - observed[labels.item]))

    order = np.lexsort((labels.person, labels.item, cell))
    blocks = [
        (
            cell[rows[0]],
            labels.person[rows],
            labels.item[rows],
            labels.chose[rows, None].astype(np.float32),
            weights[:, rows].astype(np.float32),
            members[:, rows].astype(np.float32),
        )
        for of_cell in np.split(order, np.flatnonzero(np.diff(cell[order])) + 1)
        for rows in np.array_split(of_cell, -(-len(of_cell) // _LABELS))
    ]
    for start in range(1, resamples + 1, _DRAWS):
        draws = slice(start, min(start + _DRAWS, resamples + 1))
        by_rater, by_item, by_person = (_counts(random, size, draws.stop - start) for size in (raters, items, people))
        by_person = np.vstack([by_person, np.ones_like(by_person[:1])]).astype(np.float32)
        by_rater, rate = by_rater.astype(np.float32), chosen @ by_person
        rate /= asked @ by_person
        for place, rater, item, chose, w, inside in blocks:
            times = by_rater.take(rater, axis=0) * by_item.take(item, axis=0)
            sums.weight[draws, place] += (w @ times).T
            sums.subset_weight[draws] += (inside @ times).T
            times *= chose - rate.take(item, axis=0)
            sums.excess[draws, place] += (w @ times).T
            sums.subset_excess[draws] += (inside @ times).T
    return sums


def _counts(random: np.random.Generator, size: int, draws: int) -> np.ndarray:
    """How often each of `size` things is drawn with replacement, shaped (thing, draw)."""
    counts = [
        np.bincount(drawn, minlength=size).astype(np.uint8) for drawn in random.integers(size, size=(draws, size))
    ]
    return np.ascontiguousarray(np.array(counts).T)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where `bottom` is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def removed(lean: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """The share of the baseline's absolute lean that is gone."""
    return 1 - ratio(np.abs(lean), np.abs(baseline))


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval. An interval that is NaN shows nothing."""

    value: float
    ci_low: float
    ci_high: float

    @property
    def above_zero(self) -> bool:
        return self.ci_low > 0

    @property
    def excludes_zero(self) -> bool:
        return self.ci_low > 0 or self.ci_high < 0


UNDEFINED = Interval(np.nan, np.nan, np.nan)


def percentile_interval(draws: np.ndarray) -> Interval:
    """From the estimate followed by its resamples. The interval is NaN if over a tenth of those are undefined."""
    defined = np.sort(draws[1:][np.isfinite(draws[1:])])
    if len(defined) < 0.9 * len(draws[1:]):
        return Interval(float(draws[0]), np.nan, np.nan)
    # Weibull's quantiles, in a tenth of the time that np.quantile takes.
    low, high = np.interp([0.025, 0.975], np.arange(1, len(defined) + 1) / (len(defined) + 1), defined)
    return Interval(float(draws[0]), float(low), float(high))
