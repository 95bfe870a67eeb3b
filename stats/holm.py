"""Holm's correction for multiple tests."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .means import finite


def holm(p: ArrayLike) -> np.ndarray:
    """Step-down adjusted p-values (Holm 1979) for the family on the last axis, in the order given."""
    family = finite(p, "p-values")
    if ((family < 0) | (family > 1)).any():
        raise ValueError("p-values must lie between 0 and 1")
    order = np.argsort(family, axis=-1)
    scaled = np.take_along_axis(family, order, axis=-1) * np.arange(family.shape[-1], 0, -1)
    adjusted = np.empty_like(family)
    np.put_along_axis(adjusted, order, np.minimum(np.maximum.accumulate(scaled, axis=-1), 1), axis=-1)
    return adjusted


def holm_of[K](family: Mapping[K, ArrayLike]) -> dict[K, np.ndarray]:
    """`holm` for a family whose members have names. Each p may be an array over replications."""
    if not family:
        return {}
    adjusted = holm(np.stack(list(family.values()), axis=-1))
    return {key: adjusted[..., place] for place, key in enumerate(family)}
