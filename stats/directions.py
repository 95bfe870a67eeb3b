"""Is a change along a direction more than rounding gives, or than it is along any other direction?

A rung is one draw of rounding error, which moves every item alike along almost any direction. So a test over items
nearly always fires, and the change is compared with others of its kind: along random directions, and on placebo rungs.

Vectors come as blocks shaped (row, layer, hidden), so that memory does not grow with their number.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from .means import TIE, finite, sample_mean

READINGS = ("specific", "generic", "rounding", "unchanged")
LEAST_DRAWS = 999
DRAWS_PER_TEST = 200


def matched_directions(blocks: Iterable[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """Unit directions, as (layer, count, hidden), each a normal draw with the vectors' covariance.

    Isotropic directions would be too easy to beat: real ones lie where activations vary, and so does rounding error.
    They are NaN at a layer whose vectors do not vary. How the rows are cut into blocks does not change the draws.
    """
    remaining = iter(blocks)
    first = next(remaining)
    origin = first[0]  # a large common part would cancel badly in float32
    sums = np.zeros((len(origin), count, origin.shape[-1]), np.float32)
    total, weights, rows = np.zeros(origin.shape), np.zeros(count), 0
    for block in chain([first], remaining):
        near = (block - origin).astype(np.float32, copy=False)
        draws = rng.standard_normal((len(block), count), np.float32)
        for layer, layer_sums in enumerate(sums):
            layer_sums += draws.T @ near[:, layer]
        total += near.sum(axis=0, dtype=float)
        weights += draws.sum(axis=0, dtype=float)
        rows += len(block)
    for layer_sums, mean in zip(sums, total / rows, strict=True):
        layer_sums -= np.outer(weights, mean).astype(np.float32)
        with np.errstate(invalid="ignore"):
            layer_sums /= np.linalg.norm(layer_sums, axis=-1, keepdims=True)
    return sums


def weighted_sum(blocks: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """The sum of the vectors, each times its row's weight, as (layer, hidden)."""
    total, start = np.zeros(()), 0
    for block in blocks:
        total = total + np.einsum("r,rlh->lh", weights[start : start + len(block)], block, dtype=float)
        start += len(block)
    return total


def item_sds(blocks: Iterable[np.ndarray], items: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The SD (n − 1) of each item's projections on `directions` (layer, count, hidden), as (item, layer, count).

    `items` numbers each row's item from 0, or is −1 to leave the row out. Every item needs 2 rows.
    """
    counts = np.bincount(items[items >= 0])[:, None, None]
    sums, squares = np.zeros((2, len(counts), *directions.shape[:2]))
    origin, start = None, 0
    for block in blocks:
        own = items[start : start + len(block)]
        start += len(block)
        rows = np.argsort(own, kind="stable")[np.count_nonzero(own < 0) :]
        if not rows.size:
            continue
        origin = block[0] if origin is None else origin
        projected = ((block[rows] - origin).swapaxes(0, 1) @ directions.mT).swapaxes(0, 1).astype(float)
        found, firsts = np.unique(own[rows], return_index=True)
        sums[found] += np.add.reduceat(projected, firsts)
        squares[found] += np.add.reduceat(projected**2, firsts)
    return np.sqrt(np.maximum(squares - sums**2 / counts, 0) / (counts - 1))


def p_as_large(change: float, others: ArrayLike) -> float:
    """With b of the m `others` at least as large as `change` in absolute value, (b + 1) / (m + 1)."""
    sizes = np.abs(finite(others))
    return (int(np.count_nonzero(sizes >= abs(change) * (1 - TIE))) + 1) / (sizes.size + 1)


def floor(deltas: ArrayLike) -> float:
    """The largest mean change that rounding alone may give, from items' changes between a model and its float32.

    Those are only a subsample, so this is the far end of their mean's 95% interval. With 1 item it is that one's.
    """
    change = sample_mean(deltas)
    return float(np.abs(change.interval() if change.n > 1 else change.mean).max())


def reading(change: float, p: float, p_random: float, rounding_floor: float, alpha: float) -> str:
    """One of `READINGS`. Both p-values are as corrected; `p_random` and the floor are NaN where there is none."""
    if p >= alpha:
        return "unchanged"
    if abs(change) <= rounding_floor:
        return "rounding"
    return "specific" if p_random < alpha else "generic"
