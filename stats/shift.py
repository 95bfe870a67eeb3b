"""How far vectors lie from their reference's."""

from typing import Any

import numpy as np


def relative_shift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each vector's distance from its reference, as a share of that one's length. Vectors lie along the last axis."""
    return np.linalg.norm(after - before, axis=-1) / np.linalg.norm(before, axis=-1)


def shift_summary(shifts: np.ndarray) -> dict[str, Any]:
    low, median, high = np.quantile(shifts, [0.05, 0.5, 0.95])
    return {"n": len(shifts), "mean": shifts.mean(), "p05": low, "median": median, "p95": high}
