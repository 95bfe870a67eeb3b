"""Minimum detectable effects of a paired contrast, from the sampling noise of one rung.

Each function takes one array of samples for each item, and gives the SD of an item's change between two rungs of
`k` samples when nothing differs. That leaves out any effect that varies by item.
"""

from collections.abc import Sequence

import numpy as np

MDE_FACTOR = 2.801585  # z at 0.975 plus z at 0.8


def mde(null_sd: float, items: int) -> float:
    """What a two-sided test at 0.05 finds with power 0.8."""
    return MDE_FACTOR * null_sd / np.sqrt(items) if items else np.nan


def null_sd_of_mean(items: Sequence[np.ndarray], k: int) -> float:
    return _within(items) * np.sqrt(2 / k)


def null_sd_of_sd(items: Sequence[np.ndarray], k: int) -> float:
    """By the asymptotic variance of a sample SD."""
    return _within(items) / np.sqrt(k - 1) if k > 1 else np.nan


def null_sd_of_rate(items: Sequence[np.ndarray], k: int) -> float:
    rates = np.array([np.mean(item) for item in items])
    return np.sqrt(2 * np.mean(rates * (1 - rates)) / k) if len(rates) else np.nan


def _within(items: Sequence[np.ndarray]) -> float:
    variances = [np.var(item, ddof=1) for item in items if len(item) > 1]
    return np.sqrt(np.mean(variances)) if variances else np.nan
