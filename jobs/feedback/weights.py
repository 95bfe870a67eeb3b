"""`rungway analyze weights`: does weighting labels by their conditions reduce a lean, and at whose cost?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...cluster.errors import InputError
from ...stats import weighting
from ...stats.lean import Sums, percentile_interval, ratio, removed, resampled_sums
from ...stats.pigeonhole import Crossing, drawn_in
from ..results import plain, to_csv
from .output import SIMULATED, finish
from .plans import SMALLEST_GROUP, WeightsPlan, load_plan
from .weights_criteria import CANDIDATES, criteria, recommend
from .weights_data import Labels, read_labels
from .weights_findings import dataset_card, findings

MAX_CELLS = 2000


@dataclass(frozen=True)
class _Audit:
    """Labels are summed in cells that share an arm and all their groups. `first` is one label of each cell."""

    labels: Labels
    weights: dict[str, np.ndarray]
    sums: Sums
    first: np.ndarray
    crossing: Crossing | None

    def raters(self, labels: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.labels.answers.person[labels])))

    def effect(self, name: str, labels: np.ndarray, against: np.ndarray | None = None) -> dict[str, Any]:
        """A weighting's lean over some labels, and how much it removes of their equal-weight lean or of others'."""
        against = labels if against is None else against
        lean = self.sums.lean(labels[self.first])[:, list(self.weights).index(name)]
        baseline = self.sums.lean(against[self.first])[:, 0]
        change = lean - baseline
        if self.crossing:
            weights = self.weights[name] * labels
            lean = drawn_in(lean, self.crossing.lean_factor(weights))
            baseline = drawn_in(baseline, self.crossing.lean_factor(against))
            change = drawn_in(change, self.crossing.lean_factor(weights, minus=against))
        gone = removed(baseline + change, baseline)
        return {"lean": vars(percentile_interval(lean)), "removed": vars(percentile_interval(gone))}

    def relative_weight(self, name: str, inside: np.ndarray, outside: np.ndarray) -> dict[str, Any]:
        means = (self.sums.mean_weight(labels[self.first]) for labels in (inside, outside))
        draws = ratio(*means)[:, list(self.weights).index(name)]
        factor = self.crossing.ratio_factor(self.weights[name], inside, outside) if self.crossing else 1.0
        return vars(percentile_interval(drawn_in(draws, factor)))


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
    weights, usual = _weights(data), ~data.source_fix
    if export and export not in weights:
        raise InputError(f"--export: there is no weighting '{export}'; use one of: {', '.join(weights)}")
    audit = _audit(data, weights, spec, Path(labels))
    if audit.raters(usual) < SMALLEST_GROUP:
        raise InputError(f"{labels}: an audit reports on groups, so it needs {SMALLEST_GROUP} raters in the usual arm")
    results = plain(
        {
            "n": usual.sum(),
            "raters": audit.raters(usual),
            "items": len(np.unique(data.answers.item[usual])),
            "benchmark_people": data.benchmark.person.max() + 1,
            "weightings": [
                {"name": name, **audit.effect(name, usual), "ess": weighting.effective_share(w[usual])}
                for name, w in weights.items()
            ],
            **_groups(audit),
            "source_fix": _source_fix(audit),
            "gaming": _gaming(audit),
            "rows": data.rows,
            "notes": data.notes,
        }
    )
    results["criteria"] = [row for name in CANDIDATES for row in criteria(results, name, spec)]
    results["recommendation"], results["recommended_weighting"] = recommend(results)
    results["findings"] = findings(results)
    shown = export or results["recommended_weighting"] or CANDIDATES[-1]
    files = {"dataset-card.md": dataset_card(results, shown, [SIMULATED] if spec.simulated else [])}
    if export:
        files["weights.csv"] = to_csv(pd.DataFrame({"label_id": data.ids[usual], "weight": weights[export][usual]}))
        if export not in ("equal", results["recommended_weighting"]):
            results["notes"].append(f"weights.csv holds {export}, which this audit does not recommend.")
    return finish("weights", results, spec, [labels, conditions, benchmark, plan], out, files)


def _weights(data: Labels) -> dict[str, np.ndarray]:
    """Every weighting, fitted on the usual arm. The source-fix arm keeps equal weights."""
    usual = ~data.source_fix
    rater, score = data.answers.person[usual], data.score[usual]
    fitted = {"equal": np.ones(len(rater))}
    if data.attention_failed is not None:
        fitted["attention"] = weighting.attention(data.attention_failed[usual])
    fitted["dawid_skene"] = weighting.dawid_skene(rater, data.answers.item[usual], data.answers.chose[usual])
    for curve in (weighting.gentle, weighting.sharp):
        fitted[f"{curve.__name__}_raw"] = curve(score)
        fitted[f"{curve.__name__}_within"] = curve(weighting.within_person(score, rater))
    weights = np.ones((len(fitted), len(usual)))
    weights[:, usual] = list(fitted.values())
    return dict(zip(fitted, weights, strict=True))


def _audit(data: Labels, weights: dict[str, np.ndarray], plan: WeightsPlan, path: Path) -> _Audit:
    key = data.source_fix + 2 * (False if data.shifted is None else data.shifted)
    for codes, names in data.groups.values():
        key = key * (len(names) + 1) + codes + 1
    _, first, cell = np.unique(key, return_index=True, return_inverse=True)
    if len(first) > MAX_CELLS:
        raise InputError(f"{path}: over {MAX_CELLS:,} combinations of language, region and shift; merge some groups")
    stacked = np.array(list(weights.values()))
    sums = resampled_sums(data.answers, stacked, cell, data.benchmark, resamples=plan.resamples, rng=plan.seed)
    return _Audit(data, weights, sums, first, Crossing(data.answers, data.benchmark) if plan.correct_width else None)


def _groups(audit: _Audit) -> dict[str, Any]:
    usual, rows, suppressed = ~audit.labels.source_fix, [], 0
    for column, (codes, names) in audit.labels.groups.items():
        for code, group in enumerate(names):
            inside, outside = usual & (codes == code), usual & (codes != code)
            raters, others = audit.raters(inside), audit.raters(outside)
            # A large group's weight relative to a few others would give away theirs.
            if min(raters, others) < SMALLEST_GROUP:
                suppressed += min(raters, others) > 0
                continue
            leans = audit.sums.lean(inside[audit.first])[0]
            rows += [
                {"column": column, "group": group, "raters": raters, "weighting": name}
                | {"weight": audit.relative_weight(name, inside, outside), "lean_before": leans[0], "lean_after": lean}
                for name, lean in zip(audit.weights, leans, strict=True)
            ]
    return {"groups": rows, "suppressed_groups": suppressed}


def _source_fix(audit: _Audit) -> dict[str, Any] | None:
    arm = audit.labels.source_fix
    if audit.raters(arm) < SMALLEST_GROUP:
        return None
    return {"n": arm.sum(), "raters": audit.raters(arm), **audit.effect("equal", arm, against=~arm)}


def _gaming(audit: _Audit) -> list[dict[str, Any]] | None:
    """The lean removed among raters whose check-ins shifted, and among the rest. Empty if nobody's did."""
    shifted, usual = audit.labels.shifted, ~audit.labels.source_fix
    if shifted is None:
        return None
    sides = {"shifted": usual & shifted, "others": usual & ~shifted}
    if min(map(audit.raters, sides.values())) < SMALLEST_GROUP:
        return None if sides["shifted"].any() else []
    return [
        {"weighting": name, **{side: audit.effect(name, labels)["removed"] for side, labels in sides.items()}}
        for name in CANDIDATES
    ]
