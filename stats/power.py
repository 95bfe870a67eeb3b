"""Closed-form power of the one-sample (or paired) t-test, and the sample sizes that follow from it.

`effect` and `sd` are the mean and the standard deviation of the differences, in any one unit. The test is one-sided
(mean > 0) unless `sides` is 2. Every function broadcasts over arrays.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]


def t_power(effect: ArrayLike, sd: ArrayLike, people: ArrayLike, *, alpha: float = 0.05, sides: int = 1) -> Floats:
    """The chance that the test rejects a mean of zero, from the noncentral t distribution."""
    _check(sd=sd, people=people, alpha=alpha, sides=sides)
    n = np.asarray(people, float)
    shift = np.asarray(effect, float) / np.asarray(sd, float) * np.sqrt(n)
    if not np.isfinite(shift).all():
        raise ValueError("the effect must be finite")
    critical = -special.stdtrit(n - 1, alpha / sides)
    power = _above(critical, n - 1, shift)
    return power + _above(critical, n - 1, -shift) if sides == 2 else power


def detectable_effect(
    sd: ArrayLike, people: ArrayLike, *, power: float = 0.8, alpha: float = 0.05, sides: int = 1
) -> Floats:
    """The smallest effect that the test finds with the given power."""
    _check(sd=sd, people=people, alpha=alpha, sides=sides, power=power)
    low, high = _bracket(lambda d: t_power(d, 1, people, alpha=alpha, sides=sides) >= power, 1.0)
    for _ in range(60):
        middle = (low + high) / 2
        enough = t_power(middle, 1, people, alpha=alpha, sides=sides) >= power
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high * np.asarray(sd, float)


def people_needed(
    effect: ArrayLike, sd: ArrayLike, *, power: float = 0.8, alpha: float = 0.05, sides: int = 1
) -> NDArray[np.int64]:
    """The fewest people (2 or more) with whom the test has the given power."""
    _check(sd=sd, alpha=alpha, sides=sides, power=power)
    size = np.abs(effect) if sides == 2 else np.asarray(effect)
    if not np.all(size / np.asarray(sd, float) > 1e-6):
        raise ValueError("no sample has that power: the effect must be above a millionth of the sd")
    low, high = _bracket(lambda n: t_power(effect, sd, n, alpha=alpha, sides=sides) >= power, 2.0)
    low = np.maximum(low, 1)
    while np.any(high - low > 1):
        middle = np.ceil((low + high) / 2)
        enough = t_power(effect, sd, middle, alpha=alpha, sides=sides) >= power
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high.astype(np.int64)


def blinded_sample_size(
    sd: ArrayLike,
    *,
    effect: float = 3.0,
    fewest: int = 60,
    most: int = 100,
    power: float = 0.8,
    alpha: float = 0.05,
) -> NDArray[np.int64]:
    """The final sample of an internal pilot: the fewest people in a range who give the power, or else `most`.

    It sees only the pilot's standard deviation, never its mean, which keeps the final one-sided test's false-alarm
    rate near `alpha` (Friede and Kieser, 2006).
    """
    spread = np.asarray(sd, float)
    if not (np.isfinite(spread) & (spread >= 0)).all():
        raise ValueError("the sd must be finite and not negative")
    if not (effect > 0 and 2 <= fewest <= most):
        raise ValueError("the effect must be positive, and 2 <= fewest <= most")
    return np.minimum(fewest + np.searchsorted(_largest_sds(effect, fewest, most, power, alpha), spread), most)


@lru_cache(maxsize=32)
def _largest_sds(effect: float, fewest: int, most: int, power: float, alpha: float) -> Floats:
    return effect / detectable_effect(1, np.arange(fewest, most + 1), power=power, alpha=alpha)


def _above(critical: Floats, df: Floats, shift: Floats) -> Floats:
    below = special.nctdtr(df, shift, critical)
    return 1 - np.where(np.isnan(below), shift < critical, below)  # scipy gives NaN where a tail underflows


def _bracket(enough: Callable[[Floats], NDArray[np.bool_]], start: float) -> tuple[Floats, Floats]:
    """By doubling, a value that is not enough (or 0) and one that is."""
    low, high = np.asarray(0.0), np.asarray(start)
    while not np.all(reached := enough(high)):
        low, high = np.where(reached, low, high), np.where(reached, high, 2 * high)
    return low + np.zeros(np.shape(reached)), high + np.zeros(np.shape(reached))


def _check(*, sd: ArrayLike, alpha: float, sides: int, people: ArrayLike = 2, power: float | None = None) -> None:
    if not np.all(np.isfinite(sd) & (np.asarray(sd) > 0)):
        raise ValueError("the sd must be finite and above 0")
    if not np.all(np.isfinite(people) & (np.asarray(people) >= 2)):
        raise ValueError("a t-test needs 2 or more people")
    if sides not in (1, 2) or not 0 < alpha < 1:
        raise ValueError("sides must be 1 or 2, and alpha between 0 and 1")
    if power is not None and not alpha < power < 1:
        raise ValueError("the power must be between alpha and 1")
