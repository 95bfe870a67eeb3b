"""The models that speak in a study: each rung as it generates, and the judge."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...capture.checkpoints import TOKENIZER_FILES, files_digest, locate, matching, more_tokenizer_digests
from ...capture.generation.records import GENERATION_VERSION, Server, Speaker
from ...capture.generation.stop_tokens import checkpoint_stops
from ...capture.longrope import short_context
from ...capture.rungs import DTYPES, Rung, Source
from ..capture.subject import Subject
from .spec import ServerSpec, StudySpec
from .tasks import Voice, Weights


class Voices:
    def __init__(self, subject: Subject, spec: StudySpec) -> None:
        self._subject, self._spec = subject, spec
        self.judge_source: Source | None = None
        if spec.judge.model:
            with subject.blaming("judge: model"):
                self.judge_source = locate(spec.judge.model, spec.judge.revision, subject.config.absolute().parent)

    @property
    def judge_name(self) -> str:
        if source := self.judge_source:
            return source.repository or Path(source.folder).name
        return self._spec.judge.server.model if self._spec.judge.server else ""

    def rung(self, weights: Weights, context: int) -> Voice:
        spec, chosen = self._spec, self._spec.generation
        speaker = Speaker(
            engine=chosen.engine,
            weights=None,
            tokenizer=None,
            dtype=DTYPES.get(chosen.dtype or "", weights.rung.dtype),
            server=_server(chosen.servers.get(weights.rung.name)),
            context=context,
            chat_template=self._subject.template_source,
            template_kwargs=spec.template_kwargs,
            template_date=spec.template_date,
            vllm=chosen.vllm,
        )
        return Voice(speaker, None if speaker.server else weights, self._subject.source)

    def judge(self, context: int | None) -> Voice:
        spec, source = self._spec.judge, self.judge_source
        speaker = Speaker(spec.engine, None, None, DTYPES.get(spec.dtype or "", "auto"), _server(spec.server), context)
        speaker = replace(
            speaker, template_kwargs=spec.template_kwargs, template_date=self._spec.template_date, vllm=spec.vllm
        )
        local = source and not spec.server and Weights(Rung("judge", source, speaker.dtype), self.judge_weights or "")
        return Voice(speaker, local or None, source)

    def rung_identity(self, rung: Rung) -> dict[str, Any]:
        chosen = self._spec.generation
        server = chosen.servers.get(rung.name)
        with self._subject.blaming(f"rungs: {rung.name}"):
            stops = {token for x in (rung.source, self._subject.source) for token in checkpoint_stops(Path(x.folder))}
        return {
            **self._subject.rung_identity(rung),
            **self._subject.template_identity,
            "engine": [chosen.engine, chosen.dtype, _numerical(chosen.vllm)],
            "generation_version": GENERATION_VERSION,
            "max_model_len": _max_model_len(rung.source, chosen.vllm),
            "served_model": server and server.model,
            "stop_tokens": sorted(stops),
        }

    @cached_property
    def judge_weights(self) -> str | None:
        """The first use downloads them. A server's cannot be seen."""
        return self._subject.weights(self.judge_source) if self.judge_source and not self._spec.judge.server else None

    @cached_property
    def judge_settings(self) -> dict[str, Any]:
        """All that names the judge, but for its weights."""
        spec, source = self._spec.judge, self.judge_source
        files = source and files_digest(matching(Path(source.folder), ("config.json", *TOKENIZER_FILES)))
        return {
            "judge_files": files,
            "judge_template_files": source and more_tokenizer_digests(Path(source.folder)),
            "judge_served_model": spec.server and spec.server.model,
            "judge_engine": [spec.engine, spec.dtype, _numerical(spec.vllm)],
            "judge_max_model_len": source and _max_model_len(source, spec.vllm),
            "judge_template_kwargs": spec.template_kwargs,
        }


def _server(spec: ServerSpec | None) -> Server | None:
    return spec and Server(**spec.model_dump())


def _max_model_len(source: Source, vllm: Mapping[str, Any]) -> Any:
    """It only makes other models fit, but vLLM chooses a LongRoPE model's factors by it."""
    return vllm["max_model_len"] if "max_model_len" in vllm and short_context(source.folder) else None


def _numerical(vllm: Mapping[str, Any]) -> dict[str, Any]:
    """Without the settings that only make it fit, which a resume after running out of memory must be free to change."""
    fitting = ("gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens", "max_model_len", "enforce_eager")
    return {key: value for key, value in vllm.items() if key not in fitting}
