"""A correction to the width of a bootstrap over raters, items and a benchmark's people.

Resampling both raters and items counts the noise of a single label three times (Owen 2007), so a 95% interval is up to
√3 too wide. The variance of Cameron, Gelbach and Miller (2011) counts it once. Both follow from how much each label
and each benchmark answer moves a statistic, so resamples can be drawn in toward the estimate by their ratio.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from .lean import Answers


@dataclass(frozen=True)
class _Clustered:
    """A statistic's variance with and without one clustering. `doubt` is the first, squared, over its df."""

    variance: float
    unclustered: float
    doubt: float

    @staticmethod
    def of(influence: np.ndarray, cluster: np.ndarray) -> "_Clustered":
        variance, sizes = float(np.sum(np.bincount(cluster, influence) ** 2)), np.bincount(cluster, influence**2)
        effective = sizes.sum() ** 2 / (np.sum(sizes**2) or 1)
        return _Clustered(variance, sizes.sum(), variance**2 / max(effective - 1, 1))


@dataclass(frozen=True)
class Crossing:
    """Labels and their benchmark. A weighting here is a weight for each label, 0 for those that take no part."""

    labels: Answers
    benchmark: Answers

    def lean_factor(self, *terms: tuple[float, np.ndarray]) -> float:
        """The correction for a sum of leans. Each term is a coefficient, and the weighting of the lean."""
        influence, shares = np.zeros((2, len(self._excess)))
        for coefficient, weights in terms:
            share = weights / (weights.sum() or 1)
            influence += coefficient * share * (self._excess - np.sum(share * self._excess))
            shares += coefficient * share
        of_items = np.bincount(self.labels.item, shares, self.benchmark.item.max() + 1)
        return self._factor(influence, of_items[self.benchmark.item] * self._pull)

    def ratio_factor(self, weights: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> float:
        """The correction for the mean weight of the labels `inside`, over that of those `outside`."""
        influence = np.zeros(len(weights))
        for sign, labels in [(1, inside), (-1, outside)]:
            w = weights[labels]
            influence[labels] = sign * (w - w.mean()) / (w.sum() or 1)
        return self._factor(influence)

    def _factor(self, of_labels: np.ndarray, of_answers: np.ndarray | None = None) -> float:
        raters, items = (_Clustered.of(of_labels, codes) for codes in (self.labels.person, self.labels.item))
        people = _Clustered(0, 0, 0) if of_answers is None else _Clustered.of(of_answers, self.benchmark.person)
        drawn = raters.variance + items.variance + raters.unclustered + people.variance + people.unclustered
        # The two-way variance can come out too small, even negative, so it is held to at least either one-way one.
        wanted = max(raters.variance + items.variance - raters.unclustered, raters.variance, items.variance)
        wanted += max(people.variance - people.unclustered, 0)
        if not wanted:
            return 1.0
        # With few clusters the variance is itself uncertain: widen by Student's t on Satterthwaite's df.
        df = max(wanted**2 / (raters.doubt + items.doubt + people.doubt), 2)
        return float(np.sqrt(wanted / drawn * (df + 1) / df) * special.stdtrit(df, 0.975) / special.ndtri(0.975))

    @cached_property
    def _excess(self) -> np.ndarray:
        return self.labels.chose - self.benchmark.shares()[self.labels.item]

    @cached_property
    def _pull(self) -> np.ndarray:
        """How far each benchmark answer moves its item's share."""
        item = self.benchmark.item
        return (self.benchmark.chose - self.benchmark.shares()[item]) / np.bincount(item)[item]


def drawn_in(draws: np.ndarray, factor: float) -> np.ndarray:
    """An estimate followed by its resamples, with their distances from it scaled by `factor`."""
    return draws[0] + factor * (draws - draws[0])
