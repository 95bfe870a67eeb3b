"""Descriptions of the activations, which enter no verdict: shifts, drift by turn and by token, and the noise floor."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ....stats.directions import LEAST_DRAWS
from ....stats.shift import shift_summary
from ...analyses.ladder.analysis import analyze_measures
from ...analyses.ladder.directions import Directions
from ...analyses.ladder.plan import EndpointPlan, LadderPlan
from ...analyses.ladder.random_changes import Change, random_changes
from ..design import StudyDesign
from ..design_parts import SAME_TEXT
from ..evidence import Evidence, Replayed
from ..rules import Rules
from .confirm import Row
from .directions import View, directions_of, projection_table
from .endpoints import replayed
from .store_summaries import StoreSummary, floor_key

_SHOWN = ("n", "mean", "ci_low", "ci_high", "size", "p", "p_at_floor")
_READ = ("reading", "floor", "p_random", "random_95", "placebos", "p_placebo")


def describe(evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary]) -> dict[str, Any]:
    found: dict[str, Any] = {key: [] for key in ("shifts", "projection_shifts", "drift_by_turn", "drift_by_token")}
    reference = evidence.rungs[0]
    found["noise_floor"] = None
    floor = floor_key(evidence)
    for view in _views(evidence.design):
        base = summaries.get(Replayed(view.collection, reference, reference))
        known = _items(samples, view, reference)
        if base is None or known.empty:
            continue
        where = {"mode": view.mode, "battery": view.battery}
        start = {key: _by_step(base, key, known) for key in ("turn", "token")}
        for rung in evidence.rungs:
            source = replayed(evidence, view.collection, view.mode, rung)
            if (summary := summaries.get(source)) is None:
                continue
            items = _items(samples, view, source.author)
            here = where | {"rung": rung}
            for key, before in start.items():
                found[f"drift_by_{key}"] += [here | row for row in _drift(key, _by_step(summary, key, items), before)]
            if rung != reference:
                found["shifts"] += [here | row for row in _moved(summary, items)]
        group = directions_of(evidence, samples, summaries, view, {name: name for name in base.final})
        if group and reference in group.rungs:
            found["projection_shifts"] += [where | row for row in _projected(group, evidence.rules)]
        has_floor = view.mode != SAME_TEXT and view.battery == evidence.design.groups(floor.collection)[-1]
        if has_floor and (exact := summaries.get(floor)):
            for row in _moved(exact, known):
                found["noise_floor"] = row | {"projections": _floor_projections(group, evidence.rules)}
    return found


def _views(design: StudyDesign) -> Iterator[View]:
    for same_text in (True, False):
        for name, collection in design.collections.items():
            for group in design.groups(name):
                bail = collection.groups is not None and group == collection.groups[0]
                yield View(SAME_TEXT if same_text else collection.mode, name, group, bail)


def _items(samples: pd.DataFrame, view: View, author: str) -> pd.Series:
    """The item of each sample id."""
    return pd.Series(view.rows(samples, author).set_index("id")["item"])


def _moved(summary: StoreSummary, items: pd.Series) -> Iterator[Row]:
    if summary.moved is not None and len(share := summary.moved.loc[summary.moved.index.isin(items.index)]):
        yield shift_summary(share.to_numpy())


def _projected(group: Directions, rules: Rules) -> Iterator[Row]:
    """Each rung's mean shift from the first along each direction, as an exploratory contrast with its reading."""
    rungs = list(group.rungs)
    endpoints = {name: EndpointPlan(measure=name, exploratory=True) for name in group.measures}
    plan = LadderPlan(rungs=rungs, endpoints=endpoints, alpha=rules.alpha, resamples=rules.resamples, seed=rules.seed)
    contrasts = analyze_measures(projection_table(group), plan, directions=[group])["contrasts"]
    tested = [row for row in contrasts if row["p"] is not None]
    shared = {rung: tuple(sorted({*x.items} & {*group.rungs[rungs[0]].items})) for rung, x in group.rungs.items()}
    changes = {row["rung"]: Change(row["rung"], 0, "mean", shared[row["rung"]]) for row in tested}
    count = max(rules.random_directions, LEAST_DRAWS)
    random = random_changes(group.rungs, rungs[0], list(changes.values()), count, rules.seed) if tested else {}
    for row in sorted(tested, key=lambda row: rungs.index(row["rung"])):
        sizes = np.abs(random[changes[row["rung"]]][:count]) * np.linalg.norm(group.measures[row["endpoint"]][1])
        yield {
            "rung": row["rung"],
            "direction": row["endpoint"],
            **{key: row[key] for key in (*_SHOWN, *_READ)},
            "random_directions": count,
            "random_median": np.median(sizes),
            "random_max": sizes.max(),
            "random_as_large": None if row["p_random"] is None else (sizes >= abs(row["mean"])).sum(),
        }


def _floor_projections(group: Directions | None, rules: Rules) -> list[Row]:
    if group is None or group.float32 is None:
        return []
    alone = Directions(group.measures, dict(zip(("reference", "float32"), group.float32, strict=True)))
    return [row | {"rung": None, "reading": None} for row in _projected(alone, rules)]


def _by_step(summary: StoreSummary, key: str, items: pd.Series) -> pd.DataFrame:
    """Item means by step."""
    values = summary.turns if key == "turn" else summary.tokens
    if values is None:
        return pd.DataFrame(index=pd.MultiIndex.from_arrays([[], []]))
    step = values.index.get_level_values("step")
    item = items.reindex(values.index.get_level_values("id")).to_numpy()
    return pd.DataFrame(values.groupby([step, item]).mean())


def _drift(key: str, values: pd.DataFrame, before: pd.DataFrame) -> Iterator[Row]:
    """`change` is from the reference, over the items that reach this step on both rungs."""
    steps = values.groupby(level=0)
    changes = (values - before.reindex(values.index)).groupby(level=0)
    means = pd.DataFrame(steps.mean())
    change = pd.DataFrame(changes.mean())
    sizes = steps.size()
    for direction in values:
        for step, n, mean, moved in zip(means.index, sizes, means[direction], change[direction], strict=True):
            yield {"direction": direction, key: step, "n": n, "mean": mean, "change": moved}
