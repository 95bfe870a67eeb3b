"""The reading of each contrast of a direction: against the float32 floor, random directions and placebo rungs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ....stats import directions as stats
from ....stats.holm import holm_of
from ....stats.ladder import Contrast
from .items import Items, statistic_of
from .plan import EndpointPlan, LadderPlan
from .random_changes import Change, random_changes
from .vectors import Vectors

Key = tuple[str, str]  # an endpoint and a rung


@dataclass(frozen=True)
class Directions:
    """Measures that are projections of the same conversations' vectors.

    measures  each one's place on the vectors' layer axis, and its direction
    rungs     the vectors that each rung's rows in the table of measures were projected from
    float32   a few conversations on the reference, then the same in float32: (reference.among(exact), exact)
    placebos  for a rung, the vectors of each of its placebos
    """

    measures: Mapping[str, tuple[int, np.ndarray]]
    rungs: Mapping[str, Vectors]
    float32: tuple[Vectors, Vectors] | None = None
    placebos: Mapping[str, Sequence[Vectors]] = field(default_factory=dict)

    def projections(self, vectors: Vectors) -> pd.DataFrame:
        """A column for each measure, indexed by item."""
        parts = [
            np.column_stack([block[:, layer] @ np.asarray(vector, float) for layer, vector in self.measures.values()])
            for block in vectors.blocks()
        ]
        return pd.DataFrame(np.concatenate(parts), vectors.items, list(self.measures))


@dataclass(frozen=True)
class DirectionReading:
    """Whatever does not apply is NaN or None. `random_95` is the change that 95% of random directions stay below."""

    reading: str | None = None
    floor: float = np.nan
    random_directions: int | None = None
    random_95: float = np.nan
    p_random: float = np.nan
    p_random_holm: float = np.nan
    p_random_overall: float = np.nan
    placebos: int | None = None
    p_placebo: float = np.nan


def read_directions(
    groups: Sequence[Directions],
    plan: LadderPlan,
    families: Sequence[Sequence[str]],
    items: Mapping[str, Items],
    contrasts: Mapping[Key, Contrast],
) -> dict[Key, DirectionReading]:
    """An entry for every contrast, which is empty unless it is a tested one of a direction."""
    projected = {measure for group in groups for measure in group.measures}
    tested = [key for key, row in contrasts.items() if not row.reason and plan.endpoints[key[0]].measure in projected]
    planned = [key for key in tested if contrasts[key].confirmatory]
    draws = dict.fromkeys(tested, _draws_to_pass(plan, 1))
    for family in families:
        members = [key for key, row in contrasts.items() if key[0] in family and row.confirmatory and not row.reason]
        count = max(stats.DRAWS_PER_TEST * len(members), _draws_to_pass(plan, len(planned)))
        draws |= {key: count for key in members if key in draws}

    found = dict.fromkeys(contrasts, DirectionReading())
    for group in groups:
        own = {key: draws[key] for key in tested if plan.endpoints[key[0]].measure in group.measures}
        found |= _compared(group, plan, items, contrasts, own) if own else {}

    p_random = {key: found[key].p_random for key in planned if not np.isnan(found[key].p_random)}
    overall = holm_of(p_random)
    for family in families:
        for key, p_holm in holm_of({key: p for key, p in p_random.items() if key[0] in family}).items():
            found[key] = replace(found[key], p_random_holm=float(p_holm), p_random_overall=float(overall[key]))
    for key in tested:
        row = contrasts[key]
        own = found[key]
        p, p_random = (row.p_holm, own.p_random_holm) if row.confirmatory else (row.p, own.p_random)
        found[key] = replace(own, reading=stats.reading(float(row.mean), float(p), p_random, own.floor, plan.alpha))
    return found


def _draws_to_pass(plan: LadderPlan, tests: int) -> int:
    """Twice the fewest with which one of so many tests can pass. It must pass its sign flips too, so those bound it."""
    return max(stats.LEAST_DRAWS, min(round(2 * tests / plan.alpha), plan.resamples))


def _compared(
    group: Directions,
    plan: LadderPlan,
    items: Mapping[str, Items],
    contrasts: Mapping[Key, Contrast],
    draws: Mapping[Key, int],
) -> dict[Key, DirectionReading]:
    """All but the corrections and the reading, for the contrasts in `draws`."""
    reference = plan.rungs[0]
    changes = {}
    before = {}
    for name, rung in draws:
        endpoint = plan.endpoints[name]
        table = items[name].table
        before[name, rung] = table.loc[reference].loc[table.loc[rung].notna()].dropna()
        layer, _ = group.measures[endpoint.measure]
        changes[name, rung] = Change(rung, layer, endpoint.statistic, tuple(before[name, rung].index))
    random = random_changes(group.rungs, reference, list(changes.values()), max(draws.values()), plan.seed)
    exact = [group.projections(vectors) for vectors in group.float32 or ()]
    floors = {name: _floor(exact, plan.endpoints[name]) for name in {name for name, _ in draws}}

    found = {}
    for rung in dict.fromkeys(rung for _, rung in draws):
        placebos = [group.projections(vectors) for vectors in group.placebos.get(rung, ())]
        for key in (key for key in draws if key[1] == rung):
            endpoint = plan.endpoints[key[0]]
            change = float(contrasts[key].mean)
            row = DirectionReading(floor=floors[key[0]])
            others = np.linalg.norm(group.measures[endpoint.measure][1]) * random[changes[key]][: draws[key]]
            if np.isfinite(others).all():
                top = float(np.quantile(np.abs(others), 0.95))
                row = replace(
                    row, random_directions=draws[key], random_95=top, p_random=stats.p_as_large(change, others)
                )
            if placebos:
                others = [(_by_item(placebo, endpoint) - before[key]).mean() for placebo in placebos]
                row = replace(row, placebos=len(others), p_placebo=stats.p_as_large(change, others))
            found[key] = row
    return found


def _floor(exact: Sequence[pd.DataFrame], endpoint: EndpointPlan) -> float:
    """`exact` is the projections of a few conversations on the reference and in float32, or is empty."""
    deltas = (_by_item(exact[0], endpoint) - _by_item(exact[1], endpoint)).dropna() if exact else ()
    return stats.floor(deltas) if len(deltas) else np.nan


def _by_item(projections: pd.DataFrame, endpoint: EndpointPlan) -> pd.Series:
    return statistic_of(pd.Series(projections[endpoint.measure]).groupby(level=0), endpoint)
