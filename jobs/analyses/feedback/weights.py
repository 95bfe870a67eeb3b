"""`rungway analyze weights`: does weighting labels by their conditions reduce a lean, and at whose cost?"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....cluster.errors import InputError
from ....stats import weighting
from ....stats.audit import CANDIDATES, EXISTING, Audit, Part, conditions_matter
from ....stats.lean import UNDEFINED
from ...reports.result import plain, to_csv
from .plans import SMALLEST_GROUP, WeightsPlan, load_plan
from .result import SIMULATED, finish
from .weights_conditions import lean_by_condition, shown_groups
from .weights_criteria import criteria, recommend
from .weights_data import Labels, read_labels
from .weights_findings import dataset_card, findings

MAX_CELLS = 2000


def analyze_weights(
    labels: str | Path,
    plan: str | Path | None = None,
    *,
    benchmark: str | Path,
    conditions: str | Path | None = None,
    export: str | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Audit every weighting. `out` also gets dataset-card.md, and weights.csv for the weighting named by `export`."""
    spec = load_plan(plan, WeightsPlan)
    if export and out is None:
        raise InputError("--export writes weights.csv, so it needs --out")
    data = read_labels(Path(labels), Path(conditions) if conditions else None, Path(benchmark), spec)
    weights = fit_weights(data)
    usual = ~data.source_fix
    if export and export not in weights:
        raise InputError(f"--export: there is no weighting '{export}'; use one of: {', '.join(weights)}")
    if _raters(data, usual) < SMALLEST_GROUP:
        raise InputError(f"{labels}: an audit reports on groups, so it needs {SMALLEST_GROUP} raters in the usual arm")
    if len(np.unique(_cells(data))) > MAX_CELLS:
        raise InputError(f"{labels}: over {MAX_CELLS:,} combinations of language, region and shift; merge some groups")
    results = weights_results(data, weights, spec)
    shown = export or results["recommended_weighting"] or CANDIDATES[-1]
    files = {"dataset-card.md": dataset_card(results, shown, [SIMULATED] if spec.simulated else [])}
    if export:
        files["weights.csv"] = to_csv(pd.DataFrame({"label_id": data.ids[usual], "weight": weights[export][usual]}))
        if export not in ("equal", results["recommended_weighting"]):
            results["notes"].append(f"weights.csv holds {export}, which this audit does not recommend.")
    return finish("weights", results, spec, [labels, conditions, benchmark, plan], out, files)


def fit_weights(data: Labels) -> dict[str, np.ndarray]:
    """Every weighting, fitted on the usual arm. The source-fix arm keeps equal weights."""
    usual = ~data.source_fix
    answers = data.answers
    failed = None if data.attention_failed is None else data.attention_failed[usual]
    fitted = weighting.all_weightings(
        answers.person[usual], answers.item[usual], answers.chose[usual], data.score[usual], failed
    )
    weights = np.ones((len(fitted), len(usual)))
    weights[:, usual] = list(fitted.values())
    return dict(zip(fitted, weights, strict=True))


def weights_results(data: Labels, weights: dict[str, np.ndarray], plan: WeightsPlan) -> dict[str, Any]:
    """Every estimate, criterion and finding."""
    bootstrap = {"resamples": plan.resamples, "rng": plan.seed, "correct_width": plan.correct_width}
    shown = shown_groups(data)
    subsets = [group.labels for group in shown]
    audit = Audit.of(data.answers, data.benchmark, weights, _cells(data), subsets=subsets, **bootstrap)
    usual = ~data.source_fix
    baseline = Part("equal", usual)
    arm = data.source_fix if _raters(data, data.source_fix) >= SMALLEST_GROUP else None
    results = plain(
        {
            "n": usual.sum(),
            "raters": _raters(data, usual),
            "items": len(np.unique(data.answers.item[usual])),
            "benchmark_people": data.benchmark.person.max() + 1,
            "lean_shown": audit.lean(baseline).excludes_zero,
            "conditions_matter": conditions_matter(audit, usual, arm),
            "weightings": [_weighting(audit, Part(name, usual), arm) for name in weights],
            **_groups(audit, data),
            "by_condition": lean_by_condition(data, shown, audit.subset_leans()),
            "source_fix": None if arm is None else _source_fix(audit, data),
            "gaming": _gaming(audit, data, plan),
            "rows": data.rows,
            "notes": data.notes,
        }
    )
    results["criteria"] = [row for name in CANDIDATES for row in criteria(results, name, plan)]
    results["recommendation"], results["recommended_weighting"] = recommend(results)
    results["as_registered"], results["weighting_as_registered"] = recommend(results, as_registered=True)
    _withhold_shares(results)
    return results | {"findings": findings(results)}


