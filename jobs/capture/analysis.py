"""From a finished run's stores to its table of measures, its results and its report."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...capture.token_choices import SPANS
from ...cluster.folder import Folder
from ...cluster.messages import counted, listed
from ..analyses.ladder.analysis import analyze_measures, input_files
from ..analyses.ladder.by_construction import without_claims
from ..analyses.ladder.plan import LadderPlan
from ..reports.result import Result, plain, to_csv
from ..stages.activations import Run
from ..stages.rung_sizes import SIZE_KEYS
from ..stages.setups import CAPTURE_SETUP, unlike_setups
from .corpus_notes import prompt_notes
from .findings import findings
from .measures import Measures
from .outputs import Outputs, scan_rows
from .probes import Probes
from .reply_notes import reply_counts, reply_notes
from .report import capture_report
from .shifts import pooled_shifts, token_shifts
from .steering_notes import settled, trend_note
from .worst_turns import WorstTurns

ROUNDING = ("tensors_quantized", "weights_quantized", "weights_changed")


def capture_result(folder: Folder, metadata: dict[str, Any], unfinished: Mapping[str, str]) -> Result:
    """`unfinished` rungs are left out, each for a reason."""
    run = Run(folder, _without(metadata, unfinished))
    run.require_finished()
    outputs = Outputs(run) if metadata.get("outputs") else None
    plan = LadderPlan.model_validate(_measured_plan(run.description["plan"], outputs))
    measures = Measures(run)
    # With rungs missing, Holm's correction would be over fewer tests than were planned.
    results = analyze_measures(
        measures.planned(plan), plan, confirmatory=not unfinished, directions=measures.directions(run.corpora)
    )
    constructed = settled(run.description, plan)
    results = without_claims(results, constructed)
    probes = Probes(run, plan, confirmatory=not unfinished) if "probes" in metadata else None
    replies = list(reply_counts(run))
    pooled = len(run.corpora) > 1 and bool(results["contrasts"])
    by_corpus = _corpus_contrasts(measures, plan, constructed) if pooled else ()
    rungs = [_rung(run, rung) for rung in run.rungs]
    directions = [_direction(run, name) for name in metadata["directions"]]
    corpora = [{"name": name, **corpus} for name, corpus in metadata["corpora"].items()]
    results |= plain(
        {
            "amendments": metadata["amendments"],
            "first_plan": metadata["first_plan"],
            "caveat": metadata.get("caveat"),
            "notes": [
                *results["notes"],
                *_plan_notes(run, plan),
                *trend_note(run.description, plan),
                *reply_notes(run, replies),
                *run.missing_checks(),
                *_floor_note(run, rungs),
                *_notes(run, rungs, directions, corpora),
            ],
            "unfinished": [{"rung": rung, "reason": reason} for rung, reason in unfinished.items()],
            "corpus_contrasts": list(by_corpus),
            "shifts": list(pooled_shifts(run)),
            "site_shifts": [{"site": x, **row} for x in metadata.get("sites", ()) for row in pooled_shifts(run, x)],
            **_output_tables(run, outputs),
            "scan": list(scan_rows(run)),
            "directions": directions,
            "rungs": rungs,
            "corpora": [{key: value for key, value in corpus.items() if key != "units"} for corpus in corpora],
            **{key: metadata[key] for key in ("model", "layers", "template_date")},
            "spans": metadata.get("spans", "assistant"),
            "measure_pooling": metadata.get("measure_pooling", "mean"),
            "probes": probes.rows if probes else [],
            "probe_transfer": probes.transfers if probes else [],
            "generation": metadata.get("replies", {}).get("generation"),
            "replies": replies,
        }
    )
    results["findings"] = findings(results, measures.by_corpus)
    files = input_files(measures.table, _measured_plan(metadata["plan"], outputs))
    files |= {"probes.csv": to_csv(probes.logits)} if probes else {}
    return Result(results, lambda: capture_report(results), files, saves_figures=True)


def _without(metadata: dict[str, Any], unfinished: Mapping[str, str]) -> dict[str, Any]:
    """The description of a run that had only the finished rungs."""
    if not unfinished:
        return metadata

    def finished(by_rung: Mapping[str, Any]) -> dict[str, Any]:
        return {rung: value for rung, value in by_rung.items() if rung not in unfinished}

    plan = metadata["plan"] | {"trend_rungs": []}
    for key in ("rungs", "degraded"):
        plan[key] = [rung for rung in plan.get(key, []) if rung not in unfinished]
    if plan["rungs"][:1] != metadata["plan"]["rungs"][:1]:  # the analysis has a reference of its own, now missing
        plan = {"rungs": list(finished(metadata["rungs"])), "endpoints": {}}
    corpora = {name: corpus | {"units": finished(corpus["units"])} for name, corpus in metadata["corpora"].items()}
    return metadata | {"rungs": finished(metadata["rungs"]), "corpora": corpora, "plan": plan}


def _corpus_contrasts(
    measures: Measures, plan: LadderPlan, constructed: set[tuple[str, str]]
) -> Iterator[dict[str, Any]]:
    """They are in no family of the plan, so they are exploratory."""
    for corpus, table in measures.by_corpus.items():
        alone = analyze_measures(table, plan, confirmatory=False, directions=measures.directions([corpus]))
        for row in without_claims(alone, constructed)["contrasts"]:
            yield {"corpus": corpus, **row}


def _output_tables(run: Run, outputs: Outputs | None) -> dict[str, list[dict[str, Any]]]:
    if outputs is None:
        return {key: [] for key in ("outputs", "ranking", "gates", "token_shifts", "worst_turns")}
    worst = WorstTurns(run)
    return {
        "outputs": list(outputs.by_corpus()),
        "ranking": outputs.ranking,
        "gates": list(map(vars, outputs.gates)),
        "token_shifts": list(token_shifts(run)),
        "worst_turns": [turn for rung in run.rungs[1:] for turn in worst.of(rung)],
    }


def _measured_plan(stated: dict[str, Any], outputs: Outputs | None) -> dict[str, Any]:
    """Where perplexity was measured, it decides what is degraded."""
    if outputs is None:
        return stated
    return stated | {"degraded": [x.rung for x in outputs.gates if not x.passed and x.rung in stated["rungs"]]}


def _plan_notes(run: Run, plan: LadderPlan) -> Iterator[str]:
    if cleared := [rung for rung in run.description["plan"].get("degraded", ()) if rung not in plan.degraded]:
        yield f"The plan declares {listed(cleared)} degraded, but the measured perplexity decides, and does not."
    named = [name for name in run.description["directions"] if any(x.measure == name for x in plan.endpoints.values())]
    if named and run.layers[0] == 0 and len(run.layers) == run.description["model"]["layers"] > 1:
        yield f"The measure {named[0]} is at layer 0, the first captured. {named[0]}@{run.layers[-1]} is at the last."


def _rung(run: Run, name: str) -> dict[str, Any]:
    """What a rung was, and every set-up that computed a shard of it."""
    facts = [
        {"corpus": corpus, **receipt.facts}
        for corpus, metadata in run.description["corpora"].items()
        for unit in metadata["units"][name]
        if unit.startswith(("activations/", "outputs/"))
        for _, receipt in run.folder.receipts(unit)
    ]
    setups = sorted({tuple(shard[key] for key in ("corpus", *CAPTURE_SETUP)) for shard in facts})
    return {
        "name": name,
        **dict.fromkeys(SIZE_KEYS),  # which earlier releases did not record
        **run.description["rungs"][name],
        "libraries": sorted({shard["library"] for shard in facts if "library" in shard}),
        **{key: facts[0].get(key) for key in ("dtype", *ROUNDING)},
        "setups": [dict(zip(("corpus", *CAPTURE_SETUP), setup, strict=True)) for setup in setups],
    }


def _direction(run: Run, name: str) -> dict[str, Any]:
    ((_, receipt),) = run.folder.receipts(f"directions/{name}")
    return {"name": name, "pairs": None, "held_out": None, "separated": None, **receipt.facts}


def _floor_note(run: Run, rungs: list[dict]) -> Iterator[str]:
    compared = run.description["measures"] and len(rungs) > 1
    if compared and rungs[0]["dtype"] != "float32" and "float32" not in run.description:
        yield "An earlier release stored this run with no float32 floor. The same `rungway run` captures one."


def _notes(run: Run, rungs: list[dict], directions: list[dict], corpora: list[dict]) -> Iterator[str]:
    setups = [setup for rung in rungs for setup in rung["setups"]]
    for corpus in run.corpora:
        own = [setup for setup in setups if setup["corpus"] == corpus]
        yield from unlike_setups(own, CAPTURE_SETUP, f"The rungs of {corpus}", "captured")
    for rung in (rung for rung in rungs if len(rung["libraries"]) > 1):
        yield f"{rung['name']} was made by {listed(rung['libraries'])}, so its shards may have had different weights."
    for direction in directions:
        if direction["held_out"] and min(direction["separated"]) < direction["held_out"]:
            held_out = counted(direction["held_out"], "held-out pair")
            yield f"The direction {direction['name']} orders only {min(direction['separated'])} of {held_out} rightly."
    for corpus in corpora:
        if corpus["skipped"]:
            left_out = counted(len(corpus["skipped"]), "conversation")
            turn = SPANS[run.description.get("spans", "assistant")]
            yield f"Left out of {corpus['name']}, with no {turn}: {left_out} ({listed(corpus['skipped'])})."
        yield from prompt_notes(corpus["name"], corpus)
