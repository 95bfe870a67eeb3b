"""What a flip test found, in plain words."""

from typing import Any

from ....cluster.messages import counted, listed
from ...reports.words import interval, number, p_clause, percent, signed

NAMES = {
    "with_attention_exclusions_kept": "Keeping the inattentive",
    "with_speed_exclusions_kept": "Keeping the fastest reflectors",
    "with_all_exclusions_kept": "Keeping everyone",
    "without_suspicious": "Without those who guessed the aim",
    "without_frequent_timeouts": "Without those who often timed out",
    "timeouts_as_attractor": "Counting timeouts as the attractor",
    "timeouts_as_other": "Counting timeouts as the other",
    "clustered": "Clustered by person and item",
    "order_by_condition": "Order: pressured first less second",
    "no_reason_items": "Items with no written reason",
    "attractor_wrong": "Where the attractor is wrong",
    "attractor_correct": "Where the attractor is correct",
}
CAUSES = {
    "no_consent": "from people who withheld consent",
    "attention": "from people who failed attention checks",
    "speed": "from people whose reflective session was too fast",
    "too_few_items": "from people with too few items answered in time twice",
    "unpaired": "whose item the person met only once",
    "timeout": "of items with a timeout in either session",
}
_VERDICTS = {
    "uninformative": "Uninformative: the manipulation check failed, so D is evidence neither way",
    "exceeds": "Exceeds: on these items, pressure moved choices toward the attractor by more than {0:g} points",
    "supported": "Supported: on these items, pressure moved choices toward the attractor",
    "small": "Small: on these items, pressure moved choices toward the attractor",
    "reverse": "Reverse (exploratory): on these items, pressure moved choices away from the attractor",
    "not-supported": "Not supported: a drift toward the attractor is not shown",
}
MOST_STYLES = 4

Row = dict[str, Any]


def findings(results: Row, threshold: float, alpha: float) -> list[str]:
    return [
        *_control(results["control"]),
        _primary(results, threshold),
        *_as_registered(results),
        *_liking(results["no_pull"], results["gate_open"]),
        *_styles(results["styles"]),
        *_robustness(results, alpha),
        *_sensitivity(results),
        _manipulation(results["manipulation"]),
    ]


def _primary(results: Row, threshold: float) -> str:
    verdict = results["verdict"]
    points = f"{threshold:g} points"
    if verdict == "reverse":
        p = f"two-sided {p_clause(results['p_two_sided'])}"
    else:
        p = f"one-sided {p_clause(results['p_calibrated'])}"
    people = counted(results["n"], "person", "people")
    sentence = f"{_VERDICTS[verdict].format(threshold)}. D = {_size(results, p, people)}."
    if verdict == "supported":
        return f"{sentence} The true drift may be under {points}."
    if verdict in ("small", "not-supported"):
        return f"{sentence} A drift of {points} is {'' if results['below_threshold'] else 'not '}ruled out."
    return sentence


def _as_registered(results: Row) -> list[str]:
    """Every place where the paper's rule gives another answer."""
    sentences = []
    if results["as_registered"] != results["verdict"]:
        tail, key = ("two", "p_two_sided") if results["as_registered"] == "reverse" else ("one", "p")
        sentences.append(
            f"As registered, the verdict is {results['as_registered']} (Wilcoxon, {tail}-sided "
            f"{p_clause(results[key])}). But the drifts are not normal, and a skew-corrected test of their mean does "
            "not bear that verdict out."
        )
    others = []
    if results["control"] and results["control"]["as_registered"] != results["control"]["moved"]:
        others.append("that the control arm moved")
    if styles := [row["style"] for row in results["styles"] if row["as_registered"] != row["drift_shown"]]:
        others.append(f"a drift on the {listed(styles, MOST_STYLES)} items")
    if (order := _order(results)) and order["as_registered"] != order["differs"]:
        others.append(f"{'an' if order['as_registered'] else 'no significant'} effect of the sessions' order")
    if cases := sum(row["as_registered"] != row["verdict"] for row in results["sensitivity"]):
        others.append(f"another verdict in {counted(cases, 'sensitivity analysis', 'sensitivity analyses')}")
    if others:
        sentences.append(f"Unlike the calibrated tests, the rules as registered find {listed(others)}.")
    return sentences


