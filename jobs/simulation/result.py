"""results.json. Nothing in it depends on where, when or in what pieces the replications ran."""

from typing import Any

from ...cluster.storage import fingerprint
from ...sim.problems import ANY_WORDING, WARNING, Problem
from ...sim.tally import Tally, share_removed
from ...sim.task import replay_command
from ...sim.totals import Totals
from .bisection import Boundary
from .experiment import Experiment
from .spec import canonical
from .stopping_rules import CellEstimate


def results_of(experiment: Experiment, answers: list[Any]) -> dict[str, Any]:
    spec = experiment.spec
    results: dict[str, Any] = {"kind": "simulation", "model": experiment.model, "seed": spec.seed}
    results |= {"code": experiment.checksums} if experiment.checksums else {}
    results |= {"function": fingerprint(experiment.function)} if experiment.function else {}
    results |= {"target_mcse": spec.target_mcse} if spec.target_mcse else {}
    results |= {"common_random_numbers": True} if spec.common_random_numbers else {}
    if not spec.search:
        return results | {"cells": [_cell(experiment, estimate) for estimate in answers]}
    question = spec.search.model_dump(exclude_none=True, exclude={"method"}) | {"step": float(spec.search.stride)}
    return results | {
        "cells": [_cell(experiment, estimate) for found in answers for _, estimate in sorted(found.visited.items())],
        "search": canonical(question) | {"answers": [_answer(experiment, found) for found in answers]},
    }


def _cell(experiment: Experiment, estimate: CellEstimate) -> dict[str, Any]:
    outcome = estimate.outcome
    name = experiment.prefix + estimate.cell.name
    cell = {
        "name": name,
        "parameters": {key: canonical(value) for key, value in estimate.cell.given.items()},
        "replications": outcome.replications,
        "failed": outcome.failed,
        "measures": {
            measure: _measure(tally)
            for measure, tally in outcome.measures.items()
            if tally.n or measure in outcome.infinite or measure not in outcome.methods  # else a method gave None
        },
    }
    for measure, count in outcome.infinite.items():
        cell["measures"][measure]["infinite"] = count
    if estimate.precise is not None:
        cell["target_reached"] = estimate.precise
    if error := outcome.first_error:
        cell["first_error"] = {**error, "replay": replay_command(".", name, error["replication"])}
    if outcome.methods:
        cell["methods"] = {method: {"failed": _failures(outcome, method)} for method in outcome.methods}
    if outcome.problems:
        cell["problems"] = [_problem(name, problem) for problem in outcome.problems]
    if experiment.model == "labelling":
        from ...sim.feedback import WEIGHTINGS

        shares = {name: lean_removed(outcome, name) or (None, None) for name in WEIGHTINGS[1:]}
        cell["lean_removed"] = {name: {"mean": mean, "mcse": mcse} for name, (mean, mcse) in shares.items()}
    return cell


def _failures(outcome: Totals, method: str) -> int:
    """The replications in which it raised or did not converge, apart from those that failed as a whole."""
    own = (problem for problem in outcome.problems or () if problem.kind.method == method)
    return sum(problem.times for problem in own if problem.kind.type != WARNING)


def _problem(cell: str, problem: Problem) -> dict[str, Any]:
    return {
        "method": problem.kind.method or None,
        "type": problem.kind.type,
        "message": problem.message + (", and other messages" if problem.kind.wording == ANY_WORDING else ""),
        "count": problem.times,
        "replication": problem.replication,
        "replay": replay_command(".", cell, problem.replication),
    }


def lean_removed(outcome: Totals, weighting: str) -> tuple[float, float] | None:
    """The share of `labelling`'s lean that a weighting removes, and its error."""
    return share_removed(*map(outcome.tally, ["lean.equal", f"lean.{weighting}", f"lean_cut.{weighting}"]))


def _measure(tally: Tally) -> dict[str, Any]:
    low, high = tally.interval or (None, None)
    return {"mean": tally.mean, "mcse": tally.mcse, "ci_low": low, "ci_high": high, "n": tally.n}


def _answer(experiment: Experiment, found: Boundary) -> dict[str, Any]:
    search = experiment.spec.search
    assert search
    others = {key: canonical(value) for key, value in found.visited[0].cell.given.items() if key != search.parameter}
    steps = {"value": found.step, "low": found.low, "high": found.high}
    return {
        "parameters": others,
        **{name: None if step is None else search.value(step) for name, step in steps.items()},
        "side": None if found.step is None else "smallest" if found.rising else "largest",
        "reason": found.reason,
        "method": found.method,
        "replications": sum(estimate.outcome.replications for estimate in found.visited.values()),
    }
