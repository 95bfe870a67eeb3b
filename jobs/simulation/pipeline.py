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
from ...sim.task import Inputs
from ..stages.identity_keys import KEYS
from .cells import Cell, Grid
from .experiment import Experiment
from .format1 import check_units
from .known_inputs import ADOPTED, check_unchanged, stored_inputs
from .result_cache import WITH_VALUES, ResultCache
from .stopping_rules import answer
from .worker import Replicator, code_key

WRITES = ("results.json", "report.html", "values")
PLAN = "job/simulation.json"
SHORT_SECONDS = 5  # about what Ray and an actor take to start
SHARD_COST = 0.003  # seconds, for its receipt
Answered = list[tuple[Experiment, list[Any]]]
_UNIT_SUFFIX = re.compile(rf"({re.escape(WITH_VALUES)})?(\.\d+-\d+)?$")  # what follows the name of a unit's cell


def checked(experiment: Experiment, job: Job | None = None) -> tuple[ResultCache, dict[str, Inputs]]:
    """Refuse all that can be refused before anything is written. Also gives the inputs of units of format 1."""
    cache = ResultCache(experiment, job)
    adopted = {}
    if job:
        units = _started_units(experiment, job)
        for name, cell in units.items():
            job.check(name, cache.identity(cell))
        if experiment.files:
            cache.add_inputs(stored_inputs(experiment, job, list(units)))
            old = [(unit, cell) for name, cell in units.items() if (unit := job.unit(name)) and unit.format == 1]
            read = check_units(cache.experiment, job, old) if old else {}
            cache.add_inputs(read)
            adopted = {unit.name: read for unit, _ in old if read}
    cache.measure_paces(experiment.spec.tried)
    cache.shards()
    return cache, adopted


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
    caches = []
    adopted: dict[str, Inputs] = {}
    for experiment in experiments:
        cache, inputs = checked(experiment, job)
        caches.append(cache)
        adopted |= inputs
    work = [cache.most_work() for cache in caches]
    job.needs = Needs(short=sum(seconds + shards * SHARD_COST for _, shards, seconds in work) < SHORT_SECONDS)

    def supply(wanted: list[tuple[ResultCache, Cell, int]]) -> None:
        for cache, cell, _ in wanted:
            cache.measure_paces([cell])
        try:
            job.run([unit for cache, cell, count in wanted for unit in cache.units(cell, count)])
        except WorkFailed:  # a worker stops at a changed input, which is the user's to mend
            for cache in caches:
                check_unchanged(cache.experiment, job, cache.experiment.inputs)
            raise

    with job:
        for own in (cache.experiment for cache in caches if cache.experiment.files):
            job.publish("code", {code_key(own.shipped_checksums[name]): data for name, data in own.shipped.items()})
        if adopted:
            job.publish("inputs", {ADOPTED: record((job.store.get_record(ADOPTED) or {}) | adopted)})
        answers = answer(caches, supply)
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
    answers = answer([ResultCache(experiment, folder) for experiment in experiments], lambda wanted: None)
    return list(zip(experiments, answers, strict=True))
