"""Do more items change class between two rungs than sampling alone would make them?

Each test takes two sequences, with the samples of one item at the same place in both. The null is that an item's
samples come from one distribution on both rungs. With b of the simulated studies flipping at least as many items,
p = (b + 1) / (resamples + 1).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import betabinom, hypergeom

from .means import TIE, finite
from .signflip import FLIPS


@dataclass(frozen=True)
class Flips:
    """The share of `n` items that changed class, and its mean under the null."""

    n: int
    observed: float
    null_mean: float
    p: float


def majority_flips(
    first: Sequence[ArrayLike], second: Sequence[ArrayLike], *, resamples: int = FLIPS, rng: int = 0
) -> Flips:
    """An item's class is whether over half of its samples are true.

    The null draws the item's rate from Beta(k + ½, n − k + ½), the Jeffreys posterior of its pooled counts.
    """
    random = np.random.default_rng(rng)

    def item(a: np.ndarray, b: np.ndarray) -> tuple[bool, np.ndarray]:
        chance = _chance_of_flip(int(a.sum() + b.sum()), a.size, b.size)
        return (2 * a.sum() > a.size) != (2 * b.sum() > b.size), random.random(resamples) < chance

    return _test((item(finite(a), finite(b)) for a, b in zip(first, second, strict=True)), resamples)


@cache
def _chance_of_flip(hits: int, first: int, second: int) -> float:
    """With the rate integrated out, so that a simulated item costs one draw."""
    a, b = np.arange(first + 1)[:, None], np.arange(second + 1)
    alpha, beta, n = hits + 0.5, first + second - hits + 0.5, first + second
    # Given their total, which is beta-binomial, the hits fall among the two rungs' samples at random.
    joint = betabinom.pmf(np.arange(n + 1), n, alpha, beta)[a + b] * hypergeom.pmf(a, n, a + b, first)
    return float(joint[(2 * a > first) != (2 * b > second)].sum())


def band_flips(
    first: Sequence[ArrayLike],
    second: Sequence[ArrayLike],
    low: float,
    high: float,
    *,
    resamples: int = FLIPS,
    rng: int = 0,
) -> Flips:
    """An item's class is whether its mean is at most `low`, at least `high`, or between them.

    The null resamples the item's pooled values with replacement.
    """
    random, tie = np.random.default_rng(rng), TIE * max(abs(low), abs(high))

    def band(mean: ArrayLike) -> np.ndarray:
        return np.add(np.greater(mean, low + tie), np.greater_equal(mean, high - tie), dtype=np.int8)

    def item(a: np.ndarray, b: np.ndarray) -> tuple[bool, np.ndarray]:
        pooled = np.sort(np.concatenate([a, b]))
        if band(pooled[0]) == band(pooled[-1]):
            return False, np.zeros(resamples, bool)
        drawn = [sum(pooled.take(random.integers(pooled.size, size=resamples)) for _ in x) / x.size for x in (a, b)]
        return bool(band(a.mean()) != band(b.mean())), band(drawn[0]) != band(drawn[1])

    return _test((item(finite(a), finite(b)) for a, b in zip(first, second, strict=True)), resamples)


def _test(items: Iterable[tuple[bool, np.ndarray]], resamples: int) -> Flips:
    n, observed, null = 0, 0, np.zeros(resamples, dtype=int)
    for flipped, drawn in items:
        n, observed, null = n + 1, observed + int(flipped), null + drawn
    if not n:
        raise ValueError("a flip test needs at least one item")
    return Flips(n, observed / n, float(null.mean() / n), (int((null >= observed).sum()) + 1) / (resamples + 1))
