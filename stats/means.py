"""Student's t inference on a mean, over the last axis: intervals, tests and equivalence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

ALPHA = 0.05
TIE = 1e-12
"""Two numbers tie when they differ by no more than this share of the data's scale."""


def finite(values: ArrayLike, what: str = "values") -> np.ndarray:
    """`values` as floats. NaN and infinity are refused, since either would pass through a test as a wrong p."""
    array = np.asarray(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError(f"{what} must be finite, but hold NaN or infinity")
    return array


@dataclass(frozen=True)
class Estimate:
    """An estimate with its standard error and degrees of freedom, and the t inference that follows from them."""

    mean: np.ndarray
    se: np.ndarray
    df: np.ndarray

    def interval(self, level: float = 1 - ALPHA) -> tuple[np.ndarray, np.ndarray]:
        """The two-sided interval."""
        distinct, place = np.unique(self.df, return_inverse=True)  # the quantile is slow, and few df are distinct
        half = special.stdtrit(distinct, (1 + level) / 2)[place].reshape(np.shape(self.df)) * self.se
        return self.mean - half, self.mean + half

    def p_above(self, null: float = 0.0) -> np.ndarray:
        """One-sided p against the null that the true mean is at most `null`."""
        return special.stdtr(self.df, -self._t(null))

    def p_below(self, null: float = 0.0) -> np.ndarray:
        """One-sided p against the null that the true mean is at least `null`."""
        return special.stdtr(self.df, self._t(null))

    def p_two_sided(self) -> np.ndarray:
        """Two-sided p against a true mean of 0."""
        return 2 * special.stdtr(self.df, -np.abs(self._t(0.0)))

    def p_equivalence(self, margin: float) -> np.ndarray:
        """Two one-sided tests (Schuirmann 1987) against the null that the true mean lies outside ±`margin`.

        NaN where the data have no spread: identical values show that nothing was measured, not that nothing moved.
        """
        return np.where(self.se > 0, np.maximum(self.p_above(-margin), self.p_below(margin)), np.nan)

    def _t(self, null: float) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where((self.mean == null) & (self.se == 0), 0.0, (self.mean - null) / self.se)


@dataclass(frozen=True)
class SampleMean(Estimate):
    """The mean of `n` values whose standard deviation (n − 1) is `sd`."""

    n: np.ndarray
    sd: np.ndarray


def sample_mean(values: ArrayLike, included: ArrayLike | None = None, *, scale: ArrayLike = 0.0) -> SampleMean:
    """The mean over the last axis, of the values that `included` marks. With under 2 values the spread is NaN.

    A spread that is only rounding error, on the values or on the `scale` of the data behind them, is 0.
    """
    array = np.asarray(values, dtype=float)
    mask = np.broadcast_to(np.asarray(True if included is None else included, dtype=bool), array.shape)
    array = finite(np.where(mask, array, 0.0))
    n = mask.sum(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = array.sum(axis=-1) / n
        centred = (array - mean[..., None]) * mask
        df = np.where(n > 1, n - 1, np.nan)
        sd = np.sqrt(np.einsum("...i,...i->...", centred, centred) / df)
        sd = np.where(sd <= TIE * np.maximum(np.abs(mean), scale), 0.0, sd)
        return SampleMean(mean=mean, se=sd / np.sqrt(n), df=df, n=n, sd=sd)


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` minus `second`, from independent samples, with Welch's degrees of freedom."""
    variance = first.se**2 + second.se**2
    with np.errstate(divide="ignore", invalid="ignore"):
        df = variance**2 / (first.se**4 / first.df + second.se**4 / second.df)
    return Estimate(first.mean - second.mean, np.sqrt(variance), df)
