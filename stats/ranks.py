"""Rank correlation."""

import numpy as np
from numpy.typing import ArrayLike

from .means import TIE, finite


def spearman(x: ArrayLike, y: ArrayLike) -> float:
    """Spearman's rho with average ranks for ties. NaN for under 3 pairs, or if either side is constant."""
    sides = [finite(x), finite(y)]
    if sides[0].size < 3:
        return np.nan
    first, second = (centred_ranks(side) for side in sides)
    spread = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / spread) if spread else np.nan


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Unlike SciPy's ranks, these let values tie that differ only by rounding, as differences of means often do."""
    order = np.argsort(values)
    run = np.concatenate([[0], np.cumsum(np.diff(values[order]) > TIE * np.abs(values).max())])
    sizes = np.bincount(run)
    ranks = np.empty(values.size)
    ranks[order] = (np.cumsum(sizes) - (sizes + values.size) / 2)[run]
    return ranks
