"""The scan stage: a unit replays stored tokens through the reference with each part in turn taken from a rung."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from ...capture.rungs import Rung, Scope
from ...capture.store import ScanLayout
from ...capture.task import ENGINE_VERSION, OUTPUTS_VERSION, ScanTask
from ...capture.token_choices import array_name
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from .subject import Subject
from .worker import ModelCache


@dataclass(frozen=True)
class Scan:
    rung: Rung  # in float32, as a scan computes
    by: str
    parts: Mapping[int | str, Scope]
    layer: int  # at which the shift is measured

    def unit_name(self, corpus: str, reference: Rung) -> str:
        return f"scans/{corpus}/{reference.name}/{self.rung.name}/{self.by}"

    def passes(self, layers: int) -> float:
        """How many whole passes it costs."""
        return 1 + sum(1 - scope.first_layer / layers for scope in self.parts.values())


@dataclass(frozen=True)
class ScanStageTask:
    task: ScanTask

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        task = self.task
        scanner = models.get(("scan", task.reference, task.rung), self._load)
        return Output(*scanner.run(task, shard.number, shard.start, folder.read))

    def _load(self, _stack: ExitStack) -> Any:
        from ...capture.scan import Scanner

        return Scanner(self.task)


def scan_unit(subject: Subject, scan: Scan, corpus: str, tokens: Unit, hidden: int, measured: str) -> Unit:
    reference = subject.rungs[0]
    name = scan.unit_name(corpus, reference)
    identity = {
        **subject.rung_identity(scan.rung),
        **tokens.identity,
        "reference": fingerprint(subject.rung_identity(reference)),
        "layers": [scan.layer],
        "capture_version": ENGINE_VERSION,
        "outputs_version": OUTPUTS_VERSION,
    }
    single_tokens = [] if measured == "mean" else [measured]
    identity |= {"measure_pooling": measured} if single_tokens else {}
    read = {"single_tokens": single_tokens, "measured": array_name(measured), "labels": tokens.about.get("labels", {})}
    layout = ScanLayout(
        f"{name}.zarr", tokens.size, tokens.shard_size, [scan.layer], hidden, parts=list(scan.parts), **read
    )
    weights = [subject.weights(rung.source) for rung in (reference, scan.rung)]
    task = ScanTask(reference, weights[0], scan.rung, weights[1], scan.parts, tokens.name, layout)
    about = {"tokens": tokens.about["tokens"]}
    return Unit(name, identity, tokens.size, tokens.shard_size, ScanStageTask(task), f"scan {scan.rung.name}", about)


def admit_scans(job: Job, units: Sequence[Unit]) -> None:
    job.admit(units)
    for unit in units:
        job.publish(unit.name, unit.task.task.layout.frame())
