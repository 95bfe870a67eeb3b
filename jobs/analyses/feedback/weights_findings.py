"""What a weighting audit found, in plain words and as a section of a dataset card."""

import re
from typing import Any

from ....cluster.messages import counted, listed
from ....stats.audit import CANDIDATES
from ...reports.words import interval, percent, signed
from .plans import SMALLEST_GROUP
from .weights_criteria import TITLES, as_interval, as_share, in_points

OUTCOMES = {True: "passed", False: "not passed", None: "not tested"}
CONDITIONS = {"position_in_session": "position in session", "local_hour_bucket": "hour band", "pay_model": "pay model"}

Row = dict[str, Any]


def findings(results: Row) -> list[str]:
    sentences = [_advice(results), _lean(results)]
    if results["lean_shown"]:
        sentences += [_candidate(results, row) for row in results["weightings"] if row["name"] in CANDIDATES]
    if results["source_fix"]:
        sentences.append(_source_fix(results["source_fix"], results["lean_shown"]))
    return sentences + _as_registered(results) + _by_condition(results["by_condition"])


def _advice(results: Row) -> str:
    if results["recommendation"] == "weight":
        name = results["recommended_weighting"]
        return f"Recommendation: weight, with {name}, which passes all six criteria. Keep recording conditions."
    if results["recommendation"] == "prevent":
        return (
            "Recommendation: prevent. Labels lean less under better conditions, and no weighting passes all six "
            "criteria. Improve the conditions (shorter sessions, breaks, hourly pay) and keep equal weights."
        )
    why = "The labels lean, but conditions are not shown to matter" if results["lean_shown"] else "No lean is shown"
    return f"Recommendation: record. {why}, so keep equal weights and go on recording conditions."


def _lean(results: Row) -> str:
    return (
        f"With equal weights, the lean toward the attractor is {in_points(results['weightings'][0]['lean'])}, over "
        f"{counted(results['n'], 'label')} from {counted(results['raters'], 'rater')} and a benchmark of "
        f"{counted(results['benchmark_people'], 'person', 'people')}."
    )


def _candidate(results: Row, row: Row) -> str:
    if as_interval(row["removed"]).above_zero:
        effect = f"removes {as_share(row['removed'])} of the lean"
    else:
        effect = f"is not shown to reduce the lean: it leaves {in_points(row['lean'])}"
    sentence = f"{row['name']} {effect}, with an effective sample of {percent(row['ess'], 0)}."
    own = [entry for entry in results["criteria"] if entry["weighting"] == row["name"]]
    for passed in (False, None):
        if titles := [TITLES[entry["criterion"]].lower() for entry in own if entry["passed"] is passed]:
            sentence += f" {OUTCOMES[passed].capitalize()}: {'; '.join(titles)}."
    return sentence


def _source_fix(arm: Row, lean_shown: bool) -> str:
    sentence = f"In the source-fix arm the lean is {in_points(arm['lean'])}"
    if not lean_shown:
        return f"{sentence}."
    if as_interval(arm["cut"]).above_zero:
        return f"{sentence}: nearer to zero than in the usual arm, by {in_points(arm['cut']).removeprefix('+')}."
    return f"{sentence}, which is not shown to be less."


def _by_condition(conditions: list[Row]) -> list[str]:
    sentences = []
    for row in conditions:
        parts = []
        for group in row["groups"]:
            lean = group["lean"]
            parts.append(f"{signed(lean['value'])} ({interval(lean['ci_low'], lean['ci_high'])}) for {group['group']}")
        leans = f"is {', '.join(parts)}" if parts else "is not given"
        sentence = f"By {CONDITIONS[row['condition']]}, the lean {leans}."
        if row["suppressed"]:
            sentence += (
                f" Withheld, so that no group of under {SMALLEST_GROUP} raters can be worked out: "
                f"{counted(row['suppressed'], 'group')}."
            )
        sentences.append(sentence)
    if any(row["groups"] for row in conditions):
        sentences.append(
            "These leans by condition are in points, with 95% intervals, and only describe the usual arm: no "
            "difference between them is tested, and their raters and items differ too."
        )
    return sentences


def _as_registered(results: Row) -> list[str]:
    """Every place where the paper's rules give another answer."""
    parts = []
    advice = results["as_registered"], results["weighting_as_registered"]
    if advice != (results["recommendation"], results["recommended_weighting"]):
        parts.append(f"the recommendation is {' with '.join(filter(None, advice))}")
    for name in CANDIDATES:
        rows = [
            row for row in results["criteria"] if row["weighting"] == name and row["passed"] != row["as_registered"]
        ]
        for outcome, verb in [(True, "passes"), (None, "leaves open")]:
            if titles := [f"'{TITLES[row['criterion']].lower()}'" for row in rows if row["as_registered"] is outcome]:
                parts.append(f"{name} {verb} {listed(titles)}")
    return [f"As registered, {'; '.join(parts)}. The intervals do not bear that out."] if parts else []


def dataset_card(results: dict[str, Any], weighting: str, preface: list[str]) -> str:
    """Markdown on the lean, the data kept and each group's weight under `weighting`."""
    lines = ["## Rater conditions and label weights", ""]
    lines += [f"- {_escaped(sentence)}" for sentence in [*preface, *results["findings"], *results["notes"]]]
    lines += ["", "| Weighting | Lean | Effective sample |", "|---|---|---|"]
    lines += [
        f"| `{row['name']}` | {in_points(row['lean'])} | {percent(row['ess'])} |" for row in results["weightings"]
    ]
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


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&!~$]|\b_|_\b)", r"\\\1", " ".join(text.split()))
