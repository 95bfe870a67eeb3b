"""How the driver names a model that generates or judges, so that each node can find and load it."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.checkpoints import locate
from ...capture.generation.backend import chosen_engine
from ...capture.generation.records import Speaker
from ...capture.longrope import short_context
from ...capture.rungs import Source
from ...cluster.folder import Folder
from ..inputs.engine_specs import EngineSpec
from .export import Weights
from .worker import ModelCache

if TYPE_CHECKING:
    from ...capture.generation.talker import Talker


@dataclass(frozen=True)
class ModelReference:
    """`speaker` lacks its folders. A model that is `captured` as well must compute here as it does there."""

    speaker: Speaker
    weights: Weights | None
    tokenizer: Source | None
    captured: bool

    def talker(self, models: ModelCache, folder: Folder) -> "Talker":
        engine = self.speaker.engine if self.speaker.server else chosen_engine(self.speaker.engine)
        key = (engine, replace(self, speaker=replace(self.speaker, engine="auto")))  # `auto` may name the same engine
        return models.get(key, partial(self._load, folder))

    def _load(self, folder: Folder, stack: ExitStack) -> "Talker":
        from ...capture.generation.talker import Talker

        weights = self.weights and self.weights.fetched(folder, stack).source.folder
        tokenizer = self.tokenizer
        if tokenizer and tokenizer.repository:
            tokenizer = locate(tokenizer.repository, tokenizer.commit, Path())
        speaker = replace(self.speaker, weights=weights, tokenizer=tokenizer and tokenizer.folder)
        return stack.enter_context(closing(Talker(_with_short_factors(speaker) if self.captured else speaker)))


def deciding_max_model_len(source: Source, spec: EngineSpec) -> Any:
    """It only makes other models fit, but vLLM chooses a LongRoPE model's factors by it."""
    return spec.vllm["max_model_len"] if "max_model_len" in spec.vllm and short_context(source.folder) else None


def _with_short_factors(speaker: Speaker) -> Speaker:
    """Given a longer context, vLLM would use LongRoPE's long factors even for the texts that capture reads as short."""
    folder = speaker.weights or speaker.tokenizer
    short = short_context(folder) if folder else None
    if short is None:
        return speaker
    settings = dict(speaker.vllm)
    if "max_model_len" in settings and settings["max_model_len"] not in range(1, short + 1):
        del settings["max_model_len"]
    return replace(speaker, context=min(speaker.context or short, short), vllm=settings)
