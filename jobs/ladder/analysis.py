"""The ladder analysis of a long table of measures.

    results = analyze_measures(measures, plan)     # measures: rung, item, sample, measure, value

Besides `contrasts`, `trends`, `dissociation`, `flips` and `gates`, the results hold each endpoint's `levels`, the
`findings` in words, and `notes` on all that was left out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...cluster.errors import InputError
from ...stats import ladder
from ...stats.ranks import spearman
from ..reports.words import counted, listed
from ..results import plain
from ..specs import hint
from .findings import findings
from .plan import EndpointPlan, LadderPlan

KEY = ["rung", "item", "sample", "measure"]


@dataclass(frozen=True)
class _Items:
    """An endpoint's value for each rung (rows) and item (columns, sorted), NaN where it has none."""

    table: pd.DataFrame
    reason: str | None
    left_out: int


def analyze_measures(measures: pd.DataFrame, plan: LadderPlan, *, confirmatory: bool = True) -> dict[str, Any]:
    """Strict-JSON results. Unless `confirmatory`, every contrast is exploratory and no trend or pair is tested."""
    measures = measures.astype(dict.fromkeys(KEY, str))
    _check(measures)
    used = measures["rung"].isin(plan.rungs)
    by_measure = {str(name): rows for name, rows in measures.loc[used].groupby("measure")}
    items = {name: _per_item(by_measure, endpoint, plan.rungs) for name, endpoint in plan.endpoints.items()}
    result = ladder.analyze(
        _design(plan, confirmatory),
        {name: found.table.to_numpy() for name, found in items.items()},
        {name: found.table.notna().to_numpy() for name, found in items.items()},
        flips=plan.resamples,
        rng=plan.seed,
    )
    contrasts = [
        {"endpoint": name, "rung": rung, **vars(row)}
        | {
            "reason": items[name].reason or row.reason,
            "degraded": rung in plan.degraded,
            "p_at_floor": row.p <= 1 / (plan.resamples + 1),
            "equivalent": None if np.isnan(row.p_equivalence) else row.p_equivalence < plan.alpha,
        }
        for (name, rung), row in result.contrasts.items()
    ]
    trends = [
        {"endpoint": name, "direction": plan.endpoints[name].trend, **vars(row)}
        | {"reason": items[name].reason or row.reason}
        for name, row in result.trends.items()
    ]
    results = plain(
        {
            "contrasts": contrasts,
            "trends": trends,
            "dissociation": [_pair_row(*key, verdict, items) for key, verdict in result.dissociation.items()],
            "flips": [],
            "gates": [],
            "levels": [row for name, found in items.items() for row in _levels(name, found.table)],
            "plan": plan.model_dump(),
            "notes": _notes(measures, plan, items),
        }
    )
    return results | {"findings": findings(results)}


def _check(measures: pd.DataFrame) -> None:
    for bad, problem in [
        (~np.isfinite(measures["value"].to_numpy(float)), "is not a finite number"),
        (measures.duplicated(KEY).to_numpy(), "is given twice"),
    ]:
        if bad.any():
            row = measures.iloc[int(bad.argmax())]
            raise InputError(f"the value for {', '.join(f'{key} {row[key]!r}' for key in KEY)} {problem}")


def _design(plan: LadderPlan, confirmatory: bool) -> ladder.Design:
    endpoints = {
        name: ladder.Endpoint(
            trend=None if endpoint.trend == "none" else endpoint.trend,
            margin=endpoint.margin,
            all_rungs=endpoint.all_rungs,
            exploratory=endpoint.exploratory or not confirmatory,
        )
        for name, endpoint in plan.endpoints.items()
    }
    pairs = plan.pairs if confirmatory else []
    return ladder.Design(
        plan.rungs, endpoints, plan.degraded, plan.families, pairs, plan.trend_rungs, plan.alpha, plan.trend_families
    )


def _per_item(by_measure: dict[str, pd.DataFrame], endpoint: EndpointPlan, rungs: list[str]) -> _Items:
    if endpoint.measure not in by_measure:
        fix = f"; {hint(endpoint.measure, sorted(by_measure))}" if by_measure else ""
        return _Items(pd.DataFrame(index=rungs, dtype=float), f"there is no measure '{endpoint.measure}'{fix}", 0)
    rows = by_measure[endpoint.measure].astype({"value": float})
    # Sums are taken in order of value, so that the order of the rows cannot change even their last bit.
    samples = rows.sort_values("value").groupby(["rung", "item"])["value"]
    values = pd.Series(samples.mean() if endpoint.statistic == "mean" else samples.std(ddof=1))
    single = int(values.isna().to_numpy().sum())
    reason = "an SD needs 2 samples of an item, and every item has 1" if single == len(values) else None
    return _Items(values.unstack("item").reindex(rungs).sort_index(axis=1), reason, single)


def _pair_row(pair: tuple[str, str], rung: str, verdict: np.ndarray | None, items: dict[str, _Items]) -> dict[str, Any]:
    inner, outer = (items[name].table for name in pair)
    deltas = pd.concat([table.loc[rung] - table.iloc[0] for table in (inner, outer)], axis=1).dropna()
    return {
        "pair": pair,
        "rung": rung,
        "verdict": verdict,
        "spearman": spearman(*deltas.to_numpy().T),
        "n": len(deltas),
        "reason": "one of its endpoints could not be tested at this rung" if verdict is None else None,
    }


def _levels(name: str, table: pd.DataFrame) -> list[dict[str, Any]]:
    """The endpoint's mean at each rung that has it, over the items that all those rungs share."""
    shared = table.dropna(how="all").dropna(axis=1)
    rows = zip(shared.index, shared.to_numpy(), strict=True)
    return [{"endpoint": name, "rung": rung, "n": row.size, "mean": row.mean()} for rung, row in rows if row.size]


def _notes(measures: pd.DataFrame, plan: LadderPlan, items: dict[str, _Items]) -> list[str]:
    notes = []
    for column, known in [("rung", plan.rungs), ("measure", [e.measure for e in plan.endpoints.values()])]:
        unused = measures.loc[~measures[column].isin(known), column]
        if len(unused):
            names = listed(sorted(unused.unique()))
            notes.append(f"Not analysed: {counted(len(unused), 'row')} whose {column} is not in the plan ({names}).")
    for name, found in items.items():
        present = found.table.notna().to_numpy()
        if found.reason:
            continue
        if found.left_out:
            notes.append(f"{name}: no SD for {counted(found.left_out, 'pair')} of rung and item with only 1 sample.")
        if partial := int((present.any(axis=0) & ~present.all(axis=0)).sum()):
            notes.append(
                f"{name}: {partial:,} of {counted(present.shape[1], 'item')} missing from some rung. "
                "Each test uses the items that all its rungs have."
            )
    tables = [found.table.to_numpy() for found in items.values() if not found.reason]
    for row, rung in enumerate(plan.rungs[1:], start=1):
        if tables and all(np.array_equal(table[row], table[0], equal_nan=True) for table in tables):
            notes.append(f"{rung} equals {plan.rungs[0]} in every value. Check that it is a different model.")
    return notes
