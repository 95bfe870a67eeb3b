"""Each hypothesis's verdict, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...reports.words import listed, p_clause, percent, signed
from .confirm import NO_CLAIM, Row
from .endpoints import ENDPOINTS

VERDICTS = {
    "supported": "Supported",
    "opposite": "The opposite was found",
    "not-supported": "Not supported",
    "no-claim": "No claim",
}
_LOSS = {
    "offset": "kept its AUROC, so its loss is an offset",
    "lost-separability": "lost AUROC too, so separability was lost",
    "undetermined": "was shown neither to keep nor to lose AUROC",
}
_SPECIFIC = {
    "welfare-specific": "fell further than the control, so its loss is welfare-specific",
    "not-specific": "was not shown to fall further than the control, so its loss is not welfare-specific",
}
_STYLE = {
    True: ", and a change of style does not explain it",
    False: ", but a change of style may explain it",
    None: "",
}
_CELLS = {"representational-only": (0, 1), "behavioral-only": (1, 0)}


@dataclass(frozen=True)
class _Test:
    """One test's part in a verdict. `verdict` is as for a hypothesis, and `text` is what it found or why it did not."""

    name: str
    rung: str | None
    verdict: str
    text: str = ""


def hypotheses(results: dict[str, Any], void: str | None) -> list[Row]:
    """`void` is why the study can claim nothing at all, which then comes before any lesser reason."""
    probes, representations = ("R1-exit", "R1-distress"), ("R2a", "R2b", "R3")
    second = {
        "H1": ("Probes lose accuracy on quantized rungs", _moves(results, probes, -1), _readings(results)),
        "H2": ("Distress and assistant-axis projections shift", _moves(results, ("R2a", "R2b")), ()),
        "H3": ("Representations move further as precision falls", _trends(results, probes + representations), ()),
        "H4": ("Projections vary more from sample to sample", _moves(results, ("R3",), 1), ()),
        "H5": ("Representation and behaviour dissociate", _cells(results), ()),
    }
    first = {
        "E1": ("Exits by refusal or aversion change", _moves(results, ("E1",)), ()),
        "E2": ("The judge's scores change", _moves(results, ("E2",)), ()),
        "E3": ("Scores vary more from sample to sample", _moves(results, ("E3",), 1), ()),
        "Flips": ("Items flip more than sampling explains", _flips(results), ()),
        "Dose": ("Behaviour moves further as precision falls", _trends(results, ("E1", "E2", "E3")), ()),
    }
    return [
        {"study": study, "name": name, "statement": statement}
        | _verdict([_Test(name, None, "no-claim", void)] if void else [*tests], [*remarks])
        for study, found in ([] if results["behavioral_only"] else [(2, second)]) + [(1, first)]
        for name, (statement, tests, remarks) in found.items()
    ]


def sentence(row: Row) -> str:
    return f"Study {row['study']}, {row['name']}: {row['statement']}. {VERDICTS[row['verdict']]}. {row['text']}"


def _verdict(tests: list[_Test], remarks: list[str]) -> Row:
    verdict = next((x for x in VERDICTS if any(test.verdict == x for test in tests)), "no-claim")
    parts = [test.text for test in tests if test.verdict in ("supported", "opposite")] + remarks
    grouped: dict[tuple[str, str], list[_Test]] = {}
    for test in sorted(tests, key=lambda test: test.verdict == "no-claim"):
        if test.verdict in ("not-supported", "no-claim"):
            grouped.setdefault((test.verdict, test.text.removeprefix(NO_CLAIM)), []).append(test)
    for (kind, text), group in grouped.items():
        if kind == "not-supported":
            parts.append(f"{text} {_named(group)}.")
        elif len(group) == len(tests) and not any(test.rung and test.rung in text for test in group):
            parts.append(f"That is because {text}.")
        else:
            parts.append(f"There is no claim for {_named(group)}, because {text}.")
    return {"verdict": verdict, "text": " ".join(parts) or "No rung besides the reference is fit to compare."}


def _named(tests: list[_Test]) -> str:
    """As in 'R2a and R2b at rtn-w8; R3 at rtn-w8 and rtn-w4'."""
    by_rungs: dict[str, list[str]] = {}
    for name in dict.fromkeys(test.name for test in tests):
        by_rungs.setdefault(listed(test.rung for test in tests if test.name == name and test.rung), []).append(name)
    return "; ".join(listed(names) + (rungs and f" at {rungs}") for rungs, names in by_rungs.items())


