"""A correlation over samples that come in items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .means import Estimate, finite
from .ranks import centred_ranks

_ROUNDING = 1e-9


class Correlation(NamedTuple):
    """With its 95% interval. What cannot be computed is NaN."""

    r: float
    low: float
    high: float


def clustered_correlation(x: ArrayLike, y: ArrayLike, items: ArrayLike, *, ranked: bool = False) -> Correlation:
    """Pearson's r, or Spearman's if `ranked`.

    The interval is a jackknife of Fisher's z that leaves out one item at a time, and keeps the whole sample's ranks.
    """
    a, b = finite(x), finite(y)
    if a.size < 3 or not np.ptp(a) or not np.ptp(b):
        return Correlation(np.nan, np.nan, np.nan)
    a, b = (centred_ranks(side) if ranked else side - side.mean() for side in (a, b))
    codes = np.unique(np.asarray(items), return_inverse=True)[1]
    by_item = np.array([np.bincount(codes, term) for term in (np.ones(a.size), a, b, a * a, b * b, a * b)])
    total = by_item.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        r = _from_sums(total)[0]
        without = np.arctanh(_from_sums(total - by_item))
        df = np.asarray(without.size - 1.0)
        low, high = np.tanh(Estimate(np.arctanh(r), np.sqrt(df * without.var()), df).interval())
    return Correlation(float(r), float(low), float(high))


def _from_sums(sums: np.ndarray) -> np.ndarray:
    n, a, b, aa, bb, ab = sums
    spread_a = aa - a * a / n
    spread_b = bb - b * b / n
    varies = (spread_a > _ROUNDING * aa) & (spread_b > _ROUNDING * bb)
    return np.where(varies, np.clip((ab - a * b / n) / np.sqrt(spread_a * spread_b), -1, 1), np.nan)
