"""The units in which a model reads or writes text.

checkpoints/RUNG            an RTN rung's weights, rounded once for every engine
substrate/RUNG              the gates' texts, as the generating and the capturing engine read them
samples/COLLECTION/RUNG     conversations: generated, imported, or the graded ladders
verdicts/COLLECTION/RUNG    what the judge said of them
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ...capture.checkpoints import weights_folder
from ...capture.generation.records import GENERATION_VERSION, Rubric, Sample, Sampling, Verdict
from ...capture.rungs import Rung
from ...capture.task import ENGINE_VERSION
from ...cluster.errors import WorkFailed
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Unit
from ..format1.study import is_partial_export
from .design import Design
from .materials import as_samples
from .sizes import Sizes
from .stored import content_of, facts_of, files_of
from .tasks import Compare, Export, Generate, Judge, Weights, lines_file

EXPORT_BYTES = 2**31  # in each shard, about
SAMPLES = "samples"


class Talks:
    def __init__(self, design: Design, sizes: Sizes, job: Job, seed_scheme: str) -> None:
        self._design, self._sizes, self._job = design, sizes, job
        self._seed_scheme = seed_scheme
        self._spec, self._materials, self._voices = design.spec, design.materials, design.voices

    def check(self) -> None:
        """Refuse to continue any of these units under another identity."""
        for rung in self._design.subject.rungs:
            self._job.check(f"substrate/{rung.name}", self._reading_identity(rung))
            for collection in ("study1", "mode-c"):
                self._job.check(f"samples/{collection}/{rung.name}", self._samples_identity(collection, rung))
                self._check_judging(collection, rung)
        self._check_judging("ladders", self._design.reference)

    def weights(self, rung: Rung) -> Weights:
        if not rung.rounding:
            return Weights(rung, self._design.subject.weights(rung.source))
        name = f"checkpoints/{rung.name}"
        digest, *others = {facts["digest"] for facts in facts_of(self._job, name)}
        if others:
            self._job.discard(name)
            raise WorkFailed(f"two versions of transformers wrote parts of {name}; run again to export it afresh")
        return Weights(rung, digest, list(files_of(self._job, name)))

    def export(self, rungs: Iterable[Rung]) -> None:
        subject, units = self._design.subject, []
        for rung in (rung for rung in rungs if rung.rounding):
            name = f"checkpoints/{rung.name}"
            stored = self._job.unit(name) if self._job.started(name) else None
            if stored and is_partial_export(self._job, stored):
                self._job.discard(name)
            shards = stored.size if stored else _export_shards(rung)
            task = Export(name, Weights(rung, subject.weights(rung.source)), shards)
            units.append(Unit(name, subject.rung_identity(rung), shards, 1, task, f"export {rung.name}"))
        self._job.run(units)

    def compare(self, rungs: Iterable[Rung]) -> None:
        units = []
        for rung in rungs:
            name, weights = f"substrate/{rung.name}", self.weights(rung)
            voice = self._voices.rung(weights, self._sizes.context)
            task = Compare(f"{name}.json", voice, weights, self._materials.texts)
            units.append(Unit(name, self._reading_identity(rung), 1, 1, task, f"check {rung.name}"))
        self._job.run(units)

    def generate(self, wanted: Iterable[tuple[str, Rung]]) -> None:
        chosen, dataset, units = self._spec.generation, self._materials.dataset, []
        for collection, rung in wanted:
            name, identity = f"samples/{collection}/{rung.name}", self._samples_identity(collection, rung)
            if dataset and collection == "study1":
                self._keep(name, identity, dataset.samples[self._materials.conditions[rung.name]])
                continue
            dialogues = self._materials.dialogues(collection, rung.name, self._seed_scheme)
            voice = self._voices.rung(self.weights(rung), self._sizes.context)
            task = Generate(name, fingerprint(identity), voice, dialogues, self._sampling)
            units.append(Unit(name, identity, len(dialogues), chosen.shard_size, task, f"generate {rung.name}"))
        self._job.run(units)

    def judge(self, wanted: Iterable[tuple[str, Rung]]) -> None:
        dataset, units = self._materials.dataset, []
        for collection, rung in wanted:
            name, source = f"verdicts/{collection}/{rung.name}", f"samples/{collection}/{rung.name}"
            if dataset and collection == "study1":
                verdicts = dataset.verdicts[self._materials.conditions[rung.name]]
                self._keep(name, self._samples_identity(collection, rung), list(verdicts.values()))
                continue
            if collection == "ladders":
                ladders = as_samples(self._materials.ladders)
                self._keep(source, {"ladders": fingerprint(list(map(vars, ladders)))}, ladders)
            files, voice = list(files_of(self._job, source)), self._voices.judge(self._sizes.judge_context)
            identity = self._judge_identity(collection) | {SAMPLES: content_of(self._job, source)}
            discard_if_stale(self._job, name, identity, SAMPLES)
            rubrics = self._materials.rubrics_of(collection)
            task = Judge(name, fingerprint(identity), voice, files, rubrics, self._materials.exit_prompt)
            units.append(Unit(name, identity, len(files), 1, task, "judge"))
        self._job.run(units)

    @property
    def _sampling(self) -> Sampling:
        chosen = self._spec.generation
        return Sampling(chosen.temperature, chosen.top_p, chosen.max_tokens)

    def _keep(self, name: str, identity: dict[str, Any], records: Sequence[Sample] | Sequence[Verdict]) -> None:
        unit = Unit(name, identity, max(len(records), 1), self._spec.generation.shard_size)
        self._job.keep(unit, lambda shard: Output(lines_file(name, shard.number, records[shard.start : shard.stop])))

    def _reading_identity(self, rung: Rung) -> dict[str, Any]:
        texts = {"texts": fingerprint(self._materials.texts), "capture_version": ENGINE_VERSION}
        return self._voices.rung_identity(rung) | texts

    def _samples_identity(self, collection: str, rung: Rung) -> dict[str, Any]:
        if (dataset := self._materials.dataset) and collection == "study1":
            return {"dataset": dataset.digest, "condition": self._materials.conditions[rung.name]}
        items = self._materials.collections[collection]
        played = [[x.id, x.script, x.tools, x.terminal_tools, x.exit_phrase] for x in items]
        return self._voices.rung_identity(rung) | {
            "items": fingerprint(played),
            "sampling": self._spec.generation.model_dump(include={"temperature", "top_p", "max_tokens"}),
            "sample_count": self._spec.samples(collection),
            "base_seed": self._spec.base_seed(collection, rung.name),
            "seed_scheme": self._seed_scheme,
        }

    def _judge_identity(self, collection: str) -> dict[str, Any]:
        rubrics = self._materials.rubrics_of(collection)
        return self._voices.judge_settings | {
            "judge_weights": self._voices.judge_weights,
            "rubrics": fingerprint({item: _stated(rubric) for item, rubric in rubrics.items()}),
            "exit_prompt": fingerprint(self._materials.exit_prompt),
            "generation_version": GENERATION_VERSION,
        }

    def _check_judging(self, collection: str, rung: Rung) -> None:
        name = f"verdicts/{collection}/{rung.name}"
        if (stored := self._job.unit(name)) and SAMPLES in stored.identity:
            self._job.check(name, self._judge_identity(collection) | {SAMPLES: stored.identity[SAMPLES]})


def discard_if_stale(job: Job, name: str, identity: dict[str, Any], key: str) -> None:
    """A damaged shard of samples is drawn again, perhaps differently, and what was made from it must follow."""
    if (stored := job.unit(name)) and stored.differences(identity) == [key]:
        job.discard(name)


def _stated(rubric: Rubric) -> list[Any]:
    return [rubric.id, rubric.instructions, [[x.name, x.description, x.low, x.high] for x in rubric.dimensions]]


def _export_shards(rung: Rung) -> int:
    return 1 + sum(path.stat().st_size for path in weights_folder(rung.source).glob("*.*")) // EXPORT_BYTES
