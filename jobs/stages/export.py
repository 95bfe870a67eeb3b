"""The export stage: checkpoints/RUNG holds a quantized rung's weights, rounded once for every engine."""

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...capture.checkpoints import checked_folder, gguf_parts, matching, weights_digest, weights_folder
from ...capture.rungs import Rung, Source
from ...cluster.errors import WorkFailed
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.progress import progress
from ...cluster.scratch import scratch_folder
from ...cluster.units import Output, Shard, Unit
from .format1 import is_partial_export
from .stored import facts_of, files_of
from .subject import Subject
from .worker import ModelCache

EXPORT_BYTES = 2**31  # in each shard, about


@dataclass(frozen=True)
class Weights:
    """A rung with the digest of its weights, which are the run's own `exported` files if it has any."""

    rung: Rung
    digest: str
    exported: Sequence[str] = ()

    def fetched(self, folder: Folder, stack: ExitStack) -> Rung:
        """The rung as a folder on this machine that needs no rounding, once its digest is seen to be right."""
        source = self.rung.source
        prefix = posixpath.commonpath(self.exported) if self.exported else ""
        if self.exported and folder.store.folder:
            source = Source(str(folder.store.folder / prefix))
        elif self.exported:
            source = Source(str(stack.enter_context(scratch_folder())))
            for key in self.exported:
                path = Path(source.folder, posixpath.relpath(key, prefix))
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(folder.read(key))
        return Rung(self.rung.name, Source(str(checked_folder(source, self.digest))), self.rung.dtype)


@dataclass(frozen=True)
class ExportTask:
    """Each shard takes every `shards`th file."""

    unit: str
    weights: Weights
    shards: int

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        into, facts = models.get(self, self._export)
        paths = matching(into, ["**/*"])[shard.number :: self.shards]
        return Output({f"{self.unit}/{path.relative_to(into).as_posix()}": path.read_bytes() for path in paths}, facts)

    def _export(self, stack: ExitStack) -> tuple[Path, dict[str, Any]]:
        from ...capture.export import export

        into = stack.enter_context(scratch_folder())
        rung = self.weights.rung
        progress.info("exporting %s", rung.name)
        facts = export(checked_folder(rung.source, self.weights.digest), rung, into)
        return into, {**facts, "digest": weights_digest(into)}


def export_units(job: Job, subject: Subject, rungs: Iterable[Rung]) -> list[Unit]:
    """For those of the rungs that are made in memory. A steered rung shares the unit of its unsteered weights."""
    units = []
    for rung in (rung for rung in dict.fromkeys(map(subject.unsteered, rungs)) if rung.is_made_in_memory):
        name = f"checkpoints/{rung.name}"
        stored = job.unit(name) if job.started(name) else None
        if stored and is_partial_export(job, stored):
            job.discard(name)
        shards = stored.size if stored else _shard_count(rung)
        task = ExportTask(name, Weights(rung, subject.weights(rung.source)), shards)
        units.append(Unit(name, subject.rung_identity(rung), shards, 1, task, f"export {rung.name}"))
    return units


def weights_of(job: Job, subject: Subject, rung: Rung) -> Weights:
    """Once it is exported, if it needs to be. They are not steered."""
    rung = subject.unsteered(rung)
    if not rung.is_made_in_memory:
        return Weights(rung, subject.weights(rung.source))
    name = f"checkpoints/{rung.name}"
    digest, *others = {facts["digest"] for facts in facts_of(job, name)}
    if others:
        job.discard(name)
        raise WorkFailed(f"two versions of transformers wrote parts of {name}; run again to export it afresh")
    return Weights(rung, digest, list(files_of(job, name)))


def _shard_count(rung: Rung) -> int:
    if rung.source.gguf:  # about four times as large once it is dequantized
        return 1 + 4 * sum(path.stat().st_size for path in gguf_parts(rung.source.gguf)) // EXPORT_BYTES
    return 1 + sum(path.stat().st_size for path in weights_folder(rung.source).glob("*.*")) // EXPORT_BYTES
