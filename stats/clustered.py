"""Means over tokens, with errors that allow for the tokens of one item being alike."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from .holm import holm
from .means import TIE, Estimate, finite


def ratio_of_sums(above: ArrayLike, below: ArrayLike, *, log: bool = False) -> Estimate:
    """The ratio, or its logarithm, from each cluster's two sums, with the delete-one-cluster jackknife's error.

    That error is NaN where one cluster holds all of `below`. A logarithm's is by the delta method. The degrees of
    freedom are from Kish's effective number of clusters, which is far smaller where a few are much the largest.
    """
    tops = finite(above)
    bottoms = finite(below)
    count = len(tops)
    with np.errstate(divide="ignore", invalid="ignore"):
        whole = tops.sum() / bottoms.sum()
        without = (tops.sum() - tops) / (bottoms.sum() - bottoms)
        se = np.sqrt((count - 1) * without.var())
        df = max(bottoms.sum() ** 2 / np.sum(bottoms**2) - 1, 1) if count > 1 else np.nan
        if log:
            se /= whole
            whole = np.log(whole)
    return Estimate(np.asarray(whole), np.asarray(se), np.asarray(df))


def quantile_interval(values: np.ndarray, clusters: np.ndarray, share: float) -> tuple[float, float]:
    """A quantile's 95% interval, from that of the share of values below it (Woodruff 1952). Clusters count from 0."""
    sizes = np.bincount(clusters)
    below = np.bincount(clusters, values <= np.quantile(values, share))
    found = ratio_of_sums(below[sizes > 0], sizes[sizes > 0])
    ends = np.array(found.interval()) - found.mean + share
    if not np.isfinite(ends).all():
        return np.nan, np.nan
    low, high = np.quantile(values, ends.clip(0, 1))
    return float(low), float(high)


@dataclass(frozen=True)
class Comparison:
    """How many times one row's total is another's, with its paired 95% interval."""

    ratio: float
    low: float
    high: float
    p_holm: float  # two-sided, and corrected over all pairs of rows. 1 where nothing can be tested


def compare_totals(sums: np.ndarray) -> dict[tuple[int, int], Comparison]:
    """For each pair of rows, the later's total over the earlier's, against the null that it is 1.

    `sums` is (row, cluster), from the least total up, so that no ratio is taken over a sum that one cluster rules.
    """
    pairs = list(combinations(range(len(sums)), 2))
    found = [ratio_of_sums(sums[earlier], sums[later], log=True) for earlier, later in pairs]
    p_values = [float(each.p_two_sided()) if each.se > TIE else 1.0 for each in found]
    for place, (earlier, later) in enumerate(pairs):
        if not sums[earlier].any():  # there is no ratio, so a sign test decides
            p_values[place] = min(1.0, 2 * 0.5 ** np.count_nonzero(sums[later]))
    compared = {}
    for pair, each, p_holm in zip(pairs, found, holm(p_values), strict=True):
        ratio, high, low = np.exp(-np.array([each.mean, *each.interval()])).tolist()
        compared[pair] = Comparison(ratio, low, high, float(p_holm))
    return compared
