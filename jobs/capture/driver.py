"""Plans, runs and reports a capture sweep."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.storage import Store
from ...cluster.units import Output, Shard
from ..reports.words import counted, listed
from ..specs import load_spec, read_yaml
from . import outcome
from .inputs import Inputs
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
    return describe_sizes(inputs, {file: inputs.tokenize(file, inputs.spec.shard_size).about for file in files})


def run(config: Path, out: str | Path, options: Options) -> dict[str, Any]:
    inputs = Inputs(config)
    job = Job(out, "capture", _Worker, Needs(), options, WRITES)
    sweep = Sweep(inputs, job)
    job.needs = Needs(
        gpu_memory(inputs.rungs, sweep.shape), worker_memory(inputs.rungs, sweep.shape), CPU_WORKERS_PER_NODE
    )
    for transcripts, unit in sweep.staged.items():
        if skipped := unit.about["skipped"]:
            left_out = f"{counted(len(skipped), 'conversation')} with no assistant turn"
            print(f"{transcripts.path}: leaving out {left_out}: {listed(skipped)}", file=sys.stderr)
    with job:
        sweep.run(admitted=lambda: job.publish("sweep", outcome.description(sweep)))
        return outcome.current(job) or outcome.write(job)


def portable(config: Path) -> tuple[dict[str, Any], dict[str, Path | bytes]]:
    """Weights are not shipped, so a model's folder must have the same path on the cluster."""
    spec, document, files = load_spec(config, CaptureSpec), read_yaml(config), {}

    def shipped(path: Path) -> str:
        files[name := f"files/{len(files)}/{path.name}"] = path
        return name

    def located(name: str) -> str:
        folder = config.parent / Path(name).expanduser()
        return str(folder.absolute()) if folder.is_dir() else name

    document |= {
        "model": located(spec.model),
        "rungs": [
            rung.model_dump() | {"checkpoint": located(rung.checkpoint)} if rung.checkpoint else rung.name
            for rung in spec.rungs
        ],
        "transcripts": list(map(shipped, spec.transcripts)),
        "directions": {name: shipped(path) for name, path in spec.directions.items()},
        "chat_template": spec.chat_template and shipped(spec.chat_template),
    }
    return document, files


def report(out: str | Path) -> dict[str, Any]:
    folder = Folder(out)
    for problem in folder.damage():
        raise folder.not_finished(problem)
    return outcome.write(folder)


def summary(results: Mapping[str, Any]) -> list[str]:
    return [*results["findings"], *results["notes"]]
