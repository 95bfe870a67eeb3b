"""The generation stage: samples/COLLECTION/RUNG holds a rung's conversations.

substrate/RUNG holds some texts as the generating and the capturing engine read them, to show that the two agree.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ...capture.generation.backend import chosen_engine
from ...capture.generation.records import GENERATION_VERSION, Dialogue, EngineName, Sampling, Speaker
from ...capture.generation.stop_tokens import checkpoint_stops
from ...capture.rungs import DTYPES, Rung, Steering
from ...capture.task import ENGINE_VERSION
from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.messages import listed
from ...cluster.partial import PartialShard
from ...cluster.progress import progress
from ...cluster.storage import fingerprint
from ...cluster.units import Identity, Output, Shard, Unit
from ..inputs.batteries import Item
from ..inputs.engine_specs import GenerationSpec
from .export import Weights, weights_of
from .model_references import ModelReference, deciding_max_model_len
from .stored import lines_file
from .subject import Subject
from .worker import ModelCache


@dataclass(frozen=True)
class GenerateTask:
    unit: str
    identity: str  # the unit's fingerprint, under which an unfinished shard's replies are kept
    model: ModelReference
    dialogues: Sequence[Dialogue]
    sampling: Sampling
    steering: Steering | None = None

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        talker = self.model.talker(models, folder)
        with PartialShard(folder.store, self.unit, shard.number, self.identity) as kept, talker.steered(self.steering):
            samples = talker.converse(self.dialogues[shard.start : shard.stop], self.sampling, kept)
        return Output(lines_file(self.unit, shard.number, samples), talker.facts)


@dataclass(frozen=True)
class SubstrateTask:
    unit: str
    model: ModelReference
    weights: Weights
    texts: Sequence[str]
    steering: Steering | None = None

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        from ...capture.devices import visible_devices
        from ...capture.substrate import echo_by_capture

        talker = self.model.talker(models, folder)
        with talker.steered(self.steering):
            generating = talker.echo(self.texts)
        rung = replace(models.get(self.weights, partial(self.weights.fetched, folder)), steering=self.steering)
        progress.info("reading the gates' texts with %s", rung.name)
        tokens = [echo.tokens for echo in generating]
        capturing = echo_by_capture(Path(rung.source.folder), rung, tokens, visible_devices())
        read = {"generating": list(map(vars, generating)), "capturing": list(map(vars, capturing))}
        return Output({f"{self.unit}.json": json.dumps(read).encode()}, talker.facts)


@dataclass(frozen=True)
class GenerateStage:
    """`context` is the most tokens that an engine must have room for."""

    job: Job
    subject: Subject
    spec: GenerationSpec
    context: int

    def samples_unit(self, name: str, identity: Identity, rung: Rung, dialogues: Sequence[Dialogue]) -> Unit:
        spec = self.spec
        weights = weights_of(self.job, self.subject, rung)
        sampling = Sampling(spec.temperature, spec.top_p, spec.max_tokens)
        task = GenerateTask(
            name, fingerprint(identity), self._model(rung, weights), dialogues, sampling, self.subject.steering(rung)
        )
        group = f"generate {weights.rung.name}"
        return Unit(name, identity, len(dialogues), spec.shard_size, task, group, bar=f"generate {rung.name}")

    def samples_identity(self, rung: Rung, items: Sequence[Item]) -> dict[str, Any]:
        """The caller adds how many samples there are, and their seeds."""
        played = [[x.id, x.script, x.tools, x.terminal_tools, x.exit_phrase] for x in items]
        sampling = self.spec.model_dump(include={"temperature", "top_p", "max_tokens"})
        return self._identity(rung) | {"items": fingerprint(played), "sampling": sampling}

    def substrate_unit(self, rung: Rung, texts: Sequence[str]) -> Unit:
        name = f"substrate/{rung.name}"
        weights = weights_of(self.job, self.subject, rung)
        task = SubstrateTask(name, self._model(rung, weights), weights, texts, self.subject.steering(rung))
        return Unit(name, self.substrate_identity(rung, texts), 1, 1, task, f"check {rung.name}")

    def substrate_identity(self, rung: Rung, texts: Sequence[str]) -> dict[str, Any]:
        return self._identity(rung) | {"texts": fingerprint(texts), "capture_version": ENGINE_VERSION}

    def _model(self, rung: Rung, weights: Weights) -> ModelReference:
        subject = self.subject
        server = self.spec.servers.get(rung.name)
        speaker = Speaker(
            engine=engine_of(self.spec, rung),
            weights=None,
            tokenizer=None,
            dtype=DTYPES.get(self.spec.dtype or "", weights.rung.dtype),
            server=server and server.connection,
            context=self.context,
            chat_template=subject.template_source,
            template_kwargs=subject.spec.template_kwargs,
            template_date=subject.spec.template_date,
            vllm=self.spec.vllm,
        )
        return ModelReference(speaker, None if server else weights, subject.source, captured=True)

    def _identity(self, rung: Rung) -> dict[str, Any]:
        subject = self.subject
        check_steerable(subject, self.spec)
        server = self.spec.servers.get(rung.name)
        with subject.blaming(f"rungs: {rung.name}"):
            stops = {token for x in (rung.source, subject.source) for token in checkpoint_stops(Path(x.folder))}
        return {
            **subject.rung_identity(rung),
            **subject.template_identity,
            "engine": self.spec.identity,
            "generation_version": GENERATION_VERSION,
            "max_model_len": deciding_max_model_len(rung.source, self.spec),
            "served_model": server and server.model,
            "stop_tokens": sorted(stops),
        }


def engine_of(spec: GenerationSpec, rung: Rung) -> EngineName:
    """Only on transformers can a layer be hooked."""
    return "transformers" if rung.steering else spec.engine


def check_steerable(subject: Subject, spec: GenerationSpec) -> None:
    for rung in (rung for rung in subject.rungs if rung.steering and spec.engine == "server"):
        raise InputError(
            f"{subject.config}: generation: {rung.name} is steered, which a server cannot do; "
            "remove `servers`, and set `engine: transformers`"
        )


def steering_notes(subject: Subject, spec: GenerationSpec) -> Iterator[str]:
    """For a plan, if some rungs will not generate on the engine that the others do."""
    steered = [rung.name for rung in subject.rungs if rung.steering]
    if steered and chosen_engine(spec.engine) == "vllm":
        yield (
            f"{listed(steered)} will run on transformers, since vLLM cannot be steered, and the other rungs on vLLM. "
            "The engines round differently: to rule that out, set `engine: transformers` under `generation`."
        )
