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
from .design_parts import LADDERS
from .materials import as_samples
from .sizes import Sizes

SECOND_VERDICTS = "second-verdicts"


class Collections:
    def __init__(self, config: StudyConfig, sizes: Sizes, job: Job, seed_scheme: str) -> None:
        self._config = config
        self._materials = config.materials
        self._job = job
        self._judge_contexts = sizes.judge_contexts
        self._seed_scheme = seed_scheme
        self._generate = GenerateStage(job, config.subject, config.spec.generation, sizes.context)

    def check(self) -> None:
        """Refuse to continue any of these units under another identity."""
        job = self._job
        for rung in self._config.subject.rungs:
            job.check(f"substrate/{rung.name}", self._generate.substrate_identity(rung, self._materials.texts))
            for collection in self._config.design.collections:
                job.check(f"samples/{collection}/{rung.name}", self._identity(collection, rung))
                self._check_verdicts(collection, rung)
        self._check_verdicts(LADDERS, self._config.reference)

    def compare_engines(self, rungs: Iterable[Rung]) -> None:
        self._job.run([self._generate.substrate_unit(rung, self._materials.texts) for rung in rungs])

    def generate(self, wanted: Iterable[tuple[str, Rung]]) -> None:
        dataset = self._materials.dataset
        units = []
        for collection, rung in wanted:
            name = f"samples/{collection}/{rung.name}"
            identity = self._identity(collection, rung)
            if dataset and collection == self._config.design.first:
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
            if dataset and collection == self._config.design.first:
                verdicts = dataset.verdicts[self._materials.conditions[rung.name]]
                self._keep(name, self._identity(collection, rung), list(verdicts.values()))
                continue
            rubrics = self._materials.rubrics_of(collection)
            units.append(self._config.judge.unit(self._job, name, samples, rubrics, self._judge_contexts.get("judge")))
        self._job.run(units)

    def keep_ladders(self) -> None:
        ladders = as_samples(self._materials.ladders)
        name = f"samples/{LADDERS}/{self._config.reference.name}"
        self._keep(name, {"ladders": fingerprint(list(map(vars, ladders)))}, ladders)

    def second_verdicts(self, wanted: Iterable[tuple[str, Rung]]) -> list[Unit]:
        """Each is named by its judge too, since another may take its place: no verdict rests on it."""
        if (judge := self._config.second_judge) is None:
            return []
        prefix = f"{SECOND_VERDICTS}/{judge.fingerprint[:12]}"
        context = self._judge_contexts.get(judge.key)
        units = []
        for collection, rung in wanted:
            if rubrics := self._materials.judged_rubrics(collection):
                name = f"{collection}/{rung.name}"
                units.append(judge.unit(self._job, f"{prefix}/{name}", f"samples/{name}", rubrics, context))
        return units

    def _check_verdicts(self, collection: str, rung: Rung) -> None:
        self._config.judge.check(
            self._job, f"verdicts/{collection}/{rung.name}", self._materials.rubrics_of(collection)
        )

    def _keep(self, name: str, identity: Identity, records: Sequence[Sample] | Sequence[Verdict]) -> None:
        unit = Unit(name, identity, max(len(records), 1), self._config.spec.generation.shard_size)
        self._job.keep(unit, lambda shard: Output(lines_file(name, shard.number, records[shard.start : shard.stop])))

    def _identity(self, collection: str, rung: Rung) -> dict[str, Any]:
        spec = self._config.spec
        if (dataset := self._materials.dataset) and collection == self._config.design.first:
            return {"dataset": dataset.digest, "condition": self._materials.conditions[rung.name]}
        return self._generate.samples_identity(rung, self._materials.collections[collection]) | {
            "sample_count": spec.samples(collection),
            "base_seed": spec.base_seed(collection, rung.name),
            "seed_scheme": self._seed_scheme,
        }
