"""The ladder analysis of a long table of measures.

    results = analyze_measures(measures, plan)     # measures: rung, item, sample, measure, value

Besides `contrasts`, `trends`, `dissociation`, `flips` and `gates`, the results hold each endpoint's `levels`, the
`findings` in words, and `notes` on all that was left out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import yaml

from ....cluster.errors import InputError
from ....cluster.messages import counted, listed
from ....stats import ladder
from ....stats.ranks import spearman
from ...reports.result import plain, to_csv
from .directions import Directions, read_directions
from .findings import findings
from .items import Items, item_values
from .plan import LadderPlan

KEY = ["rung", "item", "sample", "measure"]


def analyze_measures(
    measures: pd.DataFrame, plan: LadderPlan, *, confirmatory: bool = True, directions: Sequence[Directions] = ()
) -> dict[str, Any]:
    """Strict-JSON results. Unless `confirmatory`, every contrast is exploratory and no trend or pair is tested.

    The contrasts of a measure that is in one of `directions` get a `reading`.
    """
    measures = measures.astype(dict.fromkeys(KEY, str))
    _check(measures)
    used = measures["rung"].isin(plan.rungs)
    by_measure = {str(name): rows for name, rows in measures.loc[used].groupby("measure")}
    items = {name: item_values(by_measure, endpoint, plan.rungs) for name, endpoint in plan.endpoints.items()}
    design = _design(plan, confirmatory)
    values = _aligned(items, design.pairs)
    result = ladder.analyze(
        design,
        values,
        {name: ~np.isnan(array) for name, array in values.items()},
        flips=plan.resamples,
        rng=plan.seed,
    )
    readings = read_directions(directions, plan, design.contrast_families(), items, result.contrasts)
    contrasts = [
        {"endpoint": name, "rung": rung, **vars(row)}
        | {
            "reason": items[name].reason or row.reason,
            "degraded": rung in plan.degraded,
            "p_at_floor": row.p <= 1 / (plan.resamples + 1),
            "equivalent": _passes(row.p_margin, plan.alpha),
            "as_registered": {"equivalent": _passes(row.p_equivalence, plan.alpha)},
        }
        | vars(readings[name, rung])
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
            "dissociation": [_pair_row(*key, row, values, plan.rungs) for key, row in result.dissociation.items()],
            "flips": [],
            "gates": [],
            "levels": [row for name, found in items.items() for row in _levels(name, found.table)],
            "plan": plan.model_dump(),
            "notes": _notes(measures, plan, items),
        }
    )
    return results | {"findings": findings(results)}


def input_files(measures: pd.DataFrame, plan: Mapping[str, Any]) -> dict[str, str]:
    """What `rungway analyze ladder` would need to repeat an analysis."""
    return {"measures.csv": to_csv(measures), "plan.yaml": yaml.safe_dump(plan, sort_keys=False, allow_unicode=True)}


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


def _passes(p: np.ndarray, alpha: float) -> bool | None:
    return None if np.isnan(p) else bool(p < alpha)


def _aligned(items: dict[str, Items], pairs: Sequence[tuple[str, str]]) -> dict[str, np.ndarray]:
    """Each endpoint's values as (rung, item), where the members of pairs share one axis of items."""
    paired = {name for pair in pairs for name in pair}
    shared = sorted({item for name in paired for item in items[name].table.columns})
    tables = {name: x.table.reindex(columns=shared) if name in paired else x.table for name, x in items.items()}
    return {name: table.to_numpy(float) for name, table in tables.items()}


def _pair_row(
    pair: tuple[str, str], rung: str, row: ladder.Dissociation, values: dict[str, np.ndarray], rungs: list[str]
) -> dict[str, Any]:
    deltas = np.stack([values[name][rungs.index(rung)] - values[name][0] for name in pair])
    deltas = deltas[:, ~np.isnan(deltas).any(axis=0)]
    return {
        "pair": pair,
        "rung": rung,
        **vars(row),
        "spearman": spearman(*deltas),
        "n": deltas.shape[1],
        "reason": "one of its endpoints could not be tested at this rung" if row.verdict is None else None,
    }


def _levels(name: str, table: pd.DataFrame) -> list[dict[str, Any]]:
    """The endpoint's mean at each rung that has it, over the items that all those rungs share."""
    values = table.to_numpy()
    measured = np.flatnonzero(~np.isnan(values).all(axis=1))
    shared = values[measured][:, ~np.isnan(values[measured]).any(axis=0)]
    rows = zip(table.index.take(measured), shared, strict=True)
    return [{"endpoint": name, "rung": rung, "n": row.size, "mean": row.mean()} for rung, row in rows if row.size]


def _notes(measures: pd.DataFrame, plan: LadderPlan, items: dict[str, Items]) -> list[str]:
    notes = []
    for column, known in [("rung", plan.rungs), ("measure", [e.measure for e in plan.endpoints.values()])]:
        unused = measures.loc[~measures[column].isin(known), column]
        if len(unused):
            names = listed(sorted(unused.unique()))
            notes.append(f"Not analysed: {counted(len(unused), 'row')} whose {column} is not in the plan ({names}).")
    gaps: dict[str, list[str]] = defaultdict(list)  # many endpoints tend to lack the same items
    for name, found in items.items():
        present = ~np.isnan(found.table.to_numpy())
        if found.reason:
            continue
        if found.left_out:
            gaps[f"no SD for {counted(found.left_out, 'pair')} of rung and item with only 1 sample."].append(name)
        if partial := int((present.any(axis=0) & ~present.all(axis=0)).sum()):
            missing = f"{partial:,} of {counted(present.shape[1], 'item')} missing from some rung."
            gaps[f"{missing} Each test uses the items that all its rungs have."].append(name)
    notes += [f"{listed(names)}: {gap}" for gap, names in gaps.items()]
    tables = [found.table.to_numpy() for found in items.values() if not found.reason]
    for row, rung in enumerate(plan.rungs[1:], start=1):
        if tables and all(np.array_equal(table[row], table[0], equal_nan=True) for table in tables):
            notes.append(f"{rung} equals {plan.rungs[0]} in every value. Check that it is a different model.")
    return notes
