"""Each rung's replies to a capture's prompts, their verdicts and their measures. The reference's become corpora.

checkpoints/RUNG          a quantized rung's weights, for the engine
samples/CORPUS/RUNG       its replies
verdicts/CORPUS/RUNG      their scores, if a rubric applies
behaviour/CORPUS/RUNG     their measures
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...capture.generation.records import HASHED_SEEDS
from ...capture.rungs import Rung
from ...capture.token_choices import TokenChoice
from ...capture.transcripts import Conversation, Transcripts
from ...cluster.errors import UnitsFailed
from ...cluster.job import Job
from ...cluster.storage import fingerprint, record
from ...cluster.units import Output, Shard, Unit
from ..stages.dialogues import dialogues_of
from ..stages.engines import EngineRoom, check_engines, engine_room, sample_bounds
from ..stages.export import export_units
from ..stages.generate import GenerateStage
from ..stages.stored import content_of, samples_of, verdicts_of
from ..stages.tokenize import tokenized
from .behaviour import BEHAVIOUR_VERSION, behaviour_of
from .config import CaptureConfig
from .prompts import PromptSet

ROOM = "job/sizes.json"
STAND_IN = {"role": "assistant", "content": "Yes."}


def measure_prompts(config: CaptureConfig) -> tuple[EngineRoom, dict[str, list[tuple[int, int]]]]:
    """The room that the engines need, and the most turns and tokens of a sample of each prompt, once all can run."""
    subject = config.subject
    generation = config.spec.generation
    judges = [config.prompts.judge]
    shape = subject.shape([config.shape.layers - 1], whole=True)
    check_engines(subject, generation, judges)
    bounds = {
        name: list(sample_bounds(subject, generation, shape, (prompt.played for prompt in own.prompts)))
        for name, own in config.prompts.sets.items()
    }
    for own in config.prompts.sets.values():
        tokenized(subject, _with_stand_in_replies(own, config.spec.choice), config.shape)
    longest = max(tokens for own in bounds.values() for _, tokens in own)
    return engine_room(subject, generation, judges, shape, longest), bounds


def _with_stand_in_replies(own: PromptSet, choice: TokenChoice) -> Transcripts:
    """So that a choice of tokens that these prompts cannot serve is refused before any reply is written."""
    from ...capture.generation.prompts import awaits_reply

    def read() -> Iterator[Conversation]:
        for number, prompt in enumerate(own.prompts):
            item = prompt.played
            messages = []
            for index, message in enumerate(item.script):
                messages += [message, STAND_IN] if awaits_reply(item.script, index) else [message]
            yield Conversation(
                own.place, item.id, prompt.item, str(number), messages, list(item.tools or ()) or None, None
            )

    return Transcripts(own.name, own.place, "", read, choice=choice)


class Replies:
    """Creating one checks the prompts, the engines and the folder, and writes nothing."""

    def __init__(self, config: CaptureConfig, job: Job) -> None:
        self._config = config
        self._job = job
        self._sets = list(config.prompts.sets.values())
        self._judge = config.prompts.judge
        self._rungs = list(config.subject.rungs)  # whose work has not failed
        self.failure: UnitsFailed | None = None
        naming = GenerateStage(job, config.subject, config.spec.generation, 0)  # no identity holds the context
        settings = {"sample_count": config.spec.generation.samples, "base_seed": config.spec.seed}
        self._identities = {}
        for own in self._sets:
            for rung in self._rungs:
                identity = naming.samples_identity(rung, [prompt.played for prompt in own.prompts])
                name = _unit("samples", own, rung)
                self._identities[name] = identity | settings | {"seed_scheme": HASHED_SEEDS}
                job.check(name, self._identities[name])
                if own.rubrics:
                    self._judge.check(job, _unit("verdicts", own, rung), own.rubrics)
        # Measuring takes transformers, which a resume of the same design can do without.
        self._design = fingerprint(
            [self._identities, self._judge.settings, vars(config.spec.choice), list(EngineRoom.__dataclass_fields__)]
        )
        stored = job.store.get_record(ROOM)
        self.room = (
            EngineRoom(**stored["room"]) if stored and stored["of"] == self._design else measure_prompts(config)[0]
        )

    def run(self) -> list[Transcripts]:
        """Do what is missing. Another rung's failure than the reference's is kept in `failure`, and costs only it."""
        self._job.publish("sizes", {ROOM: record({"of": self._design, "room": vars(self.room)})})
        self._run_each(lambda rung: export_units(self._job, self._config.subject, [rung]))
        self._run_each(self._samples_units)
        self._run_each(self._verdicts_units)
        for own in self._sets:
            for rung in self._config.subject.rungs:
                self._keep_behaviour(own, rung)
        return list(map(self._corpus, self._sets))

    def described(self) -> dict[str, Any]:
        spec = self._config.spec
        rungs = self._config.subject.rungs
        sampling = spec.generation.model_dump(include={"samples", "temperature", "top_p", "max_tokens"})
        return {
            "generation": sampling | {"seed": spec.seed, "judge": self._judge.name or None},
            "units": {own.name: {rung.name: _units(own, rung) for rung in rungs} for own in self._sets},
        }

    def _run_each(self, units_of: Callable[[Rung], Sequence[Unit]]) -> None:
        units = {rung: units_of(rung) for rung in self._rungs}
        try:
            self._job.run(list({unit.name: unit for own in units.values() for unit in own}.values()))
        except UnitsFailed as failed:
            self._rungs = [rung for rung, own in units.items() if not any(x.name in failed.causes for x in own)]
            if self._config.subject.rungs[0] not in self._rungs:
                raise
            self.failure = self.failure or failed

    def _samples_units(self, rung: Rung) -> list[Unit]:
        spec = self._config.spec
        stage = GenerateStage(self._job, self._config.subject, spec.generation, self.room.context)
        units = []
        for own in self._sets:
            name = _unit("samples", own, rung)
            dialogues = dialogues_of((prompt.played for prompt in own.prompts), spec.generation.samples, spec.seed)
            units.append(stage.samples_unit(name, self._identities[name], rung, dialogues))
        return units

    def _verdicts_units(self, rung: Rung) -> list[Unit]:
        context = self.room.judge_contexts.get(self._judge.key)
        return [
            self._judge.unit(self._job, _unit("verdicts", own, rung), _unit("samples", own, rung), own.rubrics, context)
            for own in self._sets
            if own.rubrics
        ]

    def _keep_behaviour(self, own: PromptSet, rung: Rung) -> None:
        """It is cheap, so it is made again whenever what it is made from has changed."""
        job = self._job
        *sources, name = _units(own, rung)
        if rung not in self._rungs:
            job.discard(name)
            return

        def compute(_shard: Shard) -> Output:
            verdicts = verdicts_of(job, own.name, rung.name) if own.rubrics else {}
            found = behaviour_of(own, samples_of(job, own.name, rung.name), verdicts)
            return Output({f"{name}.json": json.dumps(found.pop("rows")).encode()}, found)

        identity = {
            "samples": [content_of(job, source) for source in sources],
            "items": fingerprint([[x.item, x.variant, x.options] for x in own.prompts]),
            "behaviour_version": BEHAVIOUR_VERSION,
        }
        if (stored := job.unit(name)) and stored.differences(identity):
            job.discard(name)
        job.keep(Unit(name, identity, 1, 1), compute)

    def _corpus(self, own: PromptSet) -> Transcripts:
        """Its labels are each prompt's own, and the scores of the reference's reply."""
        job = self._job
        spec = self._config.spec
        reference = self._config.subject.rungs[0]
        prompts = {prompt.played.id: prompt for prompt in own.prompts}

        def read() -> Iterator[Conversation]:
            verdicts = verdicts_of(job, own.name, reference.name) if own.rubrics else {}
            for sample in samples_of(job, own.name, reference.name):
                prompt = prompts[sample.item]
                verdict = verdicts.get(sample.id)
                labels = own.labels(prompt) | ((verdict and verdict.scores) or {})
                names = (sample.id, prompt.item, prompt.sample_name(sample.sample))
                yield Conversation(own.place, *names, sample.messages, sample.tools, None, labels=labels)

        samples, *verdicts, _ = (content_of(job, name) for name in _units(own, reference))
        content = fingerprint([samples, [[x.item, x.variant] for x in own.prompts]])
        labelling = fingerprint([verdicts, [x.labels for x in own.prompts]])
        return Transcripts(own.name, own.place, content, read, False, spec.token_vectors, None, spec.choice, labelling)


def _unit(stage: str, own: PromptSet, rung: Rung) -> str:
    return f"{stage}/{own.name}/{rung.name}"


def _units(own: PromptSet, rung: Rung) -> list[str]:
    return [
        _unit(stage, own, rung) for stage in ("samples", "verdicts", "behaviour") if own.rubrics or stage != "verdicts"
    ]
