"""Running experiments on the job protocol, and reading them back."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.storage import record
from ..identities import KEYS
from .cells import Cell, Grid
from .experiment import Experiment
from .ledger import WITH_VALUES, Ledger
from .questions import answer
from .worker import Replicator, code_key

PLAN = "job/simulation.json"
Answered = list[tuple[Experiment, list[Any]]]


def checked(experiment: Experiment, job: Job | None = None) -> Ledger:
    """Refuse all that can be refused before anything is written."""
    spec, ledger = experiment.spec, Ledger(experiment, job)
    far_ends = [spec.searched(cell, spec.search.last) for cell in spec.cells] if spec.search else []
    if job:
        for cell, suffix in product([*spec.cells, *far_ends], ["", WITH_VALUES]):
            job.check(experiment.prefix + cell.name + suffix, experiment.identity(cell))
    ledger.measure_paces([*spec.cells, *far_ends])
    ledger.shards()
    return ledger


def run_experiments(
    experiments: Sequence[Experiment], out: str | Path, options: Options, finish: Callable[[Folder, Answered], Any]
) -> Any:
    """Compute what is missing, then call `finish` while the folder is still held."""
    job = Job(out, "simulation", Replicator, Needs(), options, ("results.json", "report.html", "values"), KEYS)
    ledgers = [checked(experiment, job) for experiment in experiments]

    def supply(wanted: list[tuple[Ledger, Cell, int]]) -> None:
        for ledger, cell, _ in wanted:
            ledger.measure_paces([cell])
        job.run([unit for ledger, cell, count in wanted for unit in ledger.units(cell, count)])

    with job:
        for experiment in (each for each in experiments if each.files):
            job.publish("code", {code_key(experiment.checksums[name]): data for name, data in experiment.files.items()})
        answers = answer(ledgers, supply)
        plans = [
            {"spec": each.spec.model_dump(exclude_unset=True), "prefix": each.prefix, "code": each.checksums}
            for each in experiments
        ]
        job.publish("simulation", {PLAN: record(plans)})
        return finish(job, list(zip(experiments, answers, strict=True)))


def stored_experiments(folder: Folder) -> list[Experiment]:
    """The experiments of the last run that finished."""
    plans = folder.store.get_record(PLAN)
    if plans is None:
        raise folder.not_finished("the simulation is not finished")
    return [
        Experiment(Grid.model_validate(plan["spec"]), checksums=plan["code"], prefix=plan["prefix"]) for plan in plans
    ]


def read_experiments(folder: Folder) -> Answered:
    experiments = stored_experiments(folder)
    answers = answer([Ledger(experiment, folder) for experiment in experiments], lambda wanted: None)
    return list(zip(experiments, answers, strict=True))
