"""The feedback paper's simulated figures, each beside the same figure from this run."""

import math
from typing import Any

from ...configs import EXAMPLES
from ...sim.tally import share_removed
from ...stats.power import detectable_effect, people_needed, t_power
from ..inputs.specs import Spec, load_spec
from ..reports.words import MISSING
from .experiment import Experiment, load_experiment
from .findings import Json, aligned, with_error
from .pipeline import Answered
from .result import lean_removed, results_of
from .stopping_rules import CellEstimate

FOLDER = EXAMPLES / "feedback-paper"
CONFIGS = ("config", "curves", "sample-size", "side-bias", "labelling")
HEADINGS = ["Figure", "The paper", "Its likely error", "This run"]
Stated = int | float | str | None


class PaperFigure(Spec):
    name: str
    cell: dict[str, Any]
    paper: Stated = None
    of: int | None = None
    measure: str = ""
    weighting: str | None = None
    against: dict[str, Any] | None = None
    percent: bool = False


class Section(Spec):
    title: str
    config: str
    rows: list[PaperFigure]


class PowerTable(Spec):
    effect: float
    spreads: list[float]
    power: dict[int, list[Stated]]
    people_needed: list[Stated]
    detectable: dict[int, list[Stated]]


class Figures(Spec):
    figures: list[Section]
    power_table: PowerTable


def experiments() -> list[Experiment]:
    return [load_experiment(FOLDER / f"{name}.yaml", prefix=f"{name}/") for name in CONFIGS]


def results(answered: Answered) -> Json:
    stated = load_spec(FOLDER / "figures.yaml", Figures)
    estimates = {experiment.prefix.rstrip("/"): answers for experiment, answers in answered}
    figures = [
        {"section": section.title, **_simulated(row, estimates[section.config])}
        for section in stated.figures
        for row in section.rows
    ]
    runs = {experiment.prefix.rstrip("/"): results_of(experiment, answers) for experiment, answers in answered}
    return {"kind": "simulation", "figures": [*figures, *_closed_form(stated.power_table)], "configs": runs}


def _simulated(row: PaperFigure, estimates: list[CellEstimate]) -> Json:
    outcome, before = (
        next((e.outcome for e in estimates if e.cell.given == cell), None) for cell in (row.cell, row.against)
    )
    assert outcome
    if row.weighting:
        found = lean_removed(outcome, row.weighting)
    elif before:
        found = share_removed(before.tally(row.measure), outcome.tally(row.measure))
    else:
        found = outcome.tally(row.measure).mean, outcome.tally(row.measure).mcse
    mean, mcse = (value and value * (100 if row.percent else 1) for value in found or (None, None))
    return {
        "name": row.name,
        "paper": row.paper,
        "paper_replications": row.of,
        "paper_mcse": row.of and mcse and mcse * math.sqrt(outcome.replications / row.of),
        "mean": mean,
        "mcse": mcse,
        "replications": outcome.replications,
    }


def _closed_form(table: PowerTable) -> list[Json]:
    effect = table.effect
    spreads = table.spreads
    lines = [
        (f"power at {n} people, %", stated, 100 * t_power(effect, spreads, n)) for n, stated in table.power.items()
    ]
    lines += [("people needed for 80% power", table.people_needed, people_needed(effect, spreads))]
    lines += [
        (f"smallest drift at {n} people", row, detectable_effect(spreads, n)) for n, row in table.detectable.items()
    ]
    blank = {"section": "Power by spread, in closed form", "paper_replications": None, "paper_mcse": None, "mcse": None}
    return [
        blank | {"name": f"Spread {spread:g}: {name}", "paper": paper, "mean": round(value, 2), "replications": None}
        for name, stated, ours in lines
        for spread, paper, value in zip(spreads, stated, ours.tolist(), strict=True)
    ]


def tables(results: Json) -> dict[str, list[list[str]]]:
    """Rows under `HEADINGS`, by section."""
    sections: dict[str, list[list[str]]] = {}
    for figure in results["figures"]:
        paper = MISSING if figure["paper"] is None else str(figure["paper"])
        error = f"± {figure['paper_mcse']:.2g}" if figure["paper_mcse"] else ""
        sections.setdefault(figure["section"], []).append([figure["name"], paper, error, with_error(figure)])
    return sections


def summary(results: Json) -> list[str]:
    rows = [HEADINGS]
    for title, section in tables(results).items():
        rows += [[title, "", "", ""], *([f"  {name}", *rest] for name, *rest in section)]
    return [line.rstrip() for line in aligned(rows)]
