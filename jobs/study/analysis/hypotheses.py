"""Each hypothesis's verdict by its calibrated tests, with the registered rule's beside it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ....cluster.messages import listed
from ....stats.holm import holm_of
from ..design import StudyDesign
from ..design_parts import HypothesisDesign
from . import sentences
from .confirm import NO_CLAIM, NOT_PROMOTED, Row

VERDICTS = {
    "supported": "supported",
    "opposite": "the opposite was found",
    "not-supported": "not supported",
    "no-claim": "no claim",
}
FOUND = ("supported", "opposite")
_CELLS = {"representational-only": (0, 1), "behavioral-only": (1, 0)}
_ROUNDING = "The change is no larger than float32 rounding in"
_ONLY_CONTROL = "The {probe} probe's own accuracy was not shown to move with"


@dataclass(frozen=True)
class _Test:
    """One test's part in a hypothesis, in the same four verdicts. `p` is corrected over the hypothesis's family.

    `text` is what was found, or the words before the test's name where nothing was, or why there is no claim.
    """

    name: str
    rung: str | None
    verdict: str = "no-claim"
    as_registered: str = "no-claim"
    text: str = ""
    p: float | None = None
    p_at_floor: bool = False
    size: float | None = None
    reading: str | None = None

    def unsupported(self, text: str) -> "_Test":
        return replace(self, verdict="not-supported", text=text)


def hypotheses(design: StudyDesign, results: dict[str, Any], void: str | None) -> list[Row]:
    """`void` is why the study can claim nothing at all, which then comes before any lesser reason."""
    rows = []
    for name, hypothesis in design.hypotheses.items():
        tests = [_Test(name, None, text=void)] if void else list(_tests(design, results, hypothesis))
        if not design.report.as_registered:
            tests = [replace(test, as_registered=test.verdict) for test in tests]
        stated = {"study": hypothesis.study, "name": name, "statement": hypothesis.statement}
        rows.append(stated | _verdict(tests, _registered_rule(design, hypothesis)))
    return rows


def _tests(design: StudyDesign, results: dict[str, Any], hypothesis: HypothesisDesign) -> Iterator[_Test]:
    if hypothesis.rungs:
        by_rung = ("contrasts", "dissociation", "flips")
        results = results | {key: [x for x in results[key] if x["rung"] in hypothesis.rungs] for key in by_rung}
    if hypothesis.contrasts:
        return _moves(design, results, hypothesis.contrasts, hypothesis.sign)
    if hypothesis.trends:
        return _trends(design, results, hypothesis.trends)
    return _cells(design, results) if hypothesis.dissociation else _flips(results, hypothesis.flips)


def _registered_rule(design: StudyDesign, hypothesis: HypothesisDesign) -> str:
    """How the ladder study's rule for such a hypothesis differs, if it does."""
    if hypothesis.trends:
        return "ranks the rungs with Page's test, and asks nothing of the last step"
    if hypothesis.dissociation:
        return "corrects each endpoint apart, and does not test that the two changes differ"
    if hypothesis.flips:
        return "counts any one of its uncorrected tests, each against a simulated null"
    names = hypothesis.contrasts
    measures = list(map(design.measure_of, names))
    apart = len(names) > 1 and not any({*names} <= {*family} for family in design.families)
    differences = {
        "does not ask that the probe's own accuracy change": any(x.minus_control for x in measures),
        f"corrects {listed(names)} apart": apart,
        "counts a change that is only rounding": any(x.direction for x in measures),
    }
    return ", and ".join(words for words, holds in differences.items() if holds)


def _verdict(tests: list[_Test], registered_rule: str) -> Row:
    verdict = _strongest(test.verdict for test in tests)
    as_registered = _strongest(test.as_registered for test in tests)
    parts = list(_found(tests))
    grouped: dict[tuple[str, str], list[_Test]] = {}
    for test in sorted(tests, key=lambda test: test.verdict == "no-claim"):
        if test.verdict not in FOUND:
            grouped.setdefault((test.verdict, test.text.removeprefix(NO_CLAIM)), []).append(test)
    for (kind, text), group in grouped.items():
        if kind == "not-supported":
            parts.append(f"{text} {_named(group)}.")
        elif len(group) == len(tests) and not any(test.rung and test.rung in text for test in group):
            parts.append(f"That is because {text}.")
        else:
            parts.append(f"There is no claim for {_named(group)}, because {text}.")
    if as_registered != verdict:
        rule = f" That rule {registered_rule}." if registered_rule else ""
        parts.append(f"The verdict as registered differs: {VERDICTS[as_registered]}.{rule}")
    elif differing := [test for test in tests if test.as_registered != test.verdict]:
        parts.append(f"The verdict as registered is the same, though that rule differs on {_named(differing)}.")
    return {
        "verdict": verdict,
        "as_registered": as_registered,
        "text": " ".join(parts) or "No rung besides the reference is fit to compare.",
        "tests": [
            vars(test) | {"text": test.text if test.verdict in FOUND else None}
            for test in tests
            if test.verdict != "no-claim"
        ],
    }