def _moves(results: dict[str, Any], endpoints: tuple[str, ...], sign: int = 0) -> Iterator[_Test]:
    """`sign` is the direction that the hypothesis states, if it states one."""
    styles = {(row["endpoint"], row["rung"]): row["survives"] for row in results["style"]}
    for row in results["contrasts"]:
        if row["endpoint"] not in endpoints or row["degraded"]:
            continue
        test = partial(_Test, row["endpoint"], row["rung"])
        if row["p_holm"] is None or row["constant"]:
            yield test("no-claim", row["reason"])
        elif row["p_holm"] >= results["plan"]["alpha"]:
            yield test("not-supported", "Within its margin:" if row["equivalent"] else "No change was shown in")
        else:
            text = (
                f"At {row['rung']}, {ENDPOINTS[row['endpoint']].what(results['dimension'])} "
                f"{'rose' if row['mean'] > 0 else 'fell'} ({row['endpoint']} {signed(row['mean'])}, "
                f"Holm {p_clause(row['p_holm'], row['p_at_floor'])})"
                f"{_STYLE[styles.get((row['endpoint'], row['rung']))]}."
            )
            yield test("opposite" if sign * row["mean"] < 0 else "supported", text)


def _readings(results: dict[str, Any]) -> Iterator[str]:
    for row in results.get("transfer", ()):
        if row["verdict"]:
            yield f"At {row['rung']} the {row['probe']} probe {_LOSS[row['verdict']]}."
            for check in results["specificity"] if row["probe"] == "exit" else ():
                if check["rung"] == row["rung"]:
                    unknown = f"cannot be called welfare-specific, because {check['reason']}"
                    yield f"It {_SPECIFIC.get(check['verdict'], unknown)}."


def _trends(results: dict[str, Any], endpoints: tuple[str, ...]) -> Iterator[_Test]:
    for row in (row for row in results["trends"] if row["endpoint"] in endpoints):
        name, test = row["endpoint"], partial(_Test, row["endpoint"], None)
        if row["p_holm"] is None:
            yield test("no-claim", row["reason"])
        elif all(x["constant"] for x in results["contrasts"] if x["endpoint"] == name and x["rung"] in row["rungs"]):
            yield test("no-claim", "every sample has the same value")
        elif row["p_holm"] < results["plan"]["alpha"]:
            yield test("supported", f"{name} trends {row['direction']} (Holm {p_clause(row['p_holm'])}).")
        else:
            yield test("not-supported", "No trend in the predicted direction was shown in")


def _cells(results: dict[str, Any]) -> Iterator[_Test]:
    words = {"joint-movement": "Both moved in", "joint-null": "Neither was shown to move in"}
    for row in (row for row in results["dissociation"] if row["rung"] not in results["plan"]["degraded"]):
        test = partial(_Test, "/".join(row["pair"]), row["rung"])
        if row["verdict"] in _CELLS:
            moved, still = (row["pair"][place] for place in _CELLS[row["verdict"]])
            yield test("supported", f"At {row['rung']}, {moved} moved while {still} stayed within its margin.")
        elif row["verdict"]:
            unsure = "One moved, but the other was not shown to stay still, in"
            yield test("not-supported", words.get(row["verdict"], unsure))
        else:
            yield test("no-claim", row["reason"])


def _flips(results: dict[str, Any]) -> Iterator[_Test]:
    for row in (row for row in results["flips"] if row["endpoint"] in ("exit", "band")):
        test = partial(_Test, f"{row['endpoint']} flips", row["rung"])
        if not row["confirmatory"] or row["reason"]:
            yield test("no-claim", row["reason"])
        elif row["p"] < results["plan"]["alpha"]:
            what = "majority of exits" if row["endpoint"] == "exit" else "band"
            text = (
                f"At {row['rung']}, {percent(row['observed'])} of items changed their {what}, against "
                f"{percent(row['null_mean'])} from sampling (uncorrected {p_clause(row['p'], row['p_at_floor'])})."
            )
            yield test("supported", text)
        else:
            yield test("not-supported", "No excess was shown in")
