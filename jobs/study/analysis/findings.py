"""A study's findings at a glance: ten lines at most, whatever its rungs."""

from collections.abc import Iterator, Sequence
from typing import Any

from ....cluster.messages import listed
from ...reports.words import amount, p_clause, signed
from . import sentences
from .confirm import Row
from .endpoints import ENDPOINTS
from .hypotheses import FOUND, VERDICTS, largest_first

MOST_LINES = 10
MOST_NAMED = 3  # tests in a list; the tables hold the rest
# Where lines are short, a hypothesis joins the line of another on the same subject, in this order.
_JOINS = (("E3", "E2"), ("H4", "H2"), ("Flips", "E1"), ("Dose", "E2"), ("H3", "H2"), ("E2", "E1"))
_OTHER_ENDPOINTS = ("B2", "B3", "R2c", "E4a", "E4b", "B4a", "B4b")  # no hypothesis is about their change


def findings(results: dict[str, Any], caveats: Sequence[str]) -> list[str]:
    """`caveats` are three lines at most, and lead."""
    last = [line for line in (_other_changes(results), _unsupported(results), _as_registered(results)) if line]
    found = {row["name"]: _found(row) for row in results["hypotheses"] if row["verdict"] in FOUND}
    for name, host in _JOINS:
        if name in found and len(caveats) + len(found) + len(last) > MOST_LINES:
            found[host] = f"{found.get(host, '')} {found.pop(name)}".strip()
    ordered = [found[row["name"]] for row in results["hypotheses"] if row["name"] in found]
    return [*caveats, *ordered, *last]


def other_changes(results: dict[str, Any]) -> list[Row]:
    """The changes that no hypothesis is about, corrected over all of the study's confirmatory contrasts."""
    return [
        row
        for row in results["contrasts"]
        if row["endpoint"] in _OTHER_ENDPOINTS and row["reading"] != "rounding"
        if row["p_overall"] is not None and row["p_overall"] < results["plan"]["alpha"]
    ]


def _stated(row: Row) -> str:
    return f"{row['name']} ({row['statement'][0].lower()}{row['statement'][1:]})"


def _found(row: Row) -> str:
    """The leading test in full, and the next few in brief."""
    lead, *others = largest_first([test for test in row["tests"] if test["verdict"] == row["verdict"]])
    against = [test for test in row["tests"] if test["verdict"] in FOUND and test["verdict"] != row["verdict"]]
    line = f"{_stated(row)}: {VERDICTS[row['verdict']]}. {lead['text']}"
    for words, tests in (("Also", others), ("The opposite was found in", largest_first(against))):
        if tests:
            line += f" {words} {listed(map(_brief, tests), MOST_NAMED)}."
    return line


def _brief(test: Row) -> str:
    size = None if test["size"] is None else f"{signed(test['size'], 2)} SD"
    facts = ", ".join(filter(None, [size, test["reading"], p_clause(test["p"], test["p_at_floor"])]))
    return f"{test['name']}{' at ' + test['rung'] if test['rung'] else ''} ({facts})"


def _other_changes(results: dict[str, Any]) -> str | None:
    """Where no contrast is confirmatory, the largest exploratory ones."""
    rows = other_changes(results)
    key = "p_overall"
    start = "Beyond the hypotheses, with p corrected over all contrasts"
    if not any(row["p_holm"] is not None for row in results["contrasts"]):
        measured = [row for row in results["contrasts"] if row["p"] is not None and not row["degraded"]]
        rows = [row for row in measured if row["p"] < results["plan"]["alpha"] and row["reading"] != "rounding"]
        key = "p"
        start = "The largest exploratory changes, whose uncorrected p confirms nothing"
    named = []
    for row in largest_first(rows):
        what = ENDPOINTS[row["endpoint"]].described(results["dimension"])
        facts = filter(None, [amount(row), row["reading"], p_clause(row[key], row["p_at_floor"])])
        named.append(f"{row['endpoint']} at {row['rung']} ({what}: {', '.join(facts)})")
    return f"{start}: {listed(named, MOST_NAMED)}." if named else None


def _unsupported(results: dict[str, Any]) -> str:
    rows = results["hypotheses"]
    parts = []
    if unsupported := [_stated(row) for row in rows if row["verdict"] == "not-supported"]:
        parts.append(f"Not supported, which does not show them false: {listed(unsupported)}.")
    if rounding := [f"{x['endpoint']} at {x['rung']}" for x in results["contrasts"] if x["reading"] == "rounding"]:
        parts.append(f"No larger than float32 rounding: {listed(rounding, MOST_NAMED)}.")
    if unclaimed := [row for row in rows if row["verdict"] == "no-claim"]:
        reasons = {row["text"] for row in unclaimed}
        shared = min(reasons) if len(reasons) == 1 and min(reasons).startswith("That is because") else ""
        parts.append(f"No claim is made on {listed(row['name'] for row in unclaimed)}. {shared}".strip())
    return " ".join(parts)


def _as_registered(results: dict[str, Any]) -> str | None:
    differences = list(_differences(results))
    return f"The registered rules differ. By them: {'; '.join(differences)}." if differences else None


def _differences(results: dict[str, Any]) -> Iterator[str]:
    for verdict, words in VERDICTS.items():
        if names := [x["name"] for x in results["hypotheses"] if x["verdict"] != x["as_registered"] == verdict]:
            yield f"{words} for {listed(names)}"
    for key, own, subject, words in (
        ("transfer", "verdict", "the {probe} probe's loss is {words}", sentences.LOSSES),
        ("specificity", "verdict", "the exit probe's loss is {words}", sentences.SPECIFICITY),
        ("style", "survives", "the change in {endpoint} {words} after adjusting for style", sentences.SURVIVAL),
    ):
        rungs: dict[str, list[str]] = {}
        for row in results.get(key, ()):
            if row["as_registered"] not in (None, row[own]):
                rungs.setdefault(subject.format(**row, words=words[row["as_registered"]]), []).append(row["rung"])
        yield from (f"at {listed(names, MOST_NAMED)}, {text}" for text, names in rungs.items())
