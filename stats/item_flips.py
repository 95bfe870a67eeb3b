"""Do more items change class between two rungs than sampling alone would make them?

Each test takes two sequences, with the samples of one item at the same place in both. The null is that an item's
samples come from one distribution on both rungs.

The `permuted_` tests deal each item's pooled samples between the two rungs again. That gives the item's chance of a
flip, and p is the tail of the sum of those independent flips. The others simulate the null from an estimate of each
item's distribution, so their level depends on the items: it is far too high where most rates are near a half. With b
of the simulated studies flipping at least as many items, p = (b + 1) / (resamples + 1).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial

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
        return _majority_changed(a, b), random.random(resamples) < chance

    return _test((item(finite(a), finite(b)) for a, b in zip(first, second, strict=True)), resamples)


def permuted_majority_flips(first: Sequence[ArrayLike], second: Sequence[ArrayLike]) -> Flips:
    """The exact test of the classes of `majority_flips`."""
    items = [(finite(a), finite(b)) for a, b in zip(first, second, strict=True)]
    chances = [_chance_of_dealt_flip(int(a.sum() + b.sum()), a.size, b.size) for a, b in items]
    return _tail([_majority_changed(a, b) for a, b in items], chances)


def _majority_changed(a: np.ndarray, b: np.ndarray) -> bool:
    return (2 * a.sum() > a.size) != (2 * b.sum() > b.size)


@cache
def _chance_of_dealt_flip(hits: int, first: int, second: int) -> float:
    dealt = np.arange(first + 1)
    flips = (2 * dealt > first) != (2 * (hits - dealt) > second)
    return float(hypergeom.pmf(dealt[flips], first + second, hits, first).sum())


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
    random = np.random.default_rng(rng)
    band = partial(_band, low=low, high=high)

    def item(a: np.ndarray, b: np.ndarray) -> tuple[bool, np.ndarray]:
        pooled = np.sort(np.concatenate([a, b]))
        least, most, before, after = band(np.array([pooled[0], pooled[-1], a.sum() / a.size, b.sum() / b.size]))
        if least == most:
            return False, np.zeros(resamples, bool)
        drawn = [pooled.take(random.integers(pooled.size, size=(x.size, resamples))).sum(0) / x.size for x in (a, b)]
        return before != after, band(drawn[0]) != band(drawn[1])

    return _test((item(finite(a), finite(b)) for a, b in zip(first, second, strict=True)), resamples)


def permuted_band_flips(
    first: Sequence[ArrayLike],
    second: Sequence[ArrayLike],
    low: float,
    high: float,
    *,
    resamples: int = FLIPS,
    rng: int = 0,
) -> Flips:
    """The permutation test of the classes of `band_flips`.

    An item's chance is its share of flips in `resamples` random deals and the observed one.
    """
    random = np.random.default_rng(rng)
    band = partial(_band, low=low, high=high)

    @cache
    def deals(size: int, total: int) -> np.ndarray:
        """A row for each deal, the observed one first, with 1 for the samples of the first rung."""
        observed = (np.arange(total) < size).astype(float)
        return np.vstack([observed, random.permuted(np.tile(observed, (resamples, 1)), axis=1)])

    flipped, chances = [], []
    for a, b in zip(map(finite, first), map(finite, second), strict=True):
        # Items share the deals. Shuffling keeps the errors of their chances from adding up.
        pooled = np.concatenate([random.permutation(a), random.permutation(b)])
        sums = deals(a.size, pooled.size) @ pooled
        flips = band(sums / a.size) != band((pooled.sum() - sums) / b.size)
        flipped.append(flips[0])
        chances.append(np.count_nonzero(flips) / flips.size)
    return _tail(flipped, chances)


def _band(mean: np.ndarray, low: float, high: float) -> np.ndarray:
    tie = TIE * max(abs(low), abs(high))
    return (mean > low + tie).view(np.int8) + (mean >= high - tie)


def _tail(flipped: Sequence[bool], chances: Sequence[float]) -> Flips:
    if not flipped:
        raise ValueError("a flip test needs at least one item")
    n, observed = len(flipped), int(sum(flipped))
    counts = np.ones(1)  # the chance of each number of flips
    for chance in chances:
        counts = np.convolve(counts, [max(1 - chance, 0), chance])
    return Flips(n, observed / n, sum(chances) / n, min(float(counts[observed:].sum()), 1.0))


def _test(items: Iterable[tuple[bool, np.ndarray]], resamples: int) -> Flips:
    n, observed, null = 0, 0, np.zeros(resamples, dtype=int)
    for flipped, drawn in items:
        n, observed, null = n + 1, observed + int(flipped), null + drawn
    if not n:
        raise ValueError("a flip test needs at least one item")
    return Flips(n, observed / n, float(null.mean() / n), (int((null >= observed).sum()) + 1) / (resamples + 1))
