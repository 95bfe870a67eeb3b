"""Running experiments on the job protocol, and reading them back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...cluster.errors import WorkFailed
from ...cluster.executor import runs_in_process
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.machine import usable_cores
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.receipts import listed_receipts, read_receipt
from ...cluster.storage import record
from ...sim.task import Inputs
from ..stages.identity_keys import KEYS
from .cells import Cell, Grid
from .experiment import Experiment
from .format1 import check_units
from .known_inputs import ADOPTED, check_unchanged, stored_inputs
from .model_process import ModelProcess
from .questions import answer
from .result_cache import WITH_VALUES, ResultCache
from .tables import TABLES
from .worker import Replicator, code_key

WRITES = ("results.json", "report.html", "values", "figures", *(f"{name}.csv" for name in TABLES))
PLAN = "job/simulation.json"
SEARCH = "job/search.json"  # the method of a search that names none, so that a folder goes on as it began
SHORT_SECONDS = 5  # about what Ray and an actor take to start
LOCAL_SECONDS = 120  # of a user's model on one core, below which Ray's start would be felt
PROCESS_SECONDS = 1  # of work for each model process, or it would not repay its start
LEAST_POOLED = 200  # replications; with fewer, a pooled search's window is too wide to trust a line through it
SHARD_COST = 0.003  # seconds, for its receipt
Answered = list[tuple[Experiment, list[Any]]]
_UNIT_SUFFIX = re.compile(rf"({re.escape(WITH_VALUES)})?(\.\d+-\d+)?$")  # what follows the name of a unit's cell


def checked(
    experiment: Experiment, job: Job | None = None, spare: list[ModelProcess] | None = None
) -> tuple[ResultCache, dict[str, Inputs]]:
    """Refuse all that can be refused before anything is written. Also gives the inputs of units of format 1.

    `spare` is given the trial's process, which has imported the model already.
    """
    experiment = _with_search_method(experiment, job)
    if job and _has_only_failures(experiment, job):
        job = None  # so that the model is tried as for a new folder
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
    cache.measure_paces(experiment.spec.tried, spare)
    cache.shards()
    return cache, adopted


def _with_search_method(experiment: Experiment, job: Job | None) -> Experiment:
    search = experiment.spec.search
    if not search or search.method:
        return experiment
    cannot_pool = experiment.spec.target_mcse or experiment.spec.replications < LEAST_POOLED
    method = "bisection" if cannot_pool else _usual_search(experiment, job)
    spec = experiment.spec.model_copy(update={"search": search.model_copy(update={"method": method})})
    return replace(experiment, spec=spec)


def _usual_search(experiment: Experiment, job: Job | None) -> str:
    """A search that began before its method was recorded is a bisection."""
    if not job:
        return "pooled"
    plans = job.store.get_record(PLAN)
    began = bool(_started_units(experiment, job)) and (plans is None or bool(plans[0]["spec"].get("search")))
    return job.store.get_record(SEARCH) or ("bisection" if began else "pooled")


def _started_units(experiment: Experiment, job: Job) -> dict[str, Cell]:
    """The units with finished shards that this config may read, and their cells."""
    spec = experiment.spec
    cells = {experiment.prefix + cell.name: cell for cell in spec.tried}
    started = sorted({name for name, _, _ in listed_receipts(job.store, experiment.prefix)})
    for unit in filter(None, map(job.unit, started if spec.search and experiment.files else ())):
        cells |= {experiment.prefix + cell.name: cell for cell in spec.on_search(unit.identity["parameters"])}
    owners = {name: _UNIT_SUFFIX.sub("", name) for name in started}
    return {name: cells[owner] for name, owner in owners.items() if owner in cells}


def _has_only_failures(experiment: Experiment, job: Job) -> bool:
    """Whether replications are stored, and every one failed. A mended model may then take their place."""
    found = False
    for name, number, _ in listed_receipts(job.store, experiment.prefix):
        receipt = read_receipt(job.store, name, number)
        if not receipt or receipt.facts["outcome"]["failed"] < receipt.facts["outcome"]["replications"]:
            return False
        found = True
    return found


def run_experiments(
    experiments: Sequence[Experiment],
    out: str | Path,
    options: Options,
    finish: Callable[[Folder, Answered], Any],
    processes: int | None = None,
) -> Any:
    """Compute what is missing, then call `finish` while the folder is still held.

    `processes` is the most that a user's model gets without Ray: by default one for each core.
    """
    spare: list[ModelProcess] = []
    job = Job(out, "simulation", partial(Replicator, options.stall, spare), Needs(), options, WRITES, KEYS)
    may_stay_here = not options.for_actors and options.gpus is None
    caches = []
    adopted: dict[str, Inputs] = {}
    try:
        for experiment in experiments:
            cache, inputs = checked(experiment, job, spare if may_stay_here else None)
            caches.append(cache)
            adopted |= inputs
        job.needs = _needs(caches, processes)
        if not runs_in_process(job.needs, options):
            _close(spare)
        return _run_job(job, caches, adopted, finish)
    finally:
        _close(spare)


def _close(processes: list[ModelProcess]) -> None:
    while processes:
        processes.pop().close()


def _needs(caches: Sequence[ResultCache], processes: int | None) -> Needs:
    work = [cache.most_work() for cache in caches]
    seconds = sum(seconds + shards * SHARD_COST for _, shards, seconds in work)
    if not all(cache.experiment.files for cache in caches):
        return Needs(short=seconds < SHORT_SECONDS)
    worthwhile = int(seconds / PROCESS_SECONDS)
    threads = min(worthwhile, processes or usable_cores()) if worthwhile > 1 else 1
    return Needs(short=seconds < LOCAL_SECONDS, threads=threads)


def _run_job(
    job: Job, caches: Sequence[ResultCache], adopted: dict[str, Inputs], finish: Callable[[Folder, Answered], Any]
) -> Any:
    experiments = [cache.experiment for cache in caches]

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
        for cache in (cache for cache in caches if cache.folder is None):
            cache.folder = job
            if _has_only_failures(cache.experiment, job):  # else another driver has been here meanwhile
                job.forget(cache.experiment.prefix)
        for own in (cache.experiment for cache in caches if cache.experiment.files):
            job.publish("code", {code_key(own.shipped_checksums[name]): data for name, data in own.shipped.items()})
        if adopted:
            job.publish("inputs", {ADOPTED: record((job.store.get_record(ADOPTED) or {}) | adopted)})
        if experiments[0].spec.search and not job.store.holds(SEARCH):
            job.publish("search", {SEARCH: record(_usual_search(experiments[0], job))})
        answers = answer(caches, supply)
        plans = [
            {"spec": each.spec.model_dump(exclude_unset=True), "prefix": each.prefix, "code": each.checksums}
            | ({"function": each.function} if each.function else {})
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
        Experiment(
            Grid.model_validate(plan["spec"]),
            checksums=plan["code"],
            prefix=plan["prefix"],
            finished=True,
            function=plan.get("function", {}),
        )
        for plan in plans
    ]


def read_experiments(folder: Folder) -> Answered:
    experiments = stored_experiments(folder)
    answers = answer([ResultCache(experiment, folder) for experiment in experiments], lambda wanted: None)
    return list(zip(experiments, answers, strict=True))
