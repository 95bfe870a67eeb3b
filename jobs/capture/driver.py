"""Plans, runs and reports a capture sweep."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.storage import Store
from ...cluster.terminal import warn
from ...cluster.units import Output, Shard
from ..conclusions import undamaged
from ..identities import KEYS
from ..reports.words import counted, listed
from ..specs import load_spec
from . import amendments, outcome
from .checks import check_placebos, placebo_rungs, without_placebos
from .inputs import Inputs
from .shipment import Shipment
from .sizes import describe_sizes, gpu_memory, worker_memory
from .spec import CaptureSpec
from .sweep import Sweep

WRITES = ("activations", "directions", "float32", "inputs", "pairs", "placebos", outcome.SWEEP, *outcome.FILES)
CPU_WORKERS_PER_NODE = 8  # each holds a copy of the model, so a larger node gives each more threads


class _Worker:
    def __init__(self) -> None:
        from ...capture.worker import RungWorker  # torch is imported in the actor alone

        self._rungs = RungWorker()

    def run(self, task: Any, shard: Shard, store: Store) -> Output:
        return Output(*self._rungs.run(task, shard.number, shard.start, Folder(store).read))


def plan(config: Path) -> dict[str, Any]:
    inputs = Inputs(config)
    for name in inputs.spec.directions.keys() - inputs.pairs.keys():
        inputs.given_direction(name)
    files = [*inputs.corpora, *inputs.pairs.values()]
    tokenized = {file: inputs.subject.tokenize(file, inputs.shape, inputs.spec.shard_size) for file in files}
    check_placebos(inputs.subject, placebo_rungs(inputs.subject))
    return describe_sizes(inputs, tokenized)


def run(config: Path, out: str | Path, options: Options) -> dict[str, Any]:
    inputs = Inputs(config)
    job = Job(out, "capture", _Worker, Needs(), options, WRITES, KEYS)
    inputs.subject.hash_ahead()
    sweep, rungs = Sweep(inputs, job), inputs.subject.rungs
    job.needs = Needs(gpu_memory(rungs, sweep.shape), worker_memory(rungs, sweep.shape), CPU_WORKERS_PER_NODE)
    for transcripts, unit in sweep.staged.items():
        if skipped := unit.about["skipped"]:
            left_out = f"{counted(len(skipped), 'conversation')} with no assistant turn"
            warn(f"{transcripts.place}: leaving out {left_out}: {listed(skipped)}")
    for sentence in without_placebos(inputs.subject):
        warn(sentence)
    with job:
        _run_on_record(sweep, job)
        return outcome.conclude(job)


def _run_on_record(sweep: Sweep, job: Job) -> None:
    """A run can be refused as late as for its workers or a direction, and then the earlier description stands."""
    history = amendments.stored_history(job)
    seen = amendments.has_results(job)
    earlier = None if job.published_damage("sweep") else outcome.read_description(job)
    try:
        sweep.run(admitted=lambda: outcome.publish(job, amendments.amended(outcome.description(sweep), history, seen)))
    except InputError:
        if earlier and history and outcome.read_description(job) != earlier:
            outcome.publish(job, earlier | {key: history[key] for key in ("first_plan", "amendments")})
        raise


def portable(config: Path) -> tuple[dict[str, Any], dict[str, Path | bytes]]:
    spec = load_spec(config, CaptureSpec)
    shipment = Shipment(config, spec)
    shipment.document |= {
        "transcripts": list(map(shipment.file_with_fields, spec.transcripts)),
        "directions": {name: shipment.file_with_fields(entry) for name, entry in spec.directions.items()},
    }
    return shipment.document, shipment.files


def report(out: str | Path) -> dict[str, Any]:
    return outcome.conclude(undamaged(out), afresh=True)


def after_failure(out: str | Path) -> None:
    outcome.conclude_failed(out)


def summary(results: Mapping[str, Any]) -> list[str]:
    return [*results["findings"], *results["notes"]]