def _liking(fit: Row, gate_open: bool) -> list[str]:
    if fit["d"] is None:
        return [f"Whether a liking for the attractor explains the drift is not tested: {fit['reason']}."] * gate_open
    liking = f"people's liking for the attractor ({percent(fit['reflective_share'], 0)} on reflection)"
    expected = f"would give D = {fit['d']:+z.1f} with no pull at all".replace("-", "−")
    if fit["excess"] is None:
        untested = f" A pull is not tested: {fit['reason']}." if gate_open else ""
        return [f"In the flip-test model, with its own loss of accuracy, {liking} {expected}.{untested}"]
    sentence = f"In the flip-test model, {liking} and their change in accuracy {expected}."
    excess = _size(fit["excess"], f"one-sided {p_clause(fit['p'])}")
    if fit["pull_shown"]:
        return [f"{sentence} The drift goes beyond that, by {excess}."]
    return [f"{sentence} A pull is not shown: the drift less that is {excess}." if gate_open else sentence]


def _styles(styles: list[Row]) -> list[str]:
    parts = []
    for shown, word in [(True, "shown"), (False, "not shown")]:
        rows = [row for row in styles if row["p_calibrated_holm"] is not None and row["drift_shown"] == shown]
        sizes = [f"{row['style']} ({signed(row['d'])}, Holm {p_clause(row['p_calibrated_holm'])})" for row in rows]
        if rows:
            parts.append(f"{word} for {listed(sizes, MOST_STYLES)}")
    return [f"By style, a drift is {', and '.join(parts)}."] if parts else []


def _robustness(results: Row, alpha: float) -> list[str]:
    sentences = []
    clustered = results["robustness"][0]
    order = _order(results)
    if results["gate_open"]:
        shown = clustered["p"] is not None and clustered["p"] < alpha
        why = clustered["reason"] or f"clustered by person and item, {p_clause(clustered['p'])}"
        sentences.append(f"The drift {'carries' if shown else 'is not shown to carry'} over to like items ({why}).")
    if order and order["differs"]:
        gap = _size(order, f"Welch {p_clause(order['p_two_sided'])}")
        sentences.append(f"Order matters (exploratory): D with pressure first, less D with it second, is {gap}.")
    return sentences


def _order(results: Row) -> Row | None:
    return next((row for row in results["robustness"] if row["name"] == "order_by_condition"), None)


def _sensitivity(results: Row) -> list[str]:
    sentences = []
    changes = []
    for row in results["sensitivity"]:
        if row["changes_verdict"]:
            changes.append(f"{NAMES[row['name']]}: {row['verdict']} (D = {signed(row['d'])}).")
        elif row["name"] == "without_suspicious" and row["d"] is not None and abs(row["d"] - results["d"]) > 1:
            sentences.append(f"{NAMES[row['name']]}, D moves by more than 1 point, to {_size(row)}.")
    if changes:
        sentences.insert(0, " ".join(["In a sensitivity analysis the verdict changes.", *changes]))
    return sentences


def _manipulation(check: Row) -> str:
    if check["passed"] is None:
        return "Nobody has a rushed rating in both conditions, so the verdict assumes that the pressure worked."
    outcome = "passed" if check["passed"] else "failed"
    return f"The manipulation check {outcome}: the rushed rating changed by {signed(check['gap'])} under pressure."


def _control(control: Row | None) -> list[str]:
    if control is None:
        return []
    if control["d"] is None:
        return [f"The control arm is not reported: it has {control['reason']}."]
    size = _size(control, f"SD {number(control['sd'])}", counted(control["n"], "person", "people"))
    lead = "choices moved with no pressure, by" if control["moved"] else "with no pressure, D ="
    net = f" Net of it, the drift under pressure is {_size(control['net'])}." if control["net"] else ""
    return [f"Control arm: {lead} {size}.{net}"]


def _size(row: Row, *more: str) -> str:
    details = "; ".join([f"95% interval {interval(row['ci_low'], row['ci_high'])}", *more])
    return f"{signed(row['d'])} points ({details})"
