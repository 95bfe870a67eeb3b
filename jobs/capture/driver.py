"""Plans, runs and reports a capture sweep."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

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
from . import outcome
from .inputs import Inputs
from .shipment import Shipment
from .sizes import describe_sizes, gpu_memory, worker_memory
from .spec import CaptureSpec
from .sweep import Sweep

WRITES = ("activations", "directions", "inputs", "pairs", outcome.SWEEP, *outcome.FILES)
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
    tokenized = {file: inputs.subject.tokenize(file, inputs.shape, inputs.spec.shard_size).about for file in files}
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
    with job:
        sweep.run(admitted=lambda: job.publish("sweep", outcome.description(sweep)))
        return outcome.conclude(job)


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
