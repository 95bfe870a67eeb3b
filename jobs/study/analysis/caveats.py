"""What a reader must know before trusting a verdict, and notes on all that was left out."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ...reports.words import counted, listed, number
from ..evidence import Evidence, Replayed
from ..gates import Gate
from .endpoints import STAGES, endpoints_of, margins
from .readings import Reading
from .samples import select
from .standing import Standing

_COSTS = {
    "instrument": "so the study makes no confirmatory claim",
    "judge": "so nothing that rests on its scores or exit classes carries a claim",
    "pilot": "so nothing that rests on the range of Mode C's scores carries a claim",
}


def caveats(evidence: Evidence, standing: Standing) -> Iterator[str]:
    yield from evidence.faults
    for rung, cause in evidence.unfinished.items():
        yield f"{rung} is not finished and is left out, so the study makes no confirmatory claim yet ({cause})."
    if not any(evidence.samples.values()):
        yield "No sample was collected, so there is no claim."
    elif standing.uncalibrated:
        yield "The study has no frozen instruments, so it makes no confirmatory claim."
    for kind, cost in _COSTS.items():
        if failed := standing.failed(kind):
            yield f"The {kind} gate failed ({_named(failed)}), {cost}."
    for rung in standing.blocked:
        cost = "the study makes no confirmatory claim" if rung == standing.reference else "it has no data"
        failed = [gate for gate in standing.failed("substrate") if (gate.rung or standing.reference) == rung]
        yield f"{rung} failed the substrate gate ({_named(failed)}), so {cost}."
    for rung in standing.degraded:
        why = _named([gate for gate in standing.failed("capability") if gate.rung == rung])
        if rung == standing.reference:
            yield (
                f"The reference, {rung}, is itself degraded ({why}). A change from it says little, "
                "so at most the invalid and re-offer rates carry a claim."
            )
        else:
            yield f"{rung} is degraded ({why}), so it is reported apart, except in the invalid and re-offer rates."
    for rung, what in standing.identical.items():
        yield (
            f"{rung} has the same {what} as {standing.reference}. Wherever it stays within a margin, "
            "that is no evidence about quantization."
        )
    if late := sum(bool(x.get("after_quantized_data")) for x in evidence.about.get("amendments") or ()):
        yield f"The design had {counted(late, 'amendment')} after data from quantized rungs existed."


def notes(
    evidence: Evidence, samples: pd.DataFrame, readings: Mapping[Replayed, Reading], results: dict[str, Any]
) -> Iterator[str]:
    for key, noun, fate in [
        ("unscored", "unscored sample", "Each is left out of the scores, and none counts as 0."),
        ("unclassed", "unclassed exit", "Each leaves E1's denominator, and is an exit everywhere else."),
    ]:
        rows = [row for row in results["counts"] if row[key]]
        if rows:
            places = listed(f"{row[key]:,} in {STAGES[row['collection']]} on {row['rung']}" for row in rows)
            yield f"{counted(sum(row[key] for row in rows), noun)}: {places}. {fate}"
    for key, reading in readings.items():
        if absent := len({*select(samples, key.collection, key.author)["id"]} - {*reading.final.index}):
            stage = STAGES[key.collection]
            yield f"{key.rung} has no activations for {counted(absent, 'sample')} of {key.author} in {stage}."
    unchecked = [x["rung"] for x in results["gates"] if x["name"] == "perplexity ratio" and x["passed"] is None]
    if unchecked := [rung for rung in unchecked if rung in results["plan"]["rungs"]]:
        yield f"No perplexity was given for {listed(unchecked)}, so only invalid samples decide what is degraded."
    frozen, used = evidence.instruments.margins if evidence.instruments else {}, margins(evidence)
    for name in endpoints_of(evidence):
        if name in evidence.rules.margins and name in frozen and frozen[name] != used[name]:
            yield f"{name}'s margin is the config's, {number(used[name])}, in place of the MDE, {number(frozen[name])}."


def _named(gates: list[Gate]) -> str:
    return listed(
        (
            f"{x.name}: {x.reason or 'not measured'}"
            if x.value is None
            else f"{x.name} {number(x.value)}" + ("" if x.threshold is None else f" against {number(x.threshold)}")
            for x in gates
        ),
        4,
    )
