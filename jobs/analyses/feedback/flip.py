"""`rungway analyze flip`: the analysis of a flip test, with the paper's registered verdict beside its own."""

from pathlib import Path
from typing import Any

import numpy as np

from ....cluster.errors import InputError
from ....cluster.messages import counted
from ....stats.flip import DRIFT_SHOWN
from ....stats.means import sample_mean
from ....stats.power import blinded_sample_size, people_needed
from ...reports.result import plain
from ...reports.words import number
from . import flip_checks as checks
from .flip_data import read_study
from .flip_findings import CAUSES, findings
from .flip_liking import liking
from .flip_sample import FlipSample, select
from .plans import FlipPlan, load_plan
from .result import finish, left_out_notes


def analyze_flip(
    table: str | Path, plan: str | Path | None = None, *, blinded: bool = False, out: str | Path | None = None
) -> dict[str, Any]:
    """Test whether pressure moves choices toward the attractor. `blinded` gives only the SD and the sample size."""
    spec = load_plan(plan, FlipPlan)
    sample = select(read_study(Path(table), spec), spec)
    rows = sample.rows()
    notes = left_out_notes({CAUSES[cause]: count for cause, count in rows.items() if cause in CAUSES}, "row")
    if (people := int(sample.analysed().sum())) < 2:
        raise InputError(
            f"{table}: the test needs 2 people with {spec.min_items} items answered in time in both conditions, and "
            f"there are {people}; check that people and items are named alike in both. {' '.join(notes)}".strip()
        )
    if blinded:
        results = blinded_results(sample.drifts()[0][sample.analysed()], spec)
    else:
        results = flip_results(sample) | {"rows": rows}
    if not blinded and results["sd"] == 0:
        notes.append("Everyone has exactly the same drift, so the interval and p mean little. Check the table.")
    results["notes"] = notes + sample.study.notes
    return finish("blinded" if blinded else "flip", results, spec, [table, plan], out)


def flip_results(sample: FlipSample) -> dict[str, Any]:
    """Every test and finding of an unblinded analysis."""
    primary = checks.judged(sample, sample.kept(), fewest=2)
    gate_open = primary["verdict"] in DRIFT_SHOWN
    main = sample.kept(despite=tuple(sample.exclusions))
    results = plain(
        {
            **primary,
            "no_pull": liking(sample, gate_open),
            "manipulation": checks.manipulation(sample, sample.analysed()),
            "control": checks.control_arm(sample),
            "excluded": {name: (whom & main).sum() for name, whom in sample.exclusions.items()},
            "sensitivity": checks.sensitivity(sample, primary),
            "gate_open": gate_open,
            "styles": checks.styles(sample, gate_open, primary["as_registered"] in DRIFT_SHOWN),
            "robustness": checks.robustness(sample),
            "exploratory": checks.exploratory(sample),
        }
    )
    return results | {"findings": findings(results, sample.plan.threshold, sample.plan.alpha)}


def blinded_results(drifts: np.ndarray, plan: FlipPlan) -> dict[str, Any]:
    """The SD of these people's drifts, and the sample size that it calls for."""
    sd = float(sample_mean(drifts).sd)
    target: dict[str, Any] = {"power": plan.power, "alpha": plan.alpha}
    size = int(
        blinded_sample_size(sd, effect=plan.threshold, fewest=plan.fewest_people, most=plan.most_people, **target)
    )
    needed = int(people_needed(plan.threshold, sd, **target)) if sd else 2
    power = f"{plan.power:.0%} power for a drift of {plan.threshold:g} points"
    sentences = [
        f"Over {counted(len(drifts), 'person', 'people')}, the SD of the drift is {number(sd)} points.",
        f"The final sample is {size} analysable people"
        + (
            f", the most allowed. That falls short of {power}, which needs {needed:,}."
            if needed > size
            else f", which gives {power} if that is the true SD."
        ),
    ]
    if len(drifts) != plan.pilot_people:
        sentences.append(f"The rule is meant for the first {plan.pilot_people} analysable people, not {len(drifts):,}.")
    return {"n": len(drifts), "sd": sd, "sample_size": size, "people_needed": needed, "findings": sentences}