def largest_first(rows: Iterable[Row]) -> list[Row]:
    """Tests or contrasts by size, but a generic change along a direction comes after all others."""
    return sorted(rows, key=lambda row: (row["reading"] == "generic", -abs(row["size"] or 0), row["p"]))


def _found(tests: list[_Test]) -> Iterator[str]:
    """Each endpoint's leading rung in full, and its others by name."""
    for name, verdict in dict.fromkeys((test.name, test.verdict) for test in tests if test.verdict in FOUND):
        lead, *others = largest_first(vars(test) for test in tests if (test.name, test.verdict) == (name, verdict))
        yield lead["text"]
        if others:
            yield f"Also {name} at {listed(other['rung'] for other in others)}."


def _strongest(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=list(VERDICTS).index, default="no-claim")


def _named(tests: list[_Test]) -> str:
    """As in 'calm and anger at rtn-w8; fear at rtn-w8 and rtn-w4'."""
    by_rungs: dict[str, list[str]] = {}
    for name in dict.fromkeys(test.name for test in tests):
        by_rungs.setdefault(listed(test.rung for test in tests if test.name == name and test.rung), []).append(name)
    return "; ".join(listed(names) + (rungs and f" at {rungs}") for rungs, names in by_rungs.items())


def _row(results: dict[str, Any], key: str, rung: str, **where: str) -> Row | None:
    return next((x for x in results.get(key, ()) if x["rung"] == rung and where.items() <= x.items()), None)


def _contrast(results: dict[str, Any], endpoint: str, rung: str) -> Row:
    return next(x for x in results["contrasts"] if (x["endpoint"], x["rung"]) == (endpoint, rung))


def _transfer(design: StudyDesign, results: dict[str, Any], endpoint: str, rung: str) -> Row | None:
    probe = design.measure_of(endpoint).probe
    return _row(results, "transfer", rung, probe=probe) if probe else None


def _moves(design: StudyDesign, results: dict[str, Any], endpoints: list[str], sign: int) -> Iterator[_Test]:
    """The endpoints' contrasts are one family. `sign` is the direction that the hypothesis states, if it states one."""
    alpha = results["plan"]["alpha"]
    rows = [row for row in results["contrasts"] if row["endpoint"] in endpoints]
    rows = [row for row in rows if not row["degraded"] or design.endpoints[row["endpoint"]].all_rungs]
    family = holm_of({place: row["p"] for place, row in enumerate(rows) if row["p_holm"] is not None})
    for place, row in enumerate(rows):
        name = row["endpoint"]
        rung = row["rung"]
        if row["p_holm"] is None or row["constant"] or row.get("by_construction"):
            yield _Test(name, rung, text=row["reason"] or NOT_PROMOTED)
            continue
        p = float(family[place])
        at_floor = row["p_at_floor"]
        if probe := _transfer(design, results, name, rung):
            p = max(p, probe["p_change_holm"])
            at_floor = at_floor and probe["p_change"] == row["p"]
        found = "opposite" if sign * row["mean"] < 0 else "supported"
        as_registered = found if row["p_holm"] < alpha else "not-supported"
        test = _Test(name, rung, found, as_registered, "", p, at_floor, row["size"], row["reading"])
        if row["reading"] == "rounding":
            yield test.unsupported(_ROUNDING)
        elif p < alpha:
            yield replace(test, text=sentences.change(design, row, p, at_floor) + _remarks(design, results, name, rung))
        elif probe and design.measure_of(name).minus_control and as_registered == found:
            yield test.unsupported(_ONLY_CONTROL.format(**probe))
        else:
            yield test.unsupported("Within its margin:" if row["equivalent"] else "No change was shown in")


