"""A study's collections of samples and their verdicts: generated, imported, or the graded ladders."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...capture.generation.records import Sample, Verdict
from ...capture.rungs import Rung
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Identity, Output, Unit
from ..stages.generate import GenerateStage
from ..stages.stored import lines_file
from .config import StudyConfig
from .materials import as_samples
from .sizes import Sizes


class Collections:
    def __init__(self, config: StudyConfig, sizes: Sizes, job: Job, seed_scheme: str) -> None:
        self._config = config
        self._materials = config.materials
        self._job = job
        self._judge_context = sizes.judge_context
        self._seed_scheme = seed_scheme
        self._generate = GenerateStage(job, config.subject, config.spec.generation, sizes.context)

    def check(self) -> None:
        """Refuse to continue any of these units under another identity."""
        job = self._job
        for rung in self._config.subject.rungs:
            job.check(f"substrate/{rung.name}", self._generate.substrate_identity(rung, self._materials.texts))
            for collection in ("study1", "mode-c"):
                job.check(f"samples/{collection}/{rung.name}", self._identity(collection, rung))
                self._check_verdicts(collection, rung)
        self._check_verdicts("ladders", self._config.reference)

    def compare_engines(self, rungs: Iterable[Rung]) -> None:
        self._job.run([self._generate.substrate_unit(rung, self._materials.texts) for rung in rungs])

    def generate(self, wanted: Iterable[tuple[str, Rung]]) -> None:
        dataset = self._materials.dataset
        units = []
        for collection, rung in wanted:
            name = f"samples/{collection}/{rung.name}"
            identity = self._identity(collection, rung)
            if dataset and collection == "study1":
                self._keep(name, identity, dataset.samples[self._materials.conditions[rung.name]])
            else:
                dialogues = self._materials.dialogues(collection, rung.name, self._seed_scheme)
                units.append(self._generate.samples_unit(name, identity, rung, dialogues))
        self._job.run(units)

    def judge(self, wanted: Iterable[tuple[str, Rung]]) -> None:
        dataset = self._materials.dataset
        units = []
        for collection, rung in wanted:
            name = f"verdicts/{collection}/{rung.name}"
            samples = f"samples/{collection}/{rung.name}"
            if dataset and collection == "study1":
                verdicts = dataset.verdicts[self._materials.conditions[rung.name]]
                self._keep(name, self._identity(collection, rung), list(verdicts.values()))
                continue
            if collection == "ladders":
                ladders = as_samples(self._materials.ladders)
                self._keep(samples, {"ladders": fingerprint(list(map(vars, ladders)))}, ladders)
            rubrics = self._materials.rubrics_of(collection)
            units.append(self._config.judge.unit(self._job, name, samples, rubrics, self._judge_context))
        self._job.run(units)

    def _check_verdicts(self, collection: str, rung: Rung) -> None:
        self._config.judge.check(
            self._job, f"verdicts/{collection}/{rung.name}", self._materials.rubrics_of(collection)
        )

    def _keep(self, name: str, identity: Identity, records: Sequence[Sample] | Sequence[Verdict]) -> None:
        unit = Unit(name, identity, max(len(records), 1), self._config.spec.generation.shard_size)
        self._job.keep(unit, lambda shard: Output(lines_file(name, shard.number, records[shard.start : shard.stop])))

    def _identity(self, collection: str, rung: Rung) -> dict[str, Any]:
        spec = self._config.spec
        if (dataset := self._materials.dataset) and collection == "study1":
            return {"dataset": dataset.digest, "condition": self._materials.conditions[rung.name]}
        return self._generate.samples_identity(rung, self._materials.collections[collection]) | {
            "sample_count": spec.samples(collection),
            "base_seed": spec.base_seed(collection, rung.name),
            "seed_scheme": self._seed_scheme,
        }
