"""The judging stage: verdicts/COLLECTION/RUNG holds the scores of samples/COLLECTION/RUNG, and why each exited."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from ...capture.checkpoints import TOKENIZER_FILES, files_digest, matching, more_tokenizer_digests
from ...capture.generation.dimensions import Pattern, YesNo, judged_part, pattern_scores
from ...capture.generation.records import GENERATION_VERSION, Dimension, Question, Rubric, Sample, Speaker, Verdict
from ...capture.rungs import DTYPES, Rung, Source
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.partial import PartialShard
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from ..inputs.engine_specs import JudgeSpec
from .export import Weights
from .model_references import ModelReference, deciding_max_model_len
from .stored import content_of, discard_if_stale, files_of, lines_file, read_lines
from .worker import ModelCache

SAMPLES = "samples"  # the key of an identity that names them
SAMPLED_SCORES = (
    "The judge's server rejected `temperature`, so its scores were sampled, and another run's would differ."
)


class ModelFinder(Protocol):
    """What a judge needs of the config that names it. A `Subject` is one."""

    @property
    def template_date(self) -> datetime.date: ...

    def locate(self, key: str, name: str, revision: str | None) -> Source: ...

    def weights(self, source: Source) -> str: ...


@dataclass(frozen=True)
class JudgeTask:
    """Each shard judges one file of samples. `rubrics` are by item. Without a `model`, only patterns are scored."""

    unit: str
    identity: str  # the unit's fingerprint, under which an unfinished shard's replies are kept
    model: ModelReference | None
    samples: Sequence[str]
    rubrics: Mapping[str, Rubric]
    exit_prompt: str | None
    first_samples: int | None = None  # of each item, if only those are to be scored, and no exit classed

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        samples = read_lines(Sample, folder.read(self.samples[shard.number]))
        if self.first_samples:
            samples = [replace(x, exit_message=None) for x in samples if x.sample < self.first_samples]
        questions = [
            Question(x, judged_part(self.rubrics[x.item]) if x.item in self.rubrics else None) for x in samples
        ]
        asked = [x for x in questions if x.rubric or x.sample.exit_message is not None]
        verdicts = {}
        facts = {}
        if asked and self.model:
            talker = self.model.talker(models, folder)
            with PartialShard(folder.store, self.unit, shard.number, self.identity) as kept:
                verdicts = {verdict.id: verdict for verdict in talker.judge(asked, self.exit_prompt, kept)}
            facts = talker.facts
        for sample in (sample for sample in samples if sample.item in self.rubrics):
            if matched := pattern_scores(self.rubrics[sample.item], sample):
                verdict = verdicts.get(sample.id, Verdict(sample.id))
                verdicts[sample.id] = replace(verdict, scores=(verdict.scores or {}) | matched)
        return Output(lines_file(self.unit, shard.number, verdicts.values()), facts)


class Judge:
    """A config's judge under `key`, found and named by content. Without a `spec`, it scores only patterns."""

    def __init__(
        self,
        finder: ModelFinder,
        spec: JudgeSpec | None,
        exit_prompt: str | None,
        key: str = "judge",
        first_samples: int | None = None,
    ) -> None:
        self._finder = finder
        self._exit_prompt = exit_prompt
        self._first_samples = first_samples
        self.spec = spec
        self.key = key
        self.source = finder.locate(f"{key}: model", spec.model, spec.revision) if spec and spec.model else None

    @property
    def name(self) -> str:
        if self.source:
            return self.source.name
        return self.spec.server.model if self.spec and self.spec.server else ""

    @cached_property
    def weights(self) -> str | None:
        """The first use downloads them. A server's cannot be seen."""
        return self._finder.weights(self.source) if self.source and self.spec and not self.spec.server else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that names the judge, but for its weights."""
        spec = self.spec
        source = self.source
        if spec is None:
            return dict.fromkeys(["judge_files", "judge_served_model"])
        return {
            "judge_files": source and files_digest(matching(Path(source.folder), ("config.json", *TOKENIZER_FILES))),
            "judge_template_files": source and more_tokenizer_digests(Path(source.folder)),
            "judge_served_model": spec.server and spec.server.model,
            "judge_engine": spec.identity,
            "judge_max_model_len": source and deciding_max_model_len(source, spec),
            "judge_template_kwargs": spec.template_kwargs,
        }

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.settings, self.weights, self._first_samples])

    def check(self, job: Job, name: str, rubrics: Mapping[str, Rubric]) -> None:
        """Refuse to continue stored verdicts under another judge, before their samples are known to stand."""
        if (stored := job.unit(name)) and SAMPLES in stored.identity:
            job.check(name, self._identity(rubrics, stored.identity[SAMPLES]))

    def unit(self, job: Job, name: str, samples: str, rubrics: Mapping[str, Rubric], context: int | None) -> Unit:
        """`samples` is a finished unit, and `context` the most tokens that the engine must have room for."""
        files = list(files_of(job, samples))
        identity = self._identity(rubrics, content_of(job, samples))
        discard_if_stale(job, name, identity, SAMPLES)
        task = JudgeTask(
            name, fingerprint(identity), self._model(context), files, rubrics, self._exit_prompt, self._first_samples
        )
        return Unit(name, identity, len(files), 1, task, self.key.replace("_", " "))

    def _identity(self, rubrics: Mapping[str, Rubric], samples: str) -> dict[str, Any]:
        return self.settings | {
            "judge_weights": self.weights,
            "rubrics": fingerprint({item: _stated(rubric) for item, rubric in rubrics.items()}),
            "exit_prompt": fingerprint(self._exit_prompt),
            "generation_version": GENERATION_VERSION,
            SAMPLES: samples,
            **({"sample_count": self._first_samples} if self._first_samples else {}),
        }

    def _model(self, context: int | None) -> ModelReference | None:
        spec = self.spec
        if spec is None:
            return None
        speaker = Speaker(
            engine=spec.engine,
            weights=None,
            tokenizer=None,
            dtype=DTYPES.get(spec.dtype or "", "auto"),
            server=spec.server and spec.server.connection,
            context=context,
            template_kwargs=spec.template_kwargs,
            template_date=self._finder.template_date,
            vllm=spec.vllm,
        )
        local = (
            Weights(Rung("judge", self.source, speaker.dtype), self.weights) if self.source and self.weights else None
        )
        return ModelReference(speaker, local, self.source, captured=False)


def _stated(rubric: Rubric) -> list[Any]:
    return [rubric.id, rubric.instructions, list(map(_stated_dimension, rubric.dimensions))]


def _stated_dimension(dimension: Dimension) -> list[Any]:
    if isinstance(dimension, Pattern):
        return [dimension.name, "pattern", dimension.pattern]
    scale = ["yes", "no"] if isinstance(dimension, YesNo) else [dimension.low, dimension.high]
    return [dimension.name, dimension.description, *scale]
