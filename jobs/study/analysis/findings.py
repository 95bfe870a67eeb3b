"""A study's findings at a glance: a line for each hypothesis that found something, whatever the number of rungs."""

from collections.abc import Iterator, Sequence
from typing import Any

from ....cluster.messages import listed
from ...reports.words import amount, p_clause, signed
from ..design import StudyDesign
from . import sentences
from .confirm import Row
from .hypotheses import FOUND, VERDICTS, largest_first

MOST_LINES = 10
MOST_NAMED = 3  # tests in a list; the tables hold the rest


def findings(design: StudyDesign, results: dict[str, Any], caveats: Sequence[str]) -> list[str]:
    """`caveats` are three lines at most, and lead."""
    last = list(filter(None, [_other_changes(design, results), _unsupported(results), _as_registered(design, results)]))
    found = {row["name"]: _found(row) for row in results["hypotheses"] if row["verdict"] in FOUND}
    for name, host in design.report.joins:
        if name in found and host in design.hypotheses and len(caveats) + len(found) + len(last) > MOST_LINES:
            found[host] = f"{found.get(host, '')} {found.pop(name)}".strip()
    ordered = [found[row["name"]] for row in results["hypotheses"] if row["name"] in found]
    return [*caveats, *ordered, *last] or [_nothing_found(results)]


def _nothing_found(results: dict[str, Any]) -> str:
    if any(row["p"] is not None and _is_evidence(row) for row in results["contrasts"]):
        return "No change was shown, with p corrected over all contrasts."
    return "No contrast could be tested. The table of contrasts gives each one's reason."


def other_changes(design: StudyDesign, results: dict[str, Any]) -> list[Row]:
    """The changes that no hypothesis is about, corrected over all of the study's confirmatory contrasts."""
    rungs = {row["rung"] for row in results["contrasts"]}
    stated = {(name, rung) for x in design.hypotheses.values() for name in x.contrasts for rung in x.rungs or rungs}
    return [
        row
        for row in results["contrasts"]
        if (row["endpoint"], row["rung"]) not in stated and _is_evidence(row)
        if row["p_overall"] is not None and row["p_overall"] < results["plan"]["alpha"]
    ]


def _is_evidence(contrast: Row) -> bool:
    return contrast["reading"] != "rounding" and not contrast.get("by_construction")


def _stated(row: Row) -> str:
    """A statement goes on in lower case, unless it begins with a name such as GPTQ."""
    statement = row["statement"]
    if statement.split()[0].istitle():
        statement = statement[0].lower() + statement[1:]
    return f"{row['name']} ({statement})"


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


def _other_changes(design: StudyDesign, results: dict[str, Any]) -> str | None:
    """Where no contrast is confirmatory, the largest exploratory ones."""
    rows = other_changes(design, results)
    key = "p_overall"
    start = f"{'Beyond the hypotheses' if design.hypotheses else 'These changed'}, with p corrected over all contrasts"
    if not any(row["p_holm"] is not None for row in results["contrasts"]):
        measured = [row for row in results["contrasts"] if row["p"] is not None and not row["degraded"]]
        rows = [row for row in measured if row["p"] < results["plan"]["alpha"] and _is_evidence(row)]
        key = "p"
        start = "The largest exploratory changes, whose uncorrected p confirms nothing"
    named = []
    for row in largest_first(rows):
        what = design.described(row["endpoint"])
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


def _as_registered(design: StudyDesign, results: dict[str, Any]) -> str | None:
    differences = list(_differences(design, results)) if design.report.as_registered else []
    return f"The registered rules differ. By them: {'; '.join(differences)}." if differences else None


def _differences(design: StudyDesign, results: dict[str, Any]) -> Iterator[str]:
    for verdict, words in VERDICTS.items():
        if names := [x["name"] for x in results["hypotheses"] if x["verdict"] != x["as_registered"] == verdict]:
            yield f"{words} for {listed(names)}"
    for key, own, subject, words in (
        ("transfer", "verdict", "the {probe} probe's loss is {words}", sentences.LOSSES),
        ("specificity", "verdict", "the {probe} probe's loss is {words}", sentences.specificity_words(design)),
        ("style", "survives", "the change in {endpoint} {words} after adjusting for style", sentences.SURVIVAL),
    ):
        rungs: dict[str, list[str]] = {}
        for row in results.get(key, ()):
            if row["as_registered"] not in (None, row[own]):
                rungs.setdefault(subject.format(**row, words=words[row["as_registered"]]), []).append(row["rung"])
        yield from (f"at {listed(names, MOST_NAMED)}, {text}" for text, names in rungs.items())
