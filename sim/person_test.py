"""The t-test of `stats.flip.drift_test` inside a kernel, for one replication in each lane."""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from ..stats.flip import ROUNDING
from .compiling import step
from .feedback import PersonTest
from .lanes import Lanes, gather, lanes, load, store, where


@lru_cache(maxsize=16)
def critical_values(people: int, alpha: float) -> np.ndarray:
    """What t must exceed, by the number of people included. NaN where there are too few."""
    return np.concatenate([[np.nan, np.nan], -special.stdtrit(np.arange(1, people), alpha)])


@step
def person_test(
    p: PersonTest, drift: np.ndarray, included: np.ndarray, critical: np.ndarray, out: np.ndarray, at: int
) -> Lanes:
    """Write `TEST_MEASURES` to the first rows of `out`, from [person, lane] arrays. Returns the number included."""
    n = total = squares = lanes(0, np.float64)
    for person in range(len(drift)):
        n += load(included, person)
        total += load(included, person) * load(drift, person)
    mean = total / n
    for person in range(len(drift)):
        gap = load(drift, person) - mean
        squares += load(included, person) * gap * gap
    sd = math.sqrt(squares / (n - 1.0))
    significant = mean * math.sqrt(n) > gather(critical, lanes(n, np.int32)) * sd
    store(out, (0, at), flag(significant))
    store(out, (1, at), flag(significant & (mean >= p.smallest_drift - ROUNDING)))
    store(out, (2, at), mean)
    store(out, (3, at), sd)
    store(out, (4, at), n)
    return n


@step
def flag(mask: Lanes) -> Lanes:
    return where(mask, lanes(1, np.float64), 0.0)


def named(names: tuple[str, ...], out: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """A kernel's [measure, replication] output by name, without the lanes that only filled its last group."""
    return dict(zip(names, out[:, :count], strict=True))
