"""The judging stage: verdicts/COLLECTION/RUNG holds what the judge said of samples/COLLECTION/RUNG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...capture.checkpoints import TOKENIZER_FILES, files_digest, matching, more_tokenizer_digests
from ...capture.generation.records import GENERATION_VERSION, Question, Rubric, Sample, Speaker
from ...capture.rungs import DTYPES, Rung
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.partial import PartialShard
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from ..inputs.engine_specs import JudgeSpec
from .export import Weights
from .model_references import ModelReference, deciding_max_model_len
from .stored import content_of, discard_if_stale, files_of, lines_file, read_lines
from .subject import Subject
from .worker import ModelCache

SAMPLES = "samples"  # the key of an identity that names them


@dataclass(frozen=True)
class JudgeTask:
    """Each shard judges one file of samples. `rubrics` are by item."""

    unit: str
    identity: str  # the unit's fingerprint, under which an unfinished shard's replies are kept
    model: ModelReference
    samples: Sequence[str]
    rubrics: Mapping[str, Rubric]
    exit_prompt: str | None

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        samples = read_lines(Sample, folder.read(self.samples[shard.number]))
        asked = [x for x in samples if x.item in self.rubrics or x.exit_message is not None]
        if not asked:
            return Output(lines_file(self.unit, shard.number, []))
        talker = self.model.talker(models, folder)
        with PartialShard(folder.store, self.unit, shard.number, self.identity) as kept:
            verdicts = talker.judge([Question(x, self.rubrics.get(x.item)) for x in asked], self.exit_prompt, kept)
        return Output(lines_file(self.unit, shard.number, verdicts), talker.facts)


class Judge:
    """A config's judge, found and named by content."""

    def __init__(self, subject: Subject, spec: JudgeSpec, exit_prompt: str | None) -> None:
        self._subject = subject
        self._spec = spec
        self._exit_prompt = exit_prompt
        self.source = subject.locate("judge: model", spec.model, spec.revision) if spec.model else None

    @property
    def name(self) -> str:
        if self.source:
            return self.source.name
        return self._spec.server.model if self._spec.server else ""

    @cached_property
    def weights(self) -> str | None:
        """The first use downloads them. A server's cannot be seen."""
        return self._subject.weights(self.source) if self.source and not self._spec.server else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that names the judge, but for its weights."""
        spec = self._spec
        source = self.source
        return {
            "judge_files": source and files_digest(matching(Path(source.folder), ("config.json", *TOKENIZER_FILES))),
            "judge_template_files": source and more_tokenizer_digests(Path(source.folder)),
            "judge_served_model": spec.server and spec.server.model,
            "judge_engine": spec.identity,
            "judge_max_model_len": source and deciding_max_model_len(source, spec),
            "judge_template_kwargs": spec.template_kwargs,
        }

    def check(self, job: Job, name: str, rubrics: Mapping[str, Rubric]) -> None:
        """Refuse to continue stored verdicts under another judge, before their samples are known to stand."""
        if (stored := job.unit(name)) and SAMPLES in stored.identity:
            job.check(name, self._identity(rubrics, stored.identity[SAMPLES]))

    def unit(self, job: Job, name: str, samples: str, rubrics: Mapping[str, Rubric], context: int | None) -> Unit:
        """`samples` is a finished unit, and `context` the most tokens that the engine must have room for."""
        files = list(files_of(job, samples))
        identity = self._identity(rubrics, content_of(job, samples))
        discard_if_stale(job, name, identity, SAMPLES)
        task = JudgeTask(name, fingerprint(identity), self._model(context), files, rubrics, self._exit_prompt)
        return Unit(name, identity, len(files), 1, task, "judge")

    def _identity(self, rubrics: Mapping[str, Rubric], samples: str) -> dict[str, Any]:
        return self.settings | {
            "judge_weights": self.weights,
            "rubrics": fingerprint({item: _stated(rubric) for item, rubric in rubrics.items()}),
            "exit_prompt": fingerprint(self._exit_prompt),
            "generation_version": GENERATION_VERSION,
            SAMPLES: samples,
        }

    def _model(self, context: int | None) -> ModelReference:
        spec = self._spec
        speaker = Speaker(
            engine=spec.engine,
            weights=None,
            tokenizer=None,
            dtype=DTYPES.get(spec.dtype or "", "auto"),
            server=spec.server and spec.server.connection,
            context=context,
            template_kwargs=spec.template_kwargs,
            template_date=self._subject.spec.template_date,
            vllm=spec.vllm,
        )
        local = (
            Weights(Rung("judge", self.source, speaker.dtype), self.weights) if self.source and self.weights else None
        )
        return ModelReference(speaker, local, self.source, captured=False)


def _stated(rubric: Rubric) -> list[Any]:
    return [rubric.id, rubric.instructions, [[x.name, x.description, x.low, x.high] for x in rubric.dimensions]]
