"""t inference on a mean that allows for skew."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .means import SampleMean, sample_mean


@dataclass(frozen=True)
class SkewedMean(SampleMean):
    """Its p-values use the cubic transformation of t that removes the skew's first-order effect (Hall 1992).

    A plain t-test fires too often away from a long tail, since a sample that misses the tail looks precise as well.
    """

    skew: np.ndarray

    def _t(self, null: float) -> np.ndarray:
        t = super()._t(null)
        a = self.skew / (3 * np.sqrt(self.n))
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(t), t + a * t**2 + a**2 * t**3 / 3 + a / 2, t)


def skewed_mean(values: ArrayLike, *, scale: ArrayLike = 0.0) -> SkewedMean:
    """The mean over the last axis, as `sample_mean` gives it, with the values' skew."""
    found = sample_mean(values, scale=scale)
    centred = np.asarray(values, dtype=float) - found.mean[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        scaled = centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True))
        skew = np.where(found.sd > 0, (scaled * scaled * scaled).mean(axis=-1), 0.0)
    return SkewedMean(**vars(found), skew=skew)
