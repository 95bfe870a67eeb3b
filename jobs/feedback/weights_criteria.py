"""The six criteria that a weighting must pass, and the recommendation that follows. None means not established."""

from collections.abc import Iterable
from typing import Any

from ..reports.words import counted, listed, number, percent
from .plans import SMALLEST_GROUP, WeightsPlan

CANDIDATES = ("gentle_within", "sharp_within")
"""Only these compare each rater with nobody but themselves."""
TITLES = {
    "lean_reduced": "Lean reduced",
    "beats_existing": "Beats existing practice",
    "data_kept": "Data kept",
    "no_group_harmed": "No group harmed",
    "prevention_tested": "Does better than prevention",
    "robust_to_gaming": "Robust to gaming",
}

Row = dict[str, Any]
Outcome = tuple[bool | None, str]


def criteria(results: Row, name: str, plan: WeightsPlan) -> list[Row]:
    by_name = {row["name"]: row for row in results["weightings"]}
    own = by_name[name]
    outcomes = [
        _lean_reduced(own, results["benchmark_people"], plan),
        _beats_existing(own, by_name),
        (own["ess"] >= plan.min_ess, f"The effective sample is {percent(own['ess'])} of the labels."),
        _no_group_harmed(results, name, plan),
        _prevention(own, results["source_fix"]),
        _gaming(results["gaming"], name, plan),
    ]
    return [
        {"weighting": name, "criterion": criterion, "passed": passed, "detail": detail}
        for criterion, (passed, detail) in zip(TITLES, outcomes, strict=True)
    ]


def recommend(results: Row) -> tuple[str, str | None]:
    """`weight` with the best weighting that passes all six; else `prevent` if a lean is shown; else `record`."""
    passing = [
        row
        for row in results["weightings"]
        if row["name"] in CANDIDATES and all(c["passed"] for c in results["criteria"] if c["weighting"] == row["name"])
    ]
    if passing:
        return "weight", max(passing, key=lambda row: row["removed"]["value"])["name"]
    lean = results["weightings"][0]["lean"]
    shown = lean["ci_low"] is not None and (lean["ci_low"] > 0 or lean["ci_high"] < 0)
    return "prevent" if shown else "record", None


def _all(outcomes: Iterable[bool | None]) -> bool | None:
    found = set(outcomes)
    return False if False in found else None if None in found else True


def _lean_reduced(own: Row, people: int, plan: WeightsPlan) -> Outcome:
    removed = own["removed"]
    if removed["ci_low"] is None or removed["value"] is None:
        return False, "There is no lean to reduce."
    detail = (
        f"It removes {percent(removed['value'])} of the lean "
        f"(95% interval {percent(removed['ci_low'])} to {percent(removed['ci_high'])})."
    )
    enough = people >= plan.min_benchmark_people
    if not enough:
        detail += f" The benchmark has {counted(people, 'person', 'people')}, and needs {plan.min_benchmark_people}."
    return removed["value"] >= plan.min_removed and removed["ci_low"] > 0 and enough, detail


def _beats_existing(own: Row, by_name: dict[str, Row]) -> Outcome:
    outcomes, parts = [], [f"It leaves a lean of {number(own['lean']['value'])} points"]
    for name, title in [("attention", "the attention filter"), ("dawid_skene", "Dawid–Skene")]:
        lean = by_name[name]["lean"]["value"] if name in by_name else None
        outcomes.append(None if lean is None else abs(own["lean"]["value"]) < abs(lean))
        parts.append(f"{title} needs the attention_failed column" if lean is None else f"{title} leaves {number(lean)}")
    return _all(outcomes), "; ".join(parts) + "."


def _no_group_harmed(results: Row, name: str, plan: WeightsPlan) -> Outcome:
    low, high = 1 - plan.group_tolerance, 1 + plan.group_tolerance
    rows = [row for row in results["groups"] if row["weighting"] == name]
    if not rows and not results["suppressed_groups"]:
        return None, "This needs a language, region or shift column with two groups."
    spans = [(f"{row['column']} {row['group']}", row["weight"]["ci_low"], row["weight"]["ci_high"]) for row in rows]
    outside = [group for group, start, end in spans if start is None or start < low or end > high]
    worse = [
        f"{row['column']} {row['group']}" for row in rows if abs(row["lean_after"]) > abs(row["lean_before"]) + 1e-9
    ]
    parts = [f"Weight not shown to lie within {low:g} to {high:g}: {listed(outside)}."] if outside else []
    parts += [f"Lean higher than before: {listed(worse)}."] if worse else []
    if results["suppressed_groups"]:
        parts.append(
            f"Too small to judge, with under {SMALLEST_GROUP} raters in or outside it: "
            f"{counted(results['suppressed_groups'], 'group')}."
        )
    passed = _all([not outside, not worse, None if results["suppressed_groups"] else True])
    return passed, " ".join(parts) or f"Every group's weight lies within {low:g} to {high:g}, and no lean rose."


def _prevention(own: Row, arm: Row | None) -> Outcome:
    if arm is None:
        return None, f"This needs a source-fix arm of at least {SMALLEST_GROUP} raters."
    detail = f"The source-fix arm leans {number(arm['lean']['value'])} points, against {number(own['lean']['value'])}."
    return abs(own["lean"]["value"]) < abs(arm["lean"]["value"]), detail


def _gaming(gaming: list[Row] | None, name: str, plan: WeightsPlan) -> Outcome:
    if gaming is None:
        return None, f"This needs checkin_shifted, with at least {SMALLEST_GROUP} raters of each kind."
    if not gaming:
        return True, "No rater's check-ins shifted."
    row = next(row for row in gaming if row["weighting"] == name)
    shifted, others = row["shifted"]["value"], row["others"]["value"]
    detail = f"It removes {percent(shifted)} of the lean where check-ins shifted, and {percent(others)} elsewhere."
    if shifted is None or others is None:
        return None, detail
    return shifted >= others - plan.max_gaming_drop * abs(others), detail
