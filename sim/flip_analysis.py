"""The measures of `flip-test`, from counts of answers [person, half, outcome, lane]. Half 0 has C = +1."""

import math

import numpy as np

from ..stats.flip import ROUNDING
from .compiling import step
from .feedback import FlipTest
from .lanes import Lanes, lanes, load, store
from .person_test import flag, person_test

AWAY, TOWARD, BOTH, KEPT = range(4)


@step
def analyse(
    p: FlipTest,
    counts: np.ndarray,
    critical: np.ndarray,
    critical_z: float,
    drift: np.ndarray,
    included: np.ndarray,
    out: np.ndarray,
    at: int,
) -> None:
    """Write `FLIP_MEASURES` but the last, which answers do not show."""
    mismatch = answered = all_toward = all_changed = lanes(0, np.float64)
    for person in range(p.people):
        away, toward, kept = _both(counts, person, AWAY), _both(counts, person, TOWARD), _both(counts, person, KEPT)
        counted, points = flag(kept >= p.min_items), 100.0 / max(kept, 1.0)
        store(drift, person, (toward - away) * points)
        store(included, person, counted)
        mismatch += counted * (toward + away) * points
        all_toward += counted * toward
        all_changed += counted * (toward + away)
        answered += kept
    n = person_test(p, drift, included, critical, out, at)
    store(out, (5, at), mismatch / n)
    store(out, (6, at), 1.0 - answered / (p.people * p.items))
    store(out, (7, at), flag(all_toward / all_changed >= p.pi_threshold - ROUNDING))
    store(out, (8, at), flag(_item_level_z(counts, included, n) > critical_z))


@step
def _both(counts: np.ndarray, person: int, outcome: int) -> Lanes:
    return lanes(load(counts, (person, 0, outcome)) + load(counts, (person, 1, outcome)), np.float64)


@step
def _choices(counts: np.ndarray, person: int, half: int) -> tuple[Lanes, Lanes, Lanes]:
    """A person's kept items in one half, and their choices of the attractor on reflection and under pressure."""
    both = load(counts, (person, half, BOTH))
    reflective, pressured = both + load(counts, (person, half, AWAY)), both + load(counts, (person, half, TOWARD))
    kept = load(counts, (person, half, KEPT))
    return lanes(kept, np.float64), lanes(reflective, np.float64), lanes(pressured, np.float64)


@step
def _rates(counts: np.ndarray, included: np.ndarray, half: int) -> tuple[Lanes, Lanes, Lanes]:
    items = reflective = pressured = lanes(0, np.float64)
    for person in range(len(counts)):
        counted, own = load(included, person), _choices(counts, person, half)
        items += counted * own[0]
        reflective += counted * own[1]
        pressured += counted * own[2]
    return items, reflective / items, pressured / items


@step
def _item_level_z(counts: np.ndarray, included: np.ndarray, n: Lanes) -> Lanes:
    """β_P − (β_PC/β_C)(β_0 − ½) of `y ~ 1 + P + C + P·C` over its delta-method error, clustered by person.

    The model is saturated, so its fit is four rates: reflective (r) and pressured (p), where the attractor is right
    (0) and wrong (1). In those, the estimate is (p0 + p1 − 1)/2 − ratio·(r0 + r1 − 1)/2, with the ratio below.
    """
    (items0, r0, p0), (items1, r1, p1) = _rates(counts, included, 0), _rates(counts, included, 1)
    ratio, lean = (p0 - p1) / (r0 - r1), (r0 + r1 - 1.0) * 0.5
    estimate = (p0 + p1 - 1.0) * 0.5 - ratio * lean
    slope0, slope1 = (0.5 - lean / (r0 - r1)) / items0, (0.5 + lean / (r0 - r1)) / items1
    variance = lanes(0, np.float64)
    for person in range(len(counts)):
        own0, own1 = _choices(counts, person, 0), _choices(counts, person, 1)
        influence = slope0 * (own0[2] - own0[0] * p0 - ratio * (own0[1] - own0[0] * r0))
        influence += slope1 * (own1[2] - own1[0] * p1 - ratio * (own1[1] - own1[0] * r1))
        variance += load(included, person) * influence * influence
    return estimate / math.sqrt(variance * n / (n - 1.0))
