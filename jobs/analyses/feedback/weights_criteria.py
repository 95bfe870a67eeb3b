"""The six criteria that a weighting must pass, and the recommendation that follows.

The registered rules mostly compare point estimates. To pass here, a criterion must also be shown by an interval.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ....cluster.messages import counted, listed
from ....stats.audit import CANDIDATES, EXISTING, beats, reduces
from ....stats.lean import Interval
from ...reports.words import interval, percent, signed
from .plans import SMALLEST_GROUP, WeightsPlan

TITLES = {
    "lean_reduced": "Lean reduced",
    "beats_existing": "Beats existing practice",
    "data_kept": "Data kept",
    "no_group_harmed": "No group harmed",
    "prevention_tested": "Does better than prevention",
    "robust_to_gaming": "Robust to gaming",
}
_RIVALS = {"attention": "the attention filter", "dawid_skene": "Dawid–Skene", "source_fix": "the source-fix arm"}
_NO_LEAN = "No lean is shown, so there is none to reduce."
_TIE = 1e-9

Row = dict[str, Any]


class _Outcome(NamedTuple):
    """None means that the data for a test are lacking."""

    passed: bool | None
    as_registered: bool | None
    detail: str


def criteria(results: Row, name: str, plan: WeightsPlan) -> list[Row]:
    by_name = {row["name"]: row for row in results["weightings"]}
    own = by_name[name]
    kept = own["ess"] >= plan.min_ess
    outcomes = [
        _lean_reduced(results, own, plan),
        _beats(results, own, {rival: by_name.get(rival) for rival in EXISTING}),
        _Outcome(kept, kept, f"The effective sample is {percent(own['ess'])} of the labels."),
        _no_group_harmed(results, name, plan),
        _beats(results, own, {"source_fix": results["source_fix"]}),
        _gaming(results, own, plan),
    ]
    return [
        {"weighting": name, "criterion": criterion, **outcome._asdict()}
        for criterion, outcome in zip(TITLES, outcomes, strict=True)
    ]


def recommend(results: Row, *, as_registered: bool = False) -> tuple[str, str | None]:
    """`weight` with the best weighting that passes all six; else `prevent` if conditions matter; else `record`.

    As registered, a lean is enough for `prevent`.
    """
    key = "as_registered" if as_registered else "passed"
    passing = [
        row
        for row in results["weightings"]
        if row["name"] in CANDIDATES and all(c[key] for c in results["criteria"] if c["weighting"] == row["name"])
    ]
    if passing:
        return "weight", max(passing, key=lambda row: row["removed"]["value"])["name"]
    return "prevent" if results["lean_shown" if as_registered else "conditions_matter"] else "record", None


def as_interval(row: Row) -> Interval:
    return Interval(**{key: np.nan if value is None else value for key, value in row.items()})


def in_points(row: Row) -> str:
    return f"{signed(row['value'])} points (95% interval {interval(row['ci_low'], row['ci_high'])})"


def as_share(row: Row) -> str:
    return f"{percent(row['value'], 0)} (95% interval {percent(row['ci_low'], 0)} to {percent(row['ci_high'], 0)})"


def _lean(results: Row) -> Interval:
    return as_interval(results["weightings"][0]["lean"])


def _all(outcomes: Iterable[bool | None]) -> bool | None:
    found = set(outcomes)
    return False if False in found else None if None in found else True


def _lean_reduced(results: Row, own: Row, plan: WeightsPlan) -> _Outcome:
    share = as_interval(own["removed"])
    people = results["benchmark_people"]
    enough = people >= plan.min_benchmark_people
    registered = share.value >= plan.min_removed and share.above_zero and enough
    passed = reduces(_lean(results), share, plan.min_removed) and enough
    detail = f"The share of the lean removed is {as_share(own['removed'])}." if results["lean_shown"] else _NO_LEAN
    if not enough:
        detail += f" The benchmark has {counted(people, 'person', 'people')}, and needs {plan.min_benchmark_people}."
    return _Outcome(passed, registered, detail)


def _beats(results: Row, own: Row, rivals: dict[str, Row | None]) -> _Outcome:
    shown = []
    registered = []
    parts = []
    for name, rival in rivals.items():
        if rival is None or rival["lean"]["value"] is None:
            shown.append(None)
            registered.append(None)
            needed = f"at least {SMALLEST_GROUP} raters" if name == "source_fix" else "the attention_failed column"
            parts.append(f"A comparison with {_RIVALS[name]} needs {needed}.")
            continue
        shown.append(beats(_lean(results), as_interval(own["cuts"][name])))
        registered.append(abs(own["lean"]["value"]) < abs(rival["lean"]["value"]))
        if results["lean_shown"]:
            parts.append(f"Its advantage over {_RIVALS[name]} is {in_points(own['cuts'][name])}.")
    if False in shown and not results["lean_shown"]:
        parts.insert(0, _NO_LEAN)
    return _Outcome(_all(shown), _all(registered), " ".join(parts))


def _no_group_harmed(results: Row, name: str, plan: WeightsPlan) -> _Outcome:
    low = 1 - plan.group_tolerance
    high = 1 + plan.group_tolerance
    rows = {f"{row['column']} {row['group']}": row for row in results["groups"] if row["weighting"] == name}
    if not rows and not results["suppressed_groups"]:
        return _Outcome(None, None, "This needs a language, region or shift column with two groups.")
    weights = {group: as_interval(row["weight"]) for group, row in rows.items()}
    outside = [group for group, weight in weights.items() if not low <= weight.ci_low <= weight.ci_high <= high]
    higher = any(abs(row["lean_after"]) > abs(row["lean_before"]) + _TIE for row in rows.values())
    doubtful = [group for group, row in rows.items() if not as_interval(row["cut"]).ci_low >= -_TIE]
    parts = [f"Weight not shown to lie within {low:g} to {high:g}: {listed(outside)}."] if outside else []
    parts += [f"A higher lean is not ruled out: {listed(doubtful)}."] if doubtful else []
    if results["suppressed_groups"]:
        parts.append(
            f"Too small to judge, with under {SMALLEST_GROUP} raters in or outside it: "
            f"{counted(results['suppressed_groups'], 'group')}."
        )
    registered = _all([not outside, not higher, None if results["suppressed_groups"] else True])
    detail = " ".join(parts) or f"Each group's weight lies within {low:g} to {high:g}, and a higher lean is ruled out."
    return _Outcome(_all([registered, not doubtful]), registered, detail)


def _gaming(results: Row, own: Row, plan: WeightsPlan) -> _Outcome:
    if results["gaming"] is None:
        return _Outcome(None, None, f"This needs checkin_shifted, with at least {SMALLEST_GROUP} raters of each kind.")
    row = next((row for row in results["gaming"] if row["weighting"] == own["name"]), None)
    registered = True if row is None else _gaming_as_registered(row, plan)
    if not results["lean_shown"]:
        return _Outcome(False, registered, _NO_LEAN)
    if not as_interval(own["removed"]).above_zero:
        return _Outcome(False, registered, "No benefit is shown, so there is none to keep.")
    if row is None:
        return _Outcome(True, registered, "No rater is marked as having shifted their check-ins.")
    if not all(row["lean_shown"].values()):
        return _Outcome(False, registered, "This needs a lean to be shown both where check-ins shifted and elsewhere.")
    detail = (
        f"It removes {percent(row['shifted']['value'], 0)} of the lean where check-ins shifted, and "
        f"{percent(row['others']['value'], 0)} elsewhere. The first, less {1 - plan.max_gaming_drop:g} times the "
        f"second, is {as_share(row['spare'])}."
    )
    return _Outcome(bool(registered) and as_interval(row["spare"]).above_zero, registered, detail)


def _gaming_as_registered(row: Row, plan: WeightsPlan) -> bool | None:
    shifted = row["shifted"]["value"]
    others = row["others"]["value"]
    if shifted is None or others is None:
        return None
    return shifted >= others - plan.max_gaming_drop * abs(others)
