"""Tests for a dose-response trend, and which rungs form a dose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .means import TIE, finite

VERDICTS = ("dose-response", "not-monotone", "opposite", "none")

_FLOAT = re.compile(r"(?:.*[-_/])?(?:bf|fp)(16|32)")
_QUANTIZED = re.compile(r"(.+)-w(\d{1,2})(?:-g(\d+))?")


@dataclass(frozen=True)
class PageTest:
    """`p` is one-sided and treats ties as ordinary ranks, which is conservative; `p_ties` corrects for them."""

    L: np.ndarray
    z: np.ndarray
    p: np.ndarray
    p_two_sided: np.ndarray
    p_ties: np.ndarray


def page_test(values: ArrayLike) -> PageTest:
    """Page's L (Page 1963) on values shaped (..., rung, item), by the normal approximation.

    The null is that an item's values are exchangeable across rungs; the alternative, that they rise with the rung.
    Pass signed values, never distances from the first rung: its own distance is 0, so those always rise.
    """
    array = finite(values)
    k, n = array.shape[-2:]
    if k < 3 or n < 1:
        raise ValueError("Page's test needs at least 3 rungs and 1 item")
    tie = TIE * np.abs(array).max(axis=-2, keepdims=True)
    centred = np.zeros_like(array)  # average ranks, less their mean
    for rung in range(k):
        gap = array - array[..., rung : rung + 1, :]
        centred += 0.5 * (gap > tie) - 0.5 * (gap < -tie)
    excess = centred.sum(axis=-1) @ np.arange(1, k + 1)
    z = excess / np.sqrt(n * k**2 * (k + 1) * (k**2 - 1) / 144)
    variance = k * (k + 1) / 12 * (centred**2).sum(axis=(-2, -1))
    p_ties = np.where(variance > 0, special.ndtr(-excess / np.sqrt(np.where(variance > 0, variance, 1))), 1.0)
    return PageTest(excess + n * k * (k + 1) ** 2 / 4, z, special.ndtr(-z), 2 * special.ndtr(-np.abs(z)), p_ties)


def slopes_and_steps(values: np.ndarray) -> np.ndarray:
    """From (..., rung, item), each item's least-squares slope per rung, then its change at each step of the ladder.

    A slope's mean is 0 wherever the rungs' means are equal, which Page's ranks do not promise once items move.
    """
    k = values.shape[-2]
    doses = np.arange(k) - (k - 1) / 2
    slopes = (doses / (doses @ doses)) @ (values - values[..., :1, :])
    changes = np.concatenate([slopes[..., None, :], np.diff(values, axis=-2)], axis=-2)
    return np.where(np.abs(changes) <= TIE * np.abs(values).max(axis=-2, keepdims=True), 0.0, changes)


def trend_verdict(*, sloped: np.ndarray, as_stated: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """One of `VERDICTS`: whether a slope is shown, goes the stated way, and is borne out by the steps."""
    return np.select([sloped & as_stated & steady, sloped & as_stated, sloped], VERDICTS[:-1], VERDICTS[-1])


def why_not_a_dose(rungs: Sequence[str]) -> str | None:
    """Why the rungs' names do not show at least 3 steps of one method in falling bits, or None if they do."""
    if len(rungs) < 3:
        return f"a trend needs 3 rungs that are not degraded, and there are {len(rungs)}"
    bits, methods = [], set()
    for rung in rungs:
        if match := _FLOAT.fullmatch(rung.lower()):
            bits.append(int(match[1]))
        elif match := _QUANTIZED.fullmatch(rung.lower()):
            bits.append(int(match[2]))
            methods.add((match[1], int(match[3] or 128)))
        else:
            return f"a trend needs rungs of one method in falling bits, and the name '{rung}' gives no bit width"
    if len(methods) > 1:
        return "a trend needs rungs of one method, and these mix methods or group sizes"
    if any(later >= earlier for earlier, later in pairwise(bits)):
        return f"a trend needs rungs in falling bits, and these have {', '.join(map(str, bits))}"
    return None
