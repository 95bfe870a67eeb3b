"""The ladder analysis of a study's measures, with a row for every planned test whether or not it could be run."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from ....stats.holm import holm
from ....stats.ladder import Contrast, Dissociation, Trend
from ...analyses.ladder.analysis import analyze_measures
from ...analyses.ladder.by_construction import is_settled, without_claims
from ...analyses.ladder.directions import DirectionReading, Directions
from ...analyses.ladder.plan import EndpointPlan, LadderPlan
from ..design_parts import SAME_TEXT
from ..evidence import Evidence
from .endpoints import margins
from .gate_status import GateStatus
from .measures import ByItem, why_absent

Row = dict[str, Any]
NO_CLAIM = "no claim, since "
NOT_PROMOTED = f"{NO_CLAIM}calibration did not promote it"


def confirm(
    evidence: Evidence, status: GateStatus, measures: pd.DataFrame, values: ByItem, directions: Sequence[Directions]
) -> dict[str, Any]:
    plan = _plan(evidence, status, values)
    planned = measures["measure"].isin([endpoint.measure for endpoint in plan.endpoints.values()])
    results = analyze_measures(measures.loc[planned], plan, directions=directions)
    contrasts = _contrasts(evidence, status, values, results)
    results |= {
        "contrasts": contrasts,
        "trends": _trends(evidence, status, results, contrasts),
        "dissociation": _pairs(evidence, status, results, contrasts),
    }
    return without_claims(results, _settled(evidence))


def correct(family: Sequence[Row], key: str) -> None:
    """Give each row Holm's correction of its `key`, as KEY_holm. One that has no p still counts in the family."""
    missing = [row[key] is None or np.isnan(row[key]) for row in family]
    adjusted = holm([1 if lacks else row[key] for row, lacks in zip(family, missing, strict=True)])
    for row, p in zip(family, adjusted.tolist(), strict=True):
        row[f"{key}_holm"] = None if row[key] is None else p


def no_claim(why: str | None) -> str | None:
    return why and NO_CLAIM + why


def unvaried(value: float) -> str:
    return f"every sample has the value {value:g} on both rungs"


def _blank(*records: type) -> Row:
    return dict.fromkeys(field.name for record in records for field in fields(record))


def _plan(evidence: Evidence, status: GateStatus, values: ByItem) -> LadderPlan:
    """A rung with no data is left out, since `analyze ladder` takes such a name for a slip."""
    design = evidence.design
    margin = margins(evidence)
    rules = evidence.rules
    measured = {rung for _, rung in values}
    rungs = [evidence.rungs[0], *(rung for rung in evidence.rungs[1:] if rung in measured)]
    promoted = evidence.instruments.promoted if evidence.instruments else {}
    promotable = {name: design.measure_of(name).direction or "" for name, x in design.endpoints.items() if x.promotion}
    unpromoted = [name for name, direction in promotable.items() if not promoted.get(direction)]
    doses = [rung for rung in design.trend_rungs if rung in rungs]
    planned = {
        name: EndpointPlan(
            measure=x.measure,
            statistic=x.statistic,
            trend=x.trend if len(doses) >= 3 or not design.trend_rungs else None,
            margin=margin.get(name),
            all_rungs=x.all_rungs,
            exploratory=x.exploratory or name in unpromoted or status.lost(design, name) is not None,
        )
        for name, x in design.endpoints.items()
    }
    pairable = {name for name, x in planned.items() if x.margin and not x.exploratory}
    return LadderPlan(
        rungs=rungs,
        degraded=[rung for rung in rungs[1:] if rung in status.degraded],
        endpoints=planned,
        families=design.families,
        pairs=[pair for pair in design.pairs if {*pair} <= pairable],
        trend_rungs=doses if len(doses) >= 3 else [],
        trend_families=design.trend_families,
        alpha=rules.alpha,
        resamples=rules.resamples,
        seed=rules.seed,
    )


