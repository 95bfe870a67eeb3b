"""results.json. Nothing in it depends on where, when or in what pieces the replications ran."""

from typing import Any

from ...sim.feedback import WEIGHTINGS
from ...sim.tally import Tally, share_removed
from ...sim.totals import Totals
from .experiment import Experiment
from .spec import canonical
from .stopping_rules import READINGS, Boundary, CellEstimate


def results_of(experiment: Experiment, answers: list[Any]) -> dict[str, Any]:
    spec = experiment.spec
    results: dict[str, Any] = {"kind": "simulation", "model": experiment.model, "seed": spec.seed}
    results |= {"code": experiment.checksums} if experiment.checksums else {}
    results |= {"target_mcse": spec.target_mcse} if spec.target_mcse else {}
    if not spec.search:
        return results | {"cells": [_cell(experiment, estimate) for estimate in answers]}
    searches = [answers[first : first + len(READINGS)] for first in range(0, len(answers), len(READINGS))]
    visited = [sorted({s: e for each in search for s, e in each.visited.items()}.items()) for search in searches]
    question = spec.search.model_dump(exclude_none=True) | {"step": float(spec.search.stride)}
    return results | {
        "cells": [_cell(experiment, estimate) for steps in visited for _, estimate in steps],
        "search": canonical(question) | {"answers": [_answer(experiment, *search) for search in searches]},
    }


def _cell(experiment: Experiment, estimate: CellEstimate) -> dict[str, Any]:
    outcome = estimate.outcome
    name = experiment.prefix + estimate.cell.name
    cell = {
        "name": name,
        "parameters": {key: canonical(value) for key, value in estimate.cell.given.items()},
        "replications": outcome.replications,
        "failed": outcome.failed,
        "measures": {measure: _measure(tally) for measure, tally in outcome.measures.items()},
    }
    for measure, count in outcome.infinite.items():
        cell["measures"][measure]["infinite"] = count
    if estimate.precise is not None:
        cell["target_reached"] = estimate.precise
    if error := outcome.first_error:
        cell["first_error"] = {**error, "replay": f"rungway replay . {name} {error['replication']}"}
    if experiment.model == "labelling":
        shares = {name: lean_removed(outcome, name) or (None, None) for name in WEIGHTINGS[1:]}
        cell["lean_removed"] = {name: {"mean": mean, "mcse": mcse} for name, (mean, mcse) in shares.items()}
    return cell


def lean_removed(outcome: Totals, weighting: str) -> tuple[float, float] | None:
    """The share of `labelling`'s lean that a weighting removes, and its error."""
    return share_removed(*map(outcome.tally, ["lean.equal", f"lean.{weighting}", f"lean_cut.{weighting}"]))


def _measure(tally: Tally) -> dict[str, Any]:
    low, high = tally.interval or (None, None)
    return {"mean": tally.mean, "mcse": tally.mcse, "ci_low": low, "ci_high": high, "n": tally.n}


def _answer(experiment: Experiment, found: Boundary, *by_interval: Boundary) -> dict[str, Any]:
    search = experiment.spec.search
    assert search
    others = {key: canonical(value) for key, value in found.visited[0].cell.given.items() if key != search.parameter}
    if found.step is None:
        return {"parameters": others, "value": None, "low": None, "high": None, "side": None, "reason": found.reason}
    # The optimistic end of the measure's interval meets the target on the near side of the answer.
    ends = by_interval[::-1] if found.rising == (search.at_least is not None) else by_interval
    low, high = (
        None if end.step is None else search.value(outer(end.step, found.step))
        for end, outer in zip(ends, (min, max), strict=True)
    )
    side = "smallest" if found.rising else "largest"
    return {
        "parameters": others,
        "value": search.value(found.step),
        "low": low,
        "high": high,
        "side": side,
        "reason": None,
    }