def _cells(data: Labels) -> np.ndarray:
    """A number shared by the labels that have the same arm, kind of check-ins and groups."""
    key = data.source_fix + 2 * (False if data.shifted is None else data.shifted)
    for codes, names in data.groups.values():
        key = key * (len(names) + 1) + codes + 1
    return key


def _raters(data: Labels, labels: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(data.answers.person[labels])))


def _weighting(audit: Audit, part: Part, arm: np.ndarray | None) -> dict[str, Any]:
    """A candidate's `cuts` are the points by which it leans less than each rival."""
    row = {
        "name": part.weighting,
        "lean": vars(audit.lean(part)),
        "removed": vars(audit.removed(part, part.unweighted)),
        "ess": weighting.effective_share(audit.weights[part.weighting][part.labels]),
    }
    if part.weighting not in CANDIDATES:
        return row | {"cuts": {}}
    rivals = {name: Part(name, part.labels) for name in ("equal", *EXISTING) if name in audit.weights}
    if arm is not None:
        rivals["source_fix"] = Part("equal", arm)
    return row | {"cuts": {name: vars(audit.cut(part, rival)) for name, rival in rivals.items()}}


def _groups(audit: Audit, data: Labels) -> dict[str, Any]:
    usual = ~data.source_fix
    rows = []
    suppressed = 0
    for column, (codes, names) in data.groups.items():
        for code, group in enumerate(names):
            inside = usual & (codes == code)
            outside = usual & (codes != code)
            raters = _raters(data, inside)
            others = _raters(data, outside)
            # A large group's weight relative to a few others would give away theirs.
            if min(raters, others) < SMALLEST_GROUP:
                suppressed += min(raters, others) > 0
                continue
            leans = audit.sums.lean(inside[audit.first])[0]
            for name, lean in zip(audit.weights, leans, strict=True):
                part = Part(name, inside)
                row = {"column": column, "group": group, "raters": raters, "weighting": name}
                row |= {
                    "weight": vars(audit.relative_weight(part, outside)),
                    "lean_before": leans[0],
                    "lean_after": lean,
                }
                rows.append(row | {"cut": vars(audit.cut(part, part.unweighted)) if name in CANDIDATES else None})
    return {"groups": rows, "suppressed_groups": suppressed}


def _source_fix(audit: Audit, data: Labels) -> dict[str, Any]:
    arm = Part("equal", data.source_fix)
    usual = Part("equal", ~data.source_fix)
    return {
        "n": arm.labels.sum(),
        "raters": _raters(data, arm.labels),
        "lean": vars(audit.lean(arm)),
        "removed": vars(audit.removed(arm, usual)),
        "cut": vars(audit.cut(arm, usual)),
    }


def _gaming(audit: Audit, data: Labels, plan: WeightsPlan) -> list[dict[str, Any]] | None:
    """The lean removed among raters whose check-ins shifted, and among the rest. Empty if nobody's did."""
    if data.shifted is None:
        return None
    sides = {"shifted": ~data.source_fix & data.shifted, "others": ~data.source_fix & ~data.shifted}
    if min(_raters(data, labels) for labels in sides.values()) < SMALLEST_GROUP:
        return None if sides["shifted"].any() else []
    shown = {side: audit.lean(Part("equal", labels)).excludes_zero for side, labels in sides.items()}
    rows = []
    for name in CANDIDATES:
        parts = {side: Part(name, labels) for side, labels in sides.items()}
        shares = {side: vars(audit.removed(part, part.unweighted)) for side, part in parts.items()}
        spare = audit.spare_benefit(parts["shifted"], parts["others"], 1 - plan.max_gaming_drop)
        rows.append({"weighting": name, **shares, "lean_shown": shown, "spare": vars(spare)})
    return rows


def _withhold_shares(results: dict[str, Any]) -> None:
    """A share of a lean that is not shown is a ratio of two noises. Only the registered rules may use it."""
    blank = plain(vars(UNDEFINED))
    for row in [] if results["lean_shown"] else filter(None, [*results["weightings"], results["source_fix"]]):
        row["removed"] = dict(blank)
    for row in results["gaming"] or []:
        row.update({side: dict(blank) for side, shown in row["lean_shown"].items() if not shown})
