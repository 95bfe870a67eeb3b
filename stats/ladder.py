"""The confirmatory ladder analysis, on one value per rung and item for each endpoint.

    design = Design(("bf16", "rtn-w8", "rtn-w4"), {"calm": Endpoint(trend="up", margin=0.2)})
    result = analyze(design, {"calm": values})     # values: (..., rung, item); leading axes are replications
    result.contrasts["calm", "rtn-w4"].p_holm      # an array shaped like the leading axes

Whatever cannot be computed is NaN or None, with a `reason` on its record. A `verdict` follows a rule that holds its
level on untidy data, and `as_registered` is that of the ladder study's own rule.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .dissociation import dissociation, p_unequal_sizes
from .holm import holm_of
from .means import ALPHA, TIE, finite, sample_mean
from .signflip import FLIPS, sign_flip
from .skew import skewed_mean
from .trend import page_test, slopes_and_steps, trend_verdict, why_not_a_dose

SKEW_FACTOR = 1.5  # a sample that misses a long tail understates its skew, and is the one that seems equivalent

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

    def contrast_families(self) -> list[Sequence[str]]:
        alone = [[name] for name in self.endpoints if not any(name in family for family in self.families)]
        return [*self.families, *alone]


@dataclass(frozen=True)
class Contrast:
    """Rung minus reference over the `n` items in both. `size` is the mean in units of `sd`, that of the reference.

    Only a confirmatory one has `p_holm`, corrected over its family, and `p_overall`, over all confirmatory contrasts.
    `p_margin` is the larger of `p_equivalence` and its skew-corrected form.
    """

    n: int
    confirmatory: bool
    mean: np.ndarray = _NAN
    ci_low: np.ndarray = _NAN
    ci_high: np.ndarray = _NAN
    sd: np.ndarray = _NAN
    size: np.ndarray = _NAN
    p: np.ndarray = _NAN
    p_holm: np.ndarray = _NAN
    p_overall: np.ndarray = _NAN
    p_equivalence: np.ndarray = _NAN
    p_margin: np.ndarray = _NAN
    reason: str | None = None


@dataclass(frozen=True)
class Trend:
    """Over the `n` items in all of `rungs`. `L` to `p_ties` are Page's test in the endpoint's stated direction.

    `slope` is per rung, and `steps` run along the last axis; their p-values are two-sided, from sign flips. `p_dose`
    is the larger of the slope's and the last step's.
    """

    n: int
    rungs: tuple[str, ...]
    L: np.ndarray = _NAN
    z: np.ndarray = _NAN
    p: np.ndarray = _NAN
    p_holm: np.ndarray = _NAN
    p_two_sided: np.ndarray = _NAN
    p_ties: np.ndarray = _NAN
    slope: np.ndarray = _NAN
    p_slope: np.ndarray = _NAN
    p_slope_holm: np.ndarray = _NAN
    steps: np.ndarray = _NAN
    p_steps: np.ndarray = _NAN
    p_dose: np.ndarray = _NAN
    p_dose_holm: np.ndarray = _NAN
    verdict: np.ndarray | None = None
    as_registered: np.ndarray | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Dissociation:
    """A pair at one rung. Each member's p is corrected over the members of all pairs, or its own family if stricter.

    `p_difference` tests whether their changes, each in units of its margin, are equally large. It is corrected over
    the rung's pairs: uncorrected, three pairs that move alike would give a dissociation up to 16% of the time.
    """

    verdict: np.ndarray | None = None
    as_registered: np.ndarray | None = None
    p_representation: np.ndarray = _NAN
    p_behavior: np.ndarray = _NAN
    p_difference: np.ndarray = _NAN


@dataclass(frozen=True)
class LadderResult:
    """Keyed by (endpoint, rung), by endpoint, and by (pair, rung)."""

    contrasts: dict[tuple[str, str], Contrast]
    trends: dict[str, Trend]
    dissociation: dict[tuple[tuple[str, str], str], Dissociation]


def analyze(
    design: Design,
    values: Mapping[str, ArrayLike],
    present: Mapping[str, ArrayLike] | None = None,
    *,
    flips: int = FLIPS,
    rng: np.random.Generator | int = 0,
) -> LadderResult:
    """Contrasts, trends and dissociation verdicts.

    `present[endpoint]`, shaped (rung, item), marks the values that exist; all others must be finite. The members of
    a pair must have the same item at each place. Every test starts the same random stream, so no endpoint or rung
    changes another's uncorrected p.
    """
    seed = int(np.random.default_rng(rng).integers(2**63))
    contrasts: dict[tuple[str, str], Contrast] = {}
    trends: dict[str, Trend] = {}
    data: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for name, endpoint in design.endpoints.items():
        array = np.asarray(values[name], dtype=float)
        if array.ndim < 2 or array.shape[-2] != len(design.rungs):
            raise ValueError(f"the values of {name} must be shaped (..., {len(design.rungs)} rungs, items)")
        mask = np.broadcast_to(np.asarray((present or {}).get(name, True), dtype=bool), array.shape[-2:])
        array = finite(np.where(mask, array, 0.0), f"the values of {name}")
        data[name] = array, mask
        for row, rung in enumerate(design.rungs[1:], start=1):
            confirmatory = not endpoint.exploratory and (endpoint.all_rungs or rung not in design.degraded)
            both = array[..., [0, row], :][..., mask[0] & mask[row]]
            contrasts[name, rung] = _contrast(both, endpoint.margin, confirmatory, flips, seed)
        if endpoint.trend and not endpoint.exploratory:
            trends[name] = _trend(design, endpoint, array, mask, flips, seed)

    tested = {key: row.p for key, row in contrasts.items() if row.confirmatory and row.reason is None}
    overall = holm_of(tested)
    for family in design.contrast_families():
        for key, p_holm in holm_of({key: p for key, p in tested.items() if key[0] in family}).items():
            contrasts[key] = replace(contrasts[key], p_holm=p_holm, p_overall=overall[key])
    others = [name for name in trends if not any(name in family for family in design.trend_families)]
    for family in [*design.trend_families, others]:
        trends |= _judged(design, {name: row for name, row in trends.items() if name in family and not row.reason})
    return LadderResult(contrasts, trends, _pairs(design, contrasts, data))


def _contrast(both: np.ndarray, margin: float | None, confirmatory: bool, flips: int, seed: int) -> Contrast:
    n = both.shape[-1]
    if n < 2:
        return Contrast(n, confirmatory, reason=f"a contrast needs 2 items in both rungs, and there are {n}")
    deltas, scale = both[..., 1, :] - both[..., 0, :], np.abs(both).max(axis=(-2, -1))
    deltas[np.abs(deltas) <= TIE * np.abs(both).max(axis=-2)] = 0.0
    change, sd = sample_mean(deltas, scale=scale), sample_mean(both[..., 0, :], scale=scale).sd
    p_equivalence = p_margin = _NAN
    if margin is not None:
        p_equivalence = change.p_equivalence(margin)
        skewed = skewed_mean(deltas, scale=scale)
        p_margin = np.maximum(p_equivalence, replace(skewed, skew=SKEW_FACTOR * skewed.skew).p_equivalence(margin))
    return Contrast(
        n,
        confirmatory,
        change.mean,
        *change.interval(),
        sd=sd,
        size=change.mean / np.where(sd > 0, sd, np.nan),
        p=sign_flip(deltas, flips=flips, rng=seed, scale=scale),
        p_equivalence=p_equivalence,
        p_margin=p_margin,
    )


def _trend(design: Design, endpoint: Endpoint, values: np.ndarray, present: np.ndarray, flips: int, seed: int) -> Trend:
    rungs = tuple(rung for rung in design.trend_rungs or design.rungs if rung not in design.degraded)
    rows = [design.rungs.index(rung) for rung in rungs]
    items = present[rows].all(axis=0)
    n = int(items.sum())
    reason = None if design.trend_rungs and len(rungs) >= 3 else why_not_a_dose(rungs)
    if reason and len(rungs) >= 3:
        reason += "; if they do make a ladder, list them in order under `trend_rungs`"
    if reason or n < 2:
        return Trend(n, rungs, reason=reason or f"a trend needs 2 items in all its rungs, and there are {n}")
    used = values[..., rows, :][..., items]
    changes = slopes_and_steps(used)
    means = changes.mean(axis=-1)
    p = sign_flip(changes, flips=flips, rng=seed, scale=np.abs(used).max(axis=(-2, -1))[..., None])
    return Trend(
        n,
        rungs,
        **vars(page_test(_sign(endpoint) * used)),
        slope=means[..., 0],
        p_slope=p[..., 0],
        steps=means[..., 1:],
        p_steps=p[..., 1:],
        p_dose=np.maximum(p[..., 0], p[..., -1]),
    )


def _sign(endpoint: Endpoint) -> int:
    return 1 if endpoint.trend == "up" else -1


def _judged(design: Design, family: Mapping[str, Trend]) -> dict[str, Trend]:
    """A family of trends, with their corrected p-values and their verdicts."""
    page = holm_of({name: row.p for name, row in family.items()})
    slope = holm_of({name: row.p_slope for name, row in family.items()})
    dose = holm_of({name: row.p_dose for name, row in family.items()})
    judged = {}
    for name, row in family.items():
        sign = _sign(design.endpoints[name])
        turned_back = ((sign * row.steps < 0) & (row.p_steps < design.alpha)).any(axis=-1)
        steady = (dose[name] < design.alpha) & ~turned_back
        judged[name] = replace(
            row,
            p_holm=page[name],
            p_slope_holm=slope[name],
            p_dose_holm=dose[name],
            verdict=trend_verdict(sloped=slope[name] < design.alpha, as_stated=sign * row.slope > 0, steady=steady),
            as_registered=np.where(page[name] < design.alpha, "dose-response", "none"),
        )
    return judged


def _pairs(
    design: Design, contrasts: Mapping[tuple[str, str], Contrast], data: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> dict[tuple[tuple[str, str], str], Dissociation]:
    places = [(pair, rung) for pair in design.pairs for rung in design.rungs[1:] if rung not in design.degraded]
    testable = [
        (pair, rung)
        for pair, rung in places
        if all(contrasts[name, rung].confirmatory and not contrasts[name, rung].reason for name in pair)
    ]
    together = holm_of({(name, rung): contrasts[name, rung].p for pair, rung in testable for name in pair})
    differences = {}
    for rung in design.rungs[1:]:
        at_rung = [pair for pair, own in testable if own == rung]
        differences |= holm_of({(pair, rung): _p_difference(design, pair, rung, data) for pair in at_rung})
    found = dict.fromkeys(places, Dissociation())
    for pair, rung in testable:
        inner, outer = (contrasts[name, rung] for name in pair)
        p_inner, p_outer = (np.maximum(together[name, rung], contrasts[name, rung].p_holm) for name in pair)
        differ = differences[pair, rung] < design.alpha
        inner_larger = np.abs(inner.mean) / _margin(design, pair[0]) > np.abs(outer.mean) / _margin(design, pair[1])
        verdict = dissociation(
            representation_moved=p_inner < design.alpha,
            representation_still=(inner.p_margin < design.alpha) & differ & ~inner_larger,
            behavior_moved=p_outer < design.alpha,
            behavior_still=(outer.p_margin < design.alpha) & differ & inner_larger,
        )
        as_registered = dissociation(
            representation_moved=inner.p_holm < design.alpha,
            representation_still=inner.p_equivalence < design.alpha,
            behavior_moved=outer.p_holm < design.alpha,
            behavior_still=outer.p_equivalence < design.alpha,
        )
        found[pair, rung] = Dissociation(verdict, as_registered, p_inner, p_outer, differences[pair, rung])
    return found


def _margin(design: Design, name: str) -> float:
    if (margin := design.endpoints[name].margin) is None:
        raise ValueError(f"{name} needs a margin, since it is in a pair")
    return margin


def _p_difference(
    design: Design, pair: tuple[str, str], rung: str, data: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    row, changes, masks = design.rungs.index(rung), [], []
    for name in pair:
        values, present = data[name]
        changes.append((values[..., row, :] - values[..., 0, :]) / _margin(design, name))
        masks.append(present[0] & present[row])
    return p_unequal_sizes(changes[0], changes[1], masks[0], masks[1])