def _contrasts(evidence: Evidence, status: GateStatus, values: ByItem, results: dict[str, Any]) -> list[Row]:
    tested = {(row["endpoint"], row["rung"]): row for row in results["contrasts"]}
    pooled = {key: np.concatenate(list(items.values())) for key, items in values.items()}
    ranges = {key: {float(x.min()), float(x.max())} for key, x in pooled.items()}
    blank = _blank(Contrast, DirectionReading) | {"n": 0, "confirmatory": False, "p_at_floor": False}
    rows = []
    for name, endpoint in evidence.design.endpoints.items():
        for rung in evidence.rungs[1:]:
            row = {"endpoint": name, "rung": rung, **blank, "equivalent": None, "as_registered": {"equivalent": None}}
            row |= tested.get((name, rung), {}) | {"degraded": rung in status.degraded}
            sides = {side: ranges.get((endpoint.measure, side)) for side in (status.reference, rung)}
            distinct = {value for found in sides.values() if found for value in found}
            row["constant"] = row["p"] is not None and len(distinct) == 1
            if absent := [side for side, found in sides.items() if found is None]:
                row["reason"] = _why_none(evidence, status, name, absent[0])
            elif row["p"] is not None:
                same = unvaried(min(distinct)) if row["constant"] else None
                twin = status.identical.get(rung)
                twin = twin and f"{rung} has the same {twin} as {status.reference}"
                row["reason"] = no_claim(status.lost(evidence.design, name)) or same or twin
            rows.append(row)
    return rows


def _settled(evidence: Evidence) -> set[tuple[str, str]]:
    """The endpoints and rungs whose contrast steering settles by construction."""
    design = evidence.design
    if evidence.instruments is None:
        return set()
    modes = {name: design.mode_of(design.measure_of(name)) for name in design.endpoints}
    return {
        (name, rung["name"])
        for name, mode in modes.items()
        for rung in evidence.about.get("rungs") or ()
        if mode and is_settled(rung, evidence.instruments.layer, mode == SAME_TEXT)
    }


def _why_none(evidence: Evidence, status: GateStatus, endpoint: str, rung: str) -> str:
    if rung in evidence.unfinished:
        return f"{rung} is not finished"
    if rung in status.blocked:
        return f"{rung} failed the substrate gate"
    return why_absent(evidence, evidence.design.measure_of(endpoint), rung)


def _trends(evidence: Evidence, status: GateStatus, results: dict[str, Any], contrasts: list[Row]) -> list[Row]:
    tested = {row["endpoint"]: row for row in results["trends"]}
    plan = results["plan"]
    surviving = [rung for rung in plan["trend_rungs"] or plan["rungs"] if rung not in plan["degraded"]]
    rows = []
    for name, endpoint in evidence.design.endpoints.items():
        if endpoint.trend:
            blank = _blank(Trend) | {"n": 0, "rungs": surviving}
            row = {"endpoint": name, "direction": endpoint.trend, **blank, **tested.get(name, {})}
            if row["p"] is None:
                gaps = [x for x in contrasts if x["endpoint"] == name and x["rung"] in surviving and x["p"] is None]
                reasons = [*(x["reason"] for x in gaps), no_claim(status.lost(evidence.design, name)), row["reason"]]
                if evidence.design.trend_rungs and not plan["trend_rungs"]:
                    reasons.append("a trend needs 3 of its `trend_rungs` to have data")
                if not any(x["endpoint"] == name for x in results["levels"]) and not gaps:
                    reasons.insert(0, _why_none(evidence, status, name, status.reference))
                row["reason"] = next(filter(None, reasons), NOT_PROMOTED)
            rows.append(row)
    return rows


def _pairs(evidence: Evidence, status: GateStatus, results: dict[str, Any], contrasts: list[Row]) -> list[Row]:
    tested = {(tuple(row["pair"]), row["rung"]): row for row in results["dissociation"]}
    margin = margins(evidence)
    rows = []
    for pair in evidence.design.pairs:
        for rung in evidence.rungs[1:]:
            row = {"pair": list(pair), "rung": rung, **_blank(Dissociation), "spearman": None, "n": None}
            row |= tested.get((pair, rung), {})
            members = [x for x in contrasts if x["endpoint"] in pair and x["rung"] == rung]
            reasons = [
                *(x["reason"] for x in members if x["p"] is None),
                *(no_claim(status.lost(evidence.design, name)) for name in pair),
                no_claim("the rung is degraded") if rung in status.degraded else None,
                *(no_claim(f"{name} has no equivalence margin") for name in pair if name not in margin),
            ]
            rows.append(row | {"reason": None if row["verdict"] else next(filter(None, reasons), NOT_PROMOTED)})
    return rows
