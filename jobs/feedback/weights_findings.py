"""What a weighting audit found, in plain words and as a section of a dataset card."""

import re
from typing import Any

from ..reports.words import counted, interval, percent, signed
from .weights_criteria import CANDIDATES, TITLES

OUTCOMES = {True: "passed", False: "failed", None: "not established"}
_ADVICE = {
    "weight": "Recommendation: weight, with {0}, which passes all six criteria. Keep recording conditions.",
    "prevent": "Recommendation: prevent. The labels lean and no weighting passes all six criteria, so improve the "
    "conditions (shorter sessions, breaks, hourly pay) and keep equal weights.",
    "record": "Recommendation: record. No lean was shown, so keep equal weights and go on recording conditions.",
}


def findings(results: dict[str, Any]) -> list[str]:
    sentences = [
        _ADVICE[results["recommendation"]].format(results["recommended_weighting"]),
        f"With equal weights, {counted(results['n'], 'label')} from {counted(results['raters'], 'rater')} lean "
        f"{_points(results['weightings'][0]['lean'])} toward the attractor, against a benchmark of "
        f"{counted(results['benchmark_people'], 'person', 'people')}.",
    ]
    for row in results["weightings"]:
        if row["name"] in CANDIDATES:
            own = [entry for entry in results["criteria"] if entry["weighting"] == row["name"]]
            titles = {
                word: [TITLES[c["criterion"]].lower() for c in own if c["passed"] is passed]
                for passed, word in OUTCOMES.items()
            }
            outcomes = " ".join(f"{word.capitalize()}: {'; '.join(names)}." for word, names in titles.items() if names)
            sentences.append(
                f"{row['name']} removes {percent(row['removed']['value'])} of the lean and keeps "
                f"{percent(row['ess'])} of the effective sample. {outcomes}"
            )
    if arm := results["source_fix"]:
        sentences.append(f"The source-fix arm leans {_points(arm['lean'])} with equal weights.")
    return sentences


def dataset_card(results: dict[str, Any], weighting: str, preface: list[str]) -> str:
    """Markdown on the lean, the data kept and each group's weight under `weighting`."""
    lines = ["## Rater conditions and label weights", ""]
    lines += [f"- {_escaped(sentence)}" for sentence in [*preface, *results["findings"], *results["notes"]]]
    lines += ["", "| Weighting | Lean | Effective sample |", "|---|---|---|"]
    lines += [f"| `{row['name']}` | {_points(row['lean'])} | {percent(row['ess'])} |" for row in results["weightings"]]
    if groups := [row for row in results["groups"] if row["weighting"] == weighting]:
        lines += [
            "",
            f"| Group | Raters | Weight under `{weighting}`, relative to the others | 95% interval |",
            "|---|---|---|---|",
        ]
        lines += [
            f"| {row['column']}: {_escaped(row['group'])} | {row['raters']:,} | {row['weight']['value']:.3f} "
            f"| {interval(row['weight']['ci_low'], row['weight']['ci_high'])} |"
            for row in groups
        ]
    return "\n".join(lines) + "\n"


def _points(lean: dict[str, Any]) -> str:
    return f"{signed(lean['value'])} points (95% interval {interval(lean['ci_low'], lean['ci_high'])})"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&!~$]|\b_|_\b)", r"\\\1", " ".join(text.split()))
