"""Exact sums of a measure's values, so that no order or grouping of replications can change a result."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

LARGEST = 1e140  # a larger value's square could overflow in a variance
Z = 1.959963984540054
_LEAST_POWER = -1074  # every float is a multiple of this power of two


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
        return cls(len(values), *_exact_sums(values), binary=False)

    def padded(self, n: int, value: float) -> "Tally":
        """With as many more of one value as make `n` in all."""
        more = n - self.n
        return self + Tally(more, more * Fraction(value), more * Fraction(value) ** 2, not more or value in (0, 1))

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


def _exact_sums(values: np.ndarray) -> tuple[Fraction, Fraction]:
    """The sum, and the sum of squares.

    Each value is cut into integer digits so short that their products add up without rounding, in any order.
    """
    bits, rest = (53 - len(values).bit_length()) // 2, values.copy()
    digits, powers = [], []
    while largest := max(rest.max(), -rest.min()):
        if largest > LARGEST:
            raise ValueError(f"values must lie within ±{LARGEST:g}")
        powers.append(max(math.frexp(largest)[1] - bits, _LEAST_POWER))
        unit = math.ldexp(1, powers[-1])
        digits.append(np.rint(rest / unit))
        rest -= digits[-1] * unit
    placed = [(digit, power - powers[-1]) for digit, power in zip(digits, powers, strict=True)]
    total = sum(int(digit.sum()) << shift for digit, shift in placed)
    pairs = combinations_with_replacement(placed, 2)
    squares = sum(int(a @ b) << (i + j + (a is not b)) for (a, i), (b, j) in pairs)
    unit = Fraction(2) ** powers[-1]
    return total * unit, squares * unit**2
