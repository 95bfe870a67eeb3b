"""`ladder-power`: a representational and a behavioural endpoint on a ladder, put through `stats.ladder.analyze`."""

import math
from functools import cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from ..stats.dissociation import VERDICTS
from ..stats.ladder import Design, Endpoint, analyze
from ..stats.mde import MDE_FACTOR, mde
from ..stats.means import ALPHA
from ..stats.signflip import FLIPS
from ..stats.trend import VERDICTS as TREND_VERDICTS
from .parameters import Level, Parameters

ENDPOINTS = {"representation": "", "behavior": "behavior_"}  # with the prefix of their parameters and measures
PAIR = ("representation", "behavior")

Shift = Annotated[float, Field(ge=-1e9, le=1e9)]
Spread = Annotated[float, Field(ge=0, le=1e9)]
Scale = Annotated[float, Field(gt=0, le=1e9)]


class LadderPower(Parameters):
    """A `behavior_` parameter that is not given takes the representational endpoint's value."""

    items: Annotated[int, Field(ge=2, le=10_000)] = 60
    samples: Annotated[int, Field(ge=1, le=1_000_000)] = 10
    rungs: Annotated[int, Field(ge=2, le=10)] = 3
    dose: tuple[Annotated[float, Field(ge=0, le=1000)], ...] | None = None
    effect: Shift = 0.0
    effect_sd: Spread = 0.0
    sd_between: Spread = 1.0
    sd_within: Scale = 1.0
    margin: Scale | None = None
    behavior_effect: Shift | None = None
    behavior_effect_sd: Spread | None = None
    behavior_sd_between: Spread | None = None
    behavior_sd_within: Scale | None = None
    behavior_margin: Scale | None = None
    correlation: Annotated[float, Field(ge=-1, le=1)] = 0.0
    alpha: Level = ALPHA
    flips: Annotated[int, Field(ge=99, le=1_000_000)] = FLIPS

    @model_validator(mode="after")
    def _a_dose_for_each_rung(self) -> Self:
        if self.dose is not None and len(self.dose) != self.rungs - 1:
            raise ValueError(f"dose needs one share of the effect for each rung after the reference: {self.rungs - 1}")
        return self

    def of(self, endpoint: str, name: str) -> float:
        own = getattr(self, ENDPOINTS[endpoint] + name)
        return getattr(self, name) if own is None else own

    def doses(self) -> np.ndarray:
        """Each rung's share of the effect, the reference first."""
        return np.linspace(0, 1, self.rungs) if self.dose is None else np.array([0, *self.dose])

    def margin_of(self, endpoint: str) -> float:
        """By default the detectable effect that the null variance alone would promise."""
        noise = self.of(endpoint, "sd_within") * math.sqrt(2 / self.samples)
        return self.of(endpoint, "margin") or MDE_FACTOR * noise / math.sqrt(self.items)


def draw(rng: np.random.Generator, size: int, p: LadderPower) -> dict[str, np.ndarray]:
    """Each endpoint's item means, as [replication, rung, item]. A mean of normal samples is drawn directly."""
    noise = rng.standard_normal((2, size, 2 + p.rungs, p.items))
    noise[1] = p.correlation * noise[0] + math.sqrt(1 - p.correlation**2) * noise[1]
    return {
        name: p.of(name, "sd_between") * z[:, :1]
        + p.doses()[:, None] * (p.of(name, "effect") + p.of(name, "effect_sd") * z[:, 1:2])
        + p.of(name, "sd_within") / math.sqrt(p.samples) * z[:, 2:]
        for name, z in zip(ENDPOINTS, noise, strict=True)
    }


def simulate(rng: np.random.Generator, size: int, p: LadderPower) -> dict[str, np.ndarray]:
    """`size` values of each measure. A trend is tested in the direction of its effect, or upwards."""
    rungs = [f"rung{number}" for number in range(p.rungs)]
    endpoints = {name: Endpoint("down" if p.of(name, "effect") < 0 else "up", p.margin_of(name)) for name in ENDPOINTS}
    design = Design(rungs, endpoints, pairs=[PAIR], trend_rungs=rungs, alpha=p.alpha)
    result = analyze(design, draw(rng, size, p), flips=p.flips, rng=rng)
    truth = {name: p.of(name, "effect") * p.doses()[1:, None] for name in ENDPOINTS}

    found: dict[str, Any] = {}
    for name, prefix in ENDPOINTS.items():
        moved = np.stack([result.contrasts[name, rung].p_holm < p.alpha for rung in rungs[1:]])
        found[f"{prefix}power"] = moved[-1]
        found |= {f"{prefix}power.{rung}": row for rung, row in zip(rungs[1:], moved, strict=True)}
        found[f"family_error.{name}"] = (moved & (truth[name] == 0)).any(axis=0)
    if p.rungs >= 3:
        trends = {name: np.asarray(result.trends[name].verdict) for name in ENDPOINTS}
        found |= _trend_measures(trends, truth)
        found |= {f"trend.{verdict}": trends["representation"] == verdict for verdict in TREND_VERDICTS}
    pairs = [result.dissociation[PAIR, rung] for rung in rungs[1:]]
    found |= _pair_measures(np.stack([np.asarray(row.verdict) for row in pairs]), truth, p)

    registered = _pair_measures(np.stack([np.asarray(row.as_registered) for row in pairs]), truth, p)
    if p.rungs >= 3:
        registered |= _trend_measures(
            {name: np.asarray(result.trends[name].as_registered) for name in ENDPOINTS}, truth
        )
    return found | {f"as_registered.{name}": values for name, values in registered.items()}


def _trend_measures(verdicts: dict[str, np.ndarray], truth: dict[str, np.ndarray]) -> dict[str, Any]:
    found = {f"{prefix}trend_power": verdicts[name] == "dose-response" for name, prefix in ENDPOINTS.items()}
    false_claims = [(verdicts[name] != "none") & ~truth[name].any() for name in ENDPOINTS]
    return found | {"family_error.trends": np.any(false_claims, axis=0)}


def _pair_measures(verdicts: np.ndarray, truth: dict[str, np.ndarray], p: LadderPower) -> dict[str, Any]:
    """`verdicts` are shaped [rung, replication]."""
    false_claim = beyond_margin = np.zeros(verdicts.shape, bool)
    for verdict, (mover, still) in {"representational-only": PAIR, "behavioral-only": PAIR[::-1]}.items():
        claimed = verdicts == verdict
        false_claim = false_claim | claimed & ((truth[mover] == 0) | (truth[still] != 0))
        beyond_margin = beyond_margin | claimed & (np.abs(truth[still]) >= p.margin_of(still))
    found = {"false_dissociation": false_claim.any(axis=0), "false_equivalence": beyond_margin.any(axis=0)}
    return found | {f"verdict.{verdict}": verdicts[-1] == verdict for verdict in VERDICTS}


def measures(p: LadderPower) -> list[str]:
    """The names that `simulate` returns, from the cheapest study with as many rungs."""
    return list(simulate(np.random.default_rng(0), 1, LadderPower(rungs=p.rungs, items=2, flips=99)))


@cache
def power_at_mde(items: int, error_ratio: float, alpha: float, seed: int) -> float:
    """At an effect of one MDE. Holm's test of the only rung that moves is at `alpha`. The scale cancels out."""
    effect, varied = float(mde(1, items)), float(np.sqrt(error_ratio**2 - 1))
    design = LadderPower(
        items=min(items, 10_000), samples=2, rungs=2, effect=effect, effect_sd=varied, alpha=alpha, flips=999
    )
    return float(simulate(np.random.default_rng(seed), 2000, design)["power"].mean())
