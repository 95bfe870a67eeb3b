"""Do more items change class between two rungs than sampling alone would make them?

Each test takes two sequences, with the samples of one item at the same place in both. The null is that an item's
samples come from one distribution on both rungs. With b of the simulated studies flipping at least as many items,
p = (b + 1) / (resamples + 1).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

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
        hits = a.sum() + b.sum()
        rate = random.beta(hits + 0.5, a.size + b.size - hits + 0.5, resamples)
        drawn = [2 * random.binomial(side.size, rate) > side.size for side in (a, b)]
        return (2 * a.sum() > a.size) != (2 * b.sum() > b.size), drawn[0] != drawn[1]

    return _test((item(finite(a), finite(b)) for a, b in zip(first, second, strict=True)), resamples)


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

    def band(values: np.ndarray) -> np.ndarray:
        mean = values.mean(axis=0)
        return np.add(mean > low + tie, mean >= high - tie, dtype=int)

    def item(a: np.ndarray, b: np.ndarray) -> tuple[bool, np.ndarray]:
        drawn = random.choice(np.sort(np.concatenate([a, b])), (a.size + b.size, resamples))
        return bool(band(a) != band(b)), band(drawn[: a.size]) != band(drawn[a.size :])

    return _test((item(finite(a), finite(b)) for a, b in zip(first, second, strict=True)), resamples)


def _test(items: Iterable[tuple[bool, np.ndarray]], resamples: int) -> Flips:
    n, observed, null = 0, 0, np.zeros(resamples, dtype=int)
    for flipped, drawn in items:
        n, observed, null = n + 1, observed + int(flipped), null + drawn
    if not n:
        raise ValueError("a flip test needs at least one item")
    return Flips(n, observed / n, float(null.mean() / n), (int((null >= observed).sum()) + 1) / (resamples + 1))
