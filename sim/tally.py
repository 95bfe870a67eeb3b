"""Exact sums of a measure's values, so that no order or grouping of replications can change a result."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

LARGEST = 1e140  # a larger value's square could overflow as it is summed
Z = 1.959963984540054


@dataclass(frozen=True)
class Tally:
    """`n` values, their sum and the sum of their squares. `binary` says that each was 0 or 1."""

    n: int = 0
    total: Fraction = Fraction()
    squares: Fraction = Fraction()
    binary: bool = True

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """NaN is a missing value, and is left out."""
        values = np.asarray(values, float)
        ones = int(np.count_nonzero(values == 1))
        if (missing := np.isnan(values)).any():
            values = values[~missing]
        if ones == np.count_nonzero(values != 0):
            return cls(len(values), Fraction(ones), Fraction(ones))
        if not np.abs(values).max() <= LARGEST:
            raise ValueError(f"values must lie within ±{LARGEST:g}")
        # Dekker's split leaves 26 bits in each part, so that the parts' products are exact.
        high = values * (2**27 + 1)
        high -= high - values
        low = values - high
        squares = _exact_sum(high * high) + 2 * _exact_sum(high * low) + _exact_sum(low * low)
        return cls(len(values), _exact_sum(values.copy()), squares, binary=False)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.n + other.n, self.total + other.total, self.squares + other.squares, self.binary and other.binary
        )

    @property
    def mean(self) -> float | None:
        return float(self.total / self.n) if self.n else None

    @property
    def variance(self) -> Fraction | None:
        return max(Fraction(), (self.squares - self.total**2 / self.n) / (self.n - 1)) if self.n > 1 else None

    @property
    def mcse(self) -> float | None:
        """The Monte Carlo standard error of the mean."""
        variance = self.variance
        return None if variance is None else math.sqrt(variance / self.n)

    @property
    def cautious_mcse(self) -> float | None:
        """The same, but not 0 for an event that has yet to happen: a rate counts two more of each outcome."""
        if not self.binary or self.n < 2:
            return self.mcse
        rate = (self.total + 2) / (self.n + 4)
        return math.sqrt(max(rate * (1 - rate) / self.n, (self.variance or 0) / self.n))

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Monte Carlo interval: Wilson's for a rate, and the normal one otherwise."""
        mean, mcse = self.mean, self.mcse
        if mean is None or mcse is None:
            return None
        if not self.binary:
            return mean - Z * mcse, mean + Z * mcse
        pull = Z * Z / self.n
        centre, half = mean + pull / 2, math.sqrt(pull * (mean * (1 - mean) + pull / 4))
        return min(mean, max(0.0, (centre - half) / (1 + pull))), max(mean, min(1.0, (centre + half) / (1 + pull)))

    def to_json(self) -> list[Any]:
        return [self.n, str(self.total), str(self.squares), self.binary]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        return cls(stored[0], Fraction(stored[1]), Fraction(stored[2]), stored[3])


def share_removed(before: Tally, after: Tally, cut: Tally | None = None) -> tuple[float, float] | None:
    """One minus a ratio of means, with its delta-method error.

    `cut` tallies before − after where the two come from the same replications. Without it they are independent.
    """
    if before.variance is None or after.variance is None or not before.total:
        return None
    ratio = (after.total / after.n) / (before.total / before.n)
    variance = after.variance / after.n + ratio**2 * before.variance / before.n
    if cut is not None:
        if cut.variance is None or not before.n == after.n == cut.n:
            return None
        variance -= ratio * (before.variance + after.variance - cut.variance) / cut.n
    return float(1 - ratio), math.sqrt(max(variance, 0)) / abs(float(before.total / before.n))


def _exact_sum(values: np.ndarray) -> Fraction:
    """Rump, Ogita and Oishi's (2008) extraction: peel off leading bits that add without rounding. Consumes `values`."""
    total = Fraction()
    while largest := max(values.max(), -values.min()):
        grid = math.ldexp(1, math.frexp(largest)[1] + len(values).bit_length() + 1)
        leading = values + grid
        leading -= grid
        values -= leading
        total += Fraction(leading.sum())
    return total
