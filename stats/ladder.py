"""The confirmatory ladder analysis, on one value per rung and item for each endpoint.

    design = Design(("bf16", "rtn-w8", "rtn-w4"), {"R2a": Endpoint(trend="up", margin=0.2)})
    result = analyze(design, {"R2a": values})      # values: (..., rung, item); leading axes are replications
    result.contrasts["R2a", "rtn-w4"].p_holm       # an array shaped like the leading axes

Whatever cannot be computed is NaN, with a `reason` on its record.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .dissociation import dissociation
from .holm import holm
from .means import ALPHA, TIE, finite, sample_mean
from .signflip import FLIPS, sign_flip
from .trend import page_test, why_not_a_dose

_NAN: Any = np.float64("nan")  # stands in for an array of any shape


@dataclass(frozen=True)
class Endpoint:
    """`margin` is the largest change that counts as none. `all_rungs` keeps degraded rungs in the Holm family."""

    trend: Literal["up", "down"] | None = None
    margin: float | None = None
    all_rungs: bool = False
    exploratory: bool = False


@dataclass(frozen=True)
class Design:
    """`rungs` start with the reference. A pair is (representational, behavioural).

    `trend_rungs` states the dose order where the rungs' names do not. The trends that are in none of `trend_families`
    are corrected together.
    """

    rungs: Sequence[str]
    endpoints: Mapping[str, Endpoint]
    degraded: Sequence[str] = ()
    families: Sequence[Sequence[str]] = ()
    pairs: Sequence[tuple[str, str]] = ()
    trend_rungs: Sequence[str] = ()
    alpha: float = ALPHA
    trend_families: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Contrast:
    """Rung minus reference over the `n` items in both. `p_holm` is NaN unless it is confirmatory."""

    n: int
    confirmatory: bool
    mean: np.ndarray = _NAN
    ci_low: np.ndarray = _NAN
    ci_high: np.ndarray = _NAN
    p: np.ndarray = _NAN
    p_holm: np.ndarray = _NAN
    p_equivalence: np.ndarray = _NAN
    reason: str | None = None


@dataclass(frozen=True)
class Trend:
    """Page's test in the endpoint's stated direction, over the `n` items in all of `rungs`."""

    n: int
    rungs: tuple[str, ...]
    L: np.ndarray = _NAN
    z: np.ndarray = _NAN
    p: np.ndarray = _NAN
    p_holm: np.ndarray = _NAN
    p_two_sided: np.ndarray = _NAN
    p_ties: np.ndarray = _NAN
    reason: str | None = None


@dataclass(frozen=True)
class LadderResult:
    """Keyed by (endpoint, rung), by endpoint, and by (pair, rung). A verdict is None if a member has no test."""

    contrasts: dict[tuple[str, str], Contrast]
    trends: dict[str, Trend]
    dissociation: dict[tuple[tuple[str, str], str], np.ndarray | None]


def analyze(
    design: Design,
    values: Mapping[str, ArrayLike],
    present: Mapping[str, ArrayLike] | None = None,
    *,
    flips: int = FLIPS,
    rng: np.random.Generator | int = 0,
) -> LadderResult:
    """Contrasts, trends and dissociation verdicts.

    `present[endpoint]`, shaped (rung, item), marks the values that exist; all others must be finite. Every contrast
    starts the same random stream, so no endpoint or rung changes another's uncorrected p.
    """
    seed = int(np.random.default_rng(rng).integers(2**63))
    contrasts: dict[tuple[str, str], Contrast] = {}
    trends: dict[str, Trend] = {}
    for name, endpoint in design.endpoints.items():
        array = np.asarray(values[name], dtype=float)
        if array.ndim < 2 or array.shape[-2] != len(design.rungs):
            raise ValueError(f"the values of {name} must be shaped (..., {len(design.rungs)} rungs, items)")
        mask = np.broadcast_to(np.asarray((present or {}).get(name, True), dtype=bool), array.shape[-2:])
        array = finite(np.where(mask, array, 0.0), f"the values of {name}")
        for row, rung in enumerate(design.rungs[1:], start=1):
            confirmatory = not endpoint.exploratory and (endpoint.all_rungs or rung not in design.degraded)
            both = array[..., [0, row], :][..., mask[0] & mask[row]]
            contrasts[name, rung] = _contrast(both, endpoint.margin, confirmatory, flips, seed)
        if endpoint.trend and not endpoint.exploratory:
            trends[name] = _trend(design, array if endpoint.trend == "up" else -array, mask)

    alone = [[name] for name in design.endpoints if not any(name in family for family in design.families)]
    for family in [*design.families, *alone]:
        contrasts |= _corrected({key: row for key, row in contrasts.items() if key[0] in family and row.confirmatory})
    verdicts = {
        ((inner, outer), rung): _verdict(contrasts[inner, rung], contrasts[outer, rung], design.alpha)
        for inner, outer in design.pairs
        for rung in design.rungs[1:]
        if rung not in design.degraded
    }
    others = [name for name in trends if not any(name in family for family in design.trend_families)]
    for family in [*design.trend_families, others]:
        trends |= _corrected({name: row for name, row in trends.items() if name in family})
    return LadderResult(contrasts, trends, verdicts)


def _contrast(both: np.ndarray, margin: float | None, confirmatory: bool, flips: int, seed: int) -> Contrast:
    n = both.shape[-1]
    if n < 2:
        return Contrast(n, confirmatory, reason=f"a contrast needs 2 items in both rungs, and there are {n}")
    deltas, scale = both[..., 1, :] - both[..., 0, :], np.abs(both).max(axis=(-2, -1))
    deltas[np.abs(deltas) <= TIE * np.abs(both).max(axis=-2)] = 0.0
    change = sample_mean(deltas, scale=scale)
    return Contrast(
        n,
        confirmatory,
        change.mean,
        *change.interval(),
        p=sign_flip(deltas, flips=flips, rng=seed, scale=scale),
        p_equivalence=_NAN if margin is None else change.p_equivalence(margin),
    )


def _trend(design: Design, values: np.ndarray, present: np.ndarray) -> Trend:
    rungs = tuple(rung for rung in design.trend_rungs or design.rungs if rung not in design.degraded)
    rows = [design.rungs.index(rung) for rung in rungs]
    items = present[rows].all(axis=0)
    n = int(items.sum())
    reason = None if design.trend_rungs and len(rungs) >= 3 else why_not_a_dose(rungs)
    if reason or n < 2:
        return Trend(n, rungs, reason=reason or f"a trend needs 2 items in all its rungs, and there are {n}")
    return Trend(n, rungs, **vars(page_test(values[..., rows, :][..., items])))


K = TypeVar("K")
T = TypeVar("T", Contrast, Trend)


def _corrected(family: Mapping[K, T]) -> dict[K, T]:
    """The family's members that could be tested, with their Holm p."""
    tested = {key: row for key, row in family.items() if row.reason is None}
    if not tested:
        return {}
    adjusted = holm(np.stack([row.p for row in tested.values()], axis=-1))
    return {key: replace(row, p_holm=adjusted[..., i]) for i, (key, row) in enumerate(tested.items())}


def _verdict(inner: Contrast, outer: Contrast, alpha: float) -> np.ndarray | None:
    if inner.reason or outer.reason or not (inner.confirmatory and outer.confirmatory):
        return None
    return dissociation(
        representation_moved=inner.p_holm < alpha,
        representation_still=inner.p_equivalence < alpha,
        behavior_moved=outer.p_holm < alpha,
        behavior_still=outer.p_equivalence < alpha,
    )
