"""Means over tokens, with errors that allow for the tokens of one item being alike."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from .holm import holm
from .means import TIE, Estimate, finite


def ratio_of_sums(above: ArrayLike, below: ArrayLike, *, log: bool = False) -> Estimate:
    """The ratio, or its logarithm, from each cluster's two sums, with the delete-one-cluster jackknife's error.

    That error is NaN with one cluster, or where one cluster holds all of a sum that is divided by or logged.
    """
    tops = finite(above)
    bottoms = finite(below)
    count = len(tops)
    with np.errstate(divide="ignore", invalid="ignore"):
        whole = tops.sum() / bottoms.sum()
        without = (tops.sum() - tops) / (bottoms.sum() - bottoms)
        if log:
            whole = np.log(whole)
            without = np.log(without)
        se = np.sqrt((count - 1) * without.var())
    return Estimate(np.asarray(whole), np.asarray(se), np.asarray(count - 1 if count > 1 else np.nan))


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
    """For each pair of rows of (row, cluster), the later's total over the earlier's, against the null that it is 1."""
    pairs = list(combinations(range(len(sums)), 2))
    found = [ratio_of_sums(sums[later], sums[earlier], log=True) for earlier, later in pairs]
    p_values = [float(each.p_two_sided()) if each.se > TIE else 1.0 for each in found]
    compared = {}
    for pair, each, p_holm in zip(pairs, found, holm(p_values), strict=True):
        ratio, low, high = np.exp([each.mean, *each.interval()]).tolist()
        compared[pair] = Comparison(ratio, low, high, float(p_holm))
    return compared
