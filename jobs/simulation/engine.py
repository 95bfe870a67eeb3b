"""Running experiments on the job protocol, and reading them back."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...cluster.errors import WorkFailed
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.receipts import listed_receipts
from ...cluster.storage import record
from ..format1.simulation import check_units
from ..identities import KEYS
from .cells import Cell, Grid
from .experiment import Experiment
from .known_inputs import ADOPTED, check_unchanged, stored_inputs
from .ledger import WITH_VALUES, Ledger
from .questions import answer
from .task import Inputs
from .worker import Replicator, code_key

WRITES = ("results.json", "report.html", "values")
PLAN = "job/simulation.json"
Answered = list[tuple[Experiment, list[Any]]]
_UNIT_SUFFIX = re.compile(rf"({re.escape(WITH_VALUES)})?(\.\d+-\d+)?$")  # what follows the name of a unit's cell


def checked(experiment: Experiment, job: Job | None = None) -> tuple[Ledger, dict[str, Inputs]]:
    """Refuse all that can be refused before anything is written. Also gives the inputs of units of format 1."""
    ledger = Ledger(experiment, job)
    adopted = {}
    if job:
        units = _started_units(experiment, job)
        for name, cell in units.items():
            job.check(name, ledger.identity(cell))
        if experiment.files:
            ledger.add_inputs(stored_inputs(experiment, job, list(units)))
            old = [(unit, cell) for name, cell in units.items() if (unit := job.unit(name)) and unit.format == 1]
            read = check_units(ledger.experiment, job, old) if old else {}
            ledger.add_inputs(read)
            adopted = {unit.name: read for unit, _ in old if read}
    ledger.measure_paces(experiment.spec.tried)
    ledger.shards()
    return ledger, adopted


def _started_units(experiment: Experiment, job: Job) -> dict[str, Cell]:
    """The units with finished shards that this config may read, and their cells."""
    spec = experiment.spec
    cells = {experiment.prefix + cell.name: cell for cell in spec.tried}
    started = sorted({name for name, _, _ in listed_receipts(job.store, experiment.prefix)})
    for unit in filter(None, map(job.unit, started if spec.search and experiment.files else ())):
        cells |= {experiment.prefix + cell.name: cell for cell in spec.on_search(unit.identity["parameters"])}
    owners = {name: _UNIT_SUFFIX.sub("", name) for name in started}
    return {name: cells[owner] for name, owner in owners.items() if owner in cells}


def run_experiments(
    experiments: Sequence[Experiment], out: str | Path, options: Options, finish: Callable[[Folder, Answered], Any]
) -> Any:
    """Compute what is missing, then call `finish` while the folder is still held."""
    worker = partial(Replicator, options.stall)
    job = Job(out, "simulation", worker, Needs(), options, WRITES, KEYS)
    ledgers = []
    adopted: dict[str, Inputs] = {}
    for experiment in experiments:
        ledger, inputs = checked(experiment, job)
        ledgers.append(ledger)
        adopted |= inputs

    def supply(wanted: list[tuple[Ledger, Cell, int]]) -> None:
        for ledger, cell, _ in wanted:
            ledger.measure_paces([cell])
        try:
            job.run([unit for ledger, cell, count in wanted for unit in ledger.units(cell, count)])
        except WorkFailed:  # a worker stops at a changed input, which is the user's to mend
            for ledger in ledgers:
                check_unchanged(ledger.experiment, job, ledger.experiment.inputs)
            raise

    with job:
        for own in (ledger.experiment for ledger in ledgers if ledger.experiment.files):
            job.publish("code", {code_key(own.shipped_checksums[name]): data for name, data in own.shipped.items()})
        if adopted:
            job.publish("inputs", {ADOPTED: record((job.store.get_record(ADOPTED) or {}) | adopted)})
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
        Experiment(Grid.model_validate(plan["spec"]), checksums=plan["code"], prefix=plan["prefix"], finished=True)
        for plan in plans
    ]


def read_experiments(folder: Folder) -> Answered:
    experiments = stored_experiments(folder)
    answers = answer([Ledger(experiment, folder) for experiment in experiments], lambda wanted: None)
    return list(zip(experiments, answers, strict=True))
