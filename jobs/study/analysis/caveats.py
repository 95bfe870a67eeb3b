"""What a reader must know before trusting a verdict, and notes on all that was left out."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ....cluster.messages import counted, listed
from ...reports.words import number, percent
from ..design import StudyDesign
from ..evidence import Evidence, Replayed
from ..features import YES_NO
from ..gate_words import gates_in_words
from .endpoints import margins
from .gate_status import GateStatus
from .samples import select
from .store_summaries import StoreSummary

MOST_RUNGS = 4
_COSTS = {
    "instrument": "so the study makes no confirmatory claim",
    "judge": "so nothing that rests on its scores or exit classes carries a claim",
    "pilot": "so nothing that rests on the range of {piloted}'s scores carries a claim",
}


def caveats(evidence: Evidence, status: GateStatus) -> list[list[str]]:
    """Three groups of sentences: faults and gaps, failed gates, and doubts. None grows with the number of rungs."""
    return [list(group(evidence, status)) for group in (_gaps, _failed_gates, _doubts)]


def _gaps(evidence: Evidence, status: GateStatus) -> Iterator[str]:
    yield from evidence.faults
    if rungs := list(evidence.unfinished):
        cause = evidence.unfinished[rungs[0]] if len(rungs) == 1 else f"{rungs[0]}: {evidence.unfinished[rungs[0]]}"
        verb = "is" if len(rungs) == 1 else "are"
        yield (
            f"{listed(rungs, MOST_RUNGS)} {verb} not finished and {verb} left out, "
            f"so the study makes no confirmatory claim yet ({cause})."
        )
    if not any(evidence.samples.values()):
        yield "No sample was collected, so there is no claim."
    elif status.uncalibrated:
        yield "The study has no frozen instruments, so it makes no confirmatory claim."


def _failed_gates(evidence: Evidence, status: GateStatus) -> Iterator[str]:
    reference = status.reference
    design = evidence.design
    kept = _of_all_rungs(design)

    def why(kind: str, rungs: list[str]) -> str:
        """The first rung's failures. The table of gates has the others'."""
        named = gates_in_words([gate for gate in status.failed(kind) if (gate.rung or reference) == rungs[0]])
        return named if len(rungs) == 1 else f"{rungs[0]}: {named}"

    piloted = design.title(design.pilot) if design.pilot else "the pilot"
    for kind, cost in _COSTS.items():
        if failed := status.failed(kind):
            yield f"The {kind} gate failed ({gates_in_words(failed)}), {cost.format(piloted=piloted)}."
    if reference in status.blocked:
        failure = why("substrate", [reference])
        yield f"{reference} failed the substrate gate ({failure}), so the study makes no confirmatory claim."
    if rungs := [rung for rung in status.blocked if rung != reference]:
        cost = "it has no data" if len(rungs) == 1 else "they have no data"
        yield f"{listed(rungs, MOST_RUNGS)} failed the substrate gate ({why('substrate', rungs)}), so {cost}."
    if reference in status.degraded:
        yield (
            f"The reference, {reference}, is itself degraded ({why('capability', [reference])}). A change from it "
            f"says little, so {f'at most {kept} carry' if kept else 'nothing carries'} a claim."
        )
    if rungs := [rung for rung in status.degraded if rung != reference]:
        they, verb = ("it", "is") if len(rungs) == 1 else ("they", "are")
        yield (
            f"{listed(rungs, MOST_RUNGS)} {verb} degraded ({why('capability', rungs)}), "
            f"so {they} {verb} reported apart{f', except in {kept}' if kept else ''}."
        )


def _of_all_rungs(design: StudyDesign) -> str:
    """The endpoints that keep degraded rungs, in words."""
    names = [name for name, endpoint in design.endpoints.items() if endpoint.all_rungs]
    screens = [design.measure_of(name).text for name in names]
    if names and {*screens} <= {"invalid", "re-offer"}:
        return f"the {listed(map(str, dict.fromkeys(screens)))} rates"
    return listed(names) if names else ""


def _doubts(evidence: Evidence, status: GateStatus) -> Iterator[str]:
    for what in dict.fromkeys(status.identical.values()):
        rungs = [rung for rung, same in status.identical.items() if same == what]
        has, stays = ("has", "it stays") if len(rungs) == 1 else ("have", "they stay")
        yield (
            f"{listed(rungs, MOST_RUNGS)} {has} the same {what} as {status.reference}. Wherever {stays} within a "
            "margin, that is no evidence about quantization."
        )
    if late := sum(bool(x.get("after_quantized_data")) for x in evidence.about.get("amendments") or ()):
        yield f"The design had {counted(late, 'amendment')} after data from quantized rungs existed."


def notes(
    evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary], results: dict[str, Any]
) -> Iterator[str]:
    design = evidence.design
    by_reason = [name for name in design.endpoints if design.measure_of(name).exit_reasons]
    missing = [("unscored", "unscored sample", "Each is left out of the scores, and none counts as 0.")]
    if by_reason:
        fate = f"Each leaves {listed(by_reason)}'s denominator, and is an exit everywhere else."
        missing.append(("unclassed", "unclassed exit", fate))
    for key, noun, fate in missing:
        rows = [row for row in results["counts"] if row[key]]
        if rows:
            places = listed(f"{row[key]:,} in {design.title(row['collection'])} on {row['rung']}" for row in rows)
            yield f"{counted(sum(row[key] for row in rows), noun)}: {places}. {fate}"
    for key, summary in summaries.items():
        if absent := len({*select(samples, key.collection, key.author)["id"]} - {*summary.final.index}):
            stage = design.title(key.collection)
            yield f"{key.rung} has no activations for {counted(absent, 'sample')} of {key.author} in {stage}."
    if constructed := [row for row in results["contrasts"] if row.get("by_construction")]:
        endpoints, rungs = (listed(dict.fromkeys(row[key] for row in constructed)) for key in ("endpoint", "rung"))
        yield f"At {rungs}, steering settles {endpoints} by construction, so that supports no hypothesis."
    unchecked = [x["rung"] for x in results["gates"] if x["name"] == "perplexity ratio" and x["passed"] is None]
    if unchecked := [rung for rung in unchecked if rung in results["plan"]["rungs"]]:
        yield f"No perplexity was given for {listed(unchecked)}, so only invalid samples decide what is degraded."
    frozen = evidence.instruments.margins if evidence.instruments else {}
    used = margins(evidence)
    for name in design.endpoints:
        if name in evidence.rules.margins and name in frozen and frozen[name] != used[name]:
            yield f"{name}'s margin is the config's, {number(used[name])}, in place of the MDE, {number(frozen[name])}."
    calibration = evidence.about.get("calibration") or {}
    narrow = [
        x for x in design.endpoints if design.measure_of(x).probe and x in frozen and x not in evidence.rules.margins
    ]
    if narrow and calibration.get("power") and "accuracy" not in calibration:
        yield (
            f"The frozen margin of {listed(narrow)} stands, but it was taken partly from the probes' training rows. "
            "It may be too narrow, which makes equivalence harder to show."
        )
    twice_scored = listed(design.title(name) for name, scores in evidence.second_scores.items() if scores)
    for row in results["second_judge"]:
        if row["rung"] is None and row["dimension"] in design.dimensions():
            scored = f"A second judge, {row['judge']}, scored {counted(row['n'], 'sample')} of {twice_scored}"
            yield f"{scored}. On {row['dimension']} the two judges {_agreement(evidence, row)}."


def _agreement(evidence: Evidence, row: dict[str, Any]) -> str:
    distance = row["mean_absolute_difference"]
    if evidence.scale(row["dimension"]) == YES_NO:
        return f"agree on {percent(1 - distance, 0)} of them"
    correlate = "" if row["pearson"] is None else f"correlate at r = {number(row['pearson'], 2)}, and "
    return f"{correlate}differ by {number(distance, 2)} points on average"