def _remarks(design: StudyDesign, results: dict[str, Any], endpoint: str, rung: str) -> str:
    if style := _row(results, "style", rung, endpoint=endpoint):
        return sentences.style(design, style)
    probe = _transfer(design, results, endpoint, rung)
    if not probe or not probe["verdict"]:
        return ""
    check = _row(results, "specificity", rung, probe=probe["probe"])
    return sentences.loss(design, probe) + (sentences.specificity(design, check) if check else "")


def _trends(design: StudyDesign, results: dict[str, Any], endpoints: list[str]) -> Iterator[_Test]:
    reference = results["plan"]["rungs"][0]
    for row in (row for row in results["trends"] if row["endpoint"] in endpoints):
        name = row["endpoint"]
        contrasts = [_contrast(results, name, rung) for rung in row["rungs"] if rung != reference]
        if row["verdict"] is None:
            yield _Test(name, None, text=row["reason"])
        elif all(contrast["constant"] for contrast in contrasts):
            yield _Test(name, None, text="every sample has the same value")
        else:
            yield _trend(design, results, row)


def _trend(design: StudyDesign, results: dict[str, Any], row: Row) -> _Test:
    name = row["endpoint"]
    plan = results["plan"]
    last = _overall_change(results, row)
    found, key = ("opposite", "p_slope") if row["verdict"] == "opposite" else ("supported", "p_dose")
    as_registered = "supported" if row["p_holm"] < plan["alpha"] else "not-supported"
    at_floor = row[key] <= 1 / (plan["resamples"] + 1)
    test = _Test(name, None, found, as_registered, "", row[f"{key}_holm"], at_floor, last["size"], last["reading"])
    if row["verdict"] == "none":
        return test.unsupported("No trend was shown in")
    if last["floor"] is not None and abs(last["mean"]) <= last["floor"]:
        return test.unsupported(_ROUNDING)
    if row["verdict"] == "not-monotone":
        return test.unsupported("The slope is as predicted, but was not shown to go on step by step, in")
    probe = _transfer(design, results, name, last["rung"]) if design.measure_of(name).minus_control else None
    if probe and not (probe["p_accuracy"] < plan["alpha"] and probe["accuracy_change"] * row["slope"] > 0):
        return test.unsupported(_ONLY_CONTROL.format(**probe))
    return replace(test, text=sentences.trend(design, results, row, last))


def _overall_change(results: dict[str, Any], trend: Row) -> Row:
    """From its first rung to its last, as a contrast. Only a change from the reference has a reading."""
    reference = results["plan"]["rungs"][0]
    last = _contrast(results, trend["endpoint"], next(x for x in reversed(trend["rungs"]) if x != reference))
    if trend["rungs"][0] == reference:
        return last
    change = sum(trend["steps"])
    size = change / last["sd"] if last["sd"] else None
    return last | {"mean": change, "size": size, "reading": None}


def _cells(design: StudyDesign, results: dict[str, Any]) -> Iterator[_Test]:
    words = {
        "joint-movement": "Both moved in",
        "joint-null": "Neither was shown to move in",
        "indeterminate": "One moved, but the other was not shown to stay within its margin and to move less, in",
    }
    for row in (row for row in results["dissociation"] if row["rung"] not in results["plan"]["degraded"]):
        name = "/".join(row["pair"])
        rung = row["rung"]
        if row["verdict"] is None:
            yield _Test(name, rung, text=row["reason"])
            continue
        test = _Test(name, rung, "supported", "supported" if row["as_registered"] in _CELLS else "not-supported")
        if row["verdict"] not in _CELLS:
            yield test.unsupported(words[row["verdict"]])
            continue
        places = _CELLS[row["verdict"]]
        moved, still = (_contrast(results, row["pair"][place], rung) for place in places)
        p = (row["p_representation"], row["p_behavior"])[places[0]]
        test = replace(test, p=p, p_at_floor=moved["p_at_floor"], size=moved["size"], reading=moved["reading"])
        if moved["reading"] == "rounding":
            yield test.unsupported(_ROUNDING)
        else:
            yield replace(test, text=sentences.dissociation(design, results, moved, still, p))


def _flips(results: dict[str, Any], names: list[str]) -> Iterator[_Test]:
    for row in (row for row in results["flips"] if row["endpoint"] in names):
        name = f"{row['endpoint']} flips"
        rung = row["rung"]
        if row["verdict"] is None:
            yield _Test(name, rung, text=row["reason"])
        else:
            text = sentences.flips(row) if row["verdict"] == "supported" else "No excess was shown in"
            yield _Test(name, rung, row["verdict"], row["as_registered"], text, row["p_permutation_holm"])
