"""What a weighting audit may claim: each comparison of leans is the interval of a difference, not of its two sides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from .lean import UNDEFINED, Answers, Interval, Sums, percentile_interval, ratio, removed, resampled_sums
from .pigeonhole import Crossing, drawn_in

CANDIDATES = ("gentle_within", "sharp_within")
"""Only these compare each rater with nobody but themselves."""
EXISTING = ("attention", "dawid_skene")
MIN_REMOVED = 0.25
MIN_BENCHMARK_PEOPLE = 100
RESAMPLES = 1000


class Part(NamedTuple):
    """Some labels, marked by a mask, under one weighting."""

    weighting: str
    labels: np.ndarray

    @property
    def unweighted(self) -> "Part":
        return Part("equal", self.labels)


@dataclass(frozen=True)
class Audit:
    """Resampled leans. Labels are summed in cells, so a mask must take each cell whole; `first` is a label of each."""

    weights: dict[str, np.ndarray]
    sums: Sums
    first: np.ndarray
    crossing: Crossing | None
    subsets: Sequence[np.ndarray]
    _summed: dict[tuple[object, ...], np.ndarray] = field(default_factory=dict)  # each costs a pass over the labels

    @staticmethod
    def of(
        labels: Answers,
        benchmark: Answers,
        weights: dict[str, np.ndarray],
        cell: np.ndarray,
        *,
        resamples: int,
        rng: np.random.Generator | int,
        correct_width: bool = True,
        subsets: Sequence[np.ndarray] = (),
    ) -> "Audit":
        """`weights` begins with `equal`, and `cell` is any whole number that the labels of a cell share.

        `subsets` are masks that may cut across cells, for `subset_leans`.
        """
        _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
        stacked = np.array(list(weights.values()))
        sums = resampled_sums(labels, stacked, cell, benchmark, resamples=resamples, rng=rng, subsets=subsets)
        return Audit(weights, sums, first, Crossing(labels, benchmark) if correct_width else None, subsets)

    def lean(self, part: Part) -> Interval:
        return percentile_interval(self._sum((1, part)))

    def subset_leans(self) -> list[Interval]:
        """The equal-weight lean of each subset."""
        leans = 100 * ratio(self.sums.subset_excess, self.sums.subset_weight)
        intervals = []
        for draws, labels in zip(leans.T, self.subsets, strict=True):
            factor = self.crossing.lean_factor((1, labels)) if self.crossing else 1.0
            intervals.append(percentile_interval(drawn_in(draws, factor)))
        return intervals

    def removed(self, part: Part, baseline: Part) -> Interval:
        """The share of the baseline's absolute lean that `part` lacks. It means nothing unless that lean is shown."""
        before = self._sum((1, baseline))
        return percentile_interval(removed(before - self._sum((1, baseline), (-1, part)), before))

    def cut(self, part: Part, other: Part) -> Interval:
        """By how many points the lean of `part` is nearer to zero than that of `other`.

        A bootstrap of absolute values fails near zero. But |b| − |a| follows from b − a and b + a, which are linear,
        so the interval is its range over theirs.
        """
        gap, total = (percentile_interval(self._sum((1, other), (sign, part))) for sign in (-1, 1))
        corners = [_nearer(*ends) for ends in product((gap.ci_low, gap.ci_high), (total.ci_low, total.ci_high))]
        return Interval(_nearer(gap.value, total.value), float(np.min(corners)), float(np.max(corners)))

    def spare_benefit(self, part: Part, other: Part, kept: float) -> Interval:
        """The share of its own lean that `part` removes, less `kept` times the share that `other` removes of its own.

        Undefined unless both leans are shown.
        """
        if not all(self.lean(side.unweighted).excludes_zero for side in (part, other)):
            return UNDEFINED
        value, terms = 0.0, []
        for factor, side in [(1, part), (-kept, other)]:
            after, before = self._draws(side)[0], self._draws(side.unweighted)[0]
            value += factor * (1 - abs(after / before))
            # The delta method: a ratio's own resamples have wild tails.
            terms.append((-factor * np.sign(after) / abs(before), side))
            terms.append((factor * abs(after / before) / before, side.unweighted))
        draws = self._sum(*terms)
        return percentile_interval(value + draws - draws[0])

    def relative_weight(self, part: Part, outside: np.ndarray) -> Interval:
        """The mean weight of these labels, over that of those `outside`."""
        means = (self.sums.mean_weight(labels[self.first]) for labels in (part.labels, outside))
        draws = ratio(*means)[:, list(self.weights).index(part.weighting)]
        if self.crossing:
            draws = drawn_in(draws, self.crossing.ratio_factor(self.weights[part.weighting], part.labels, outside))
        return percentile_interval(draws)

    def _draws(self, part: Part) -> np.ndarray:
        return self.sums.lean(part.labels[self.first])[:, list(self.weights).index(part.weighting)]

    def _sum(self, *terms: tuple[float, Part]) -> np.ndarray:
        """A sum of leans with these coefficients, followed by its resamples."""
        key = tuple((coefficient, part.weighting, part.labels[self.first].tobytes()) for coefficient, part in terms)
        if key not in self._summed:
            draws = np.sum([coefficient * self._draws(part) for coefficient, part in terms], axis=0)
            if self.crossing:
                weighted = [(coefficient, self.weights[part.weighting] * part.labels) for coefficient, part in terms]
                draws = drawn_in(draws, self.crossing.lean_factor(*weighted))
            self._summed[key] = draws
        return self._summed[key]


def reduces(lean: Interval, share: Interval, least: float = MIN_REMOVED) -> bool:
    """Whether a lean is shown, and a weighting is shown to remove a `share` of it whose estimate reaches `least`."""
    return lean.excludes_zero and share.above_zero and share.value >= least


def beats(lean: Interval, cut: Interval) -> bool:
    """Whether a lean is shown, and one remedy is shown to leave less of it than another."""
    return lean.excludes_zero and cut.above_zero


def conditions_matter(audit: Audit, usual: np.ndarray, source_fix: np.ndarray | None = None) -> bool:
    """Whether labels lean, and are shown to lean less in a rater's better sessions or in the source-fix arm.

    Each comparison is wrong in at most 2.5% of studies, and the two candidates' nearly coincide.
    """
    baseline = Part("equal", usual)
    better = [audit.removed(Part(name, usual), baseline) for name in CANDIDATES]
    if source_fix is not None:
        better.append(audit.cut(Part("equal", source_fix), baseline))
    return any(beats(audit.lean(baseline), gain) for gain in better)


def _nearer(gap: float, total: float) -> float:
    """|b| − |a|, from b − a and b + a."""
    return (abs(total + gap) - abs(total - gap)) / 2
