"""How much a study will ask of its models, once everything that needs no weights has been checked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from ...cluster.errors import InputError
from ..stages.dialogues import corpus_of
from ..stages.engines import check_engines, engine_room, sample_bounds, shared_context
from ..stages.tokenize import tokenized
from .config import StudyConfig
from .design_parts import PILOT
from .materials import as_samples


@dataclass(frozen=True)
class Sizes:
    """`turns` and `tokens` are upper bounds for each collection on one rung."""

    model: Mapping[str, Any]
    context: int
    judge_contexts: Mapping[str, int]  # by the config's key
    turns: Mapping[str, int]
    tokens: Mapping[str, int]
    gpu_bytes: int
    cpu_bytes: int
    gpu_counts: Sequence[int]  # that a worker can use

    @property
    def replayed_tokens(self) -> int:
        return sum(tokens for collection, tokens in self.tokens.items() if collection != PILOT)


def measure(config: StudyConfig) -> Sizes:
    spec = config.spec
    subject = config.subject
    materials = config.materials
    shape = config.shape
    check_engines(subject, spec.generation, config.judges)
    tokenize = partial(tokenized, subject, shape=shape, shard_size=spec.shard_size)
    for name in materials.contrasts:
        tokenize(materials.pairs(name))
    longest = 0
    if materials.ladders:
        longest = tokenize(corpus_of(str(spec.ladders), "", partial(as_samples, materials.ladders))).about["longest"]
    turns = {}
    tokens = {}
    for collection, items in materials.collections.items():
        bounds = list(sample_bounds(subject, spec.generation, shape, items))
        turns[collection], tokens[collection] = (spec.samples(collection) * sum(x[i] for x in bounds) for i in (0, 1))
        longest = max([longest, *(length for _, length in bounds)])
    if dataset := materials.dataset:  # a sample of each item shows whether the template can replay them
        samples = dataset.samples[materials.conditions[config.reference.name]]
        few = {sample.item: sample for sample in samples}.values()
        about = tokenize(corpus_of(str(spec.dataset), "", lambda: few)).about
        first = config.design.first
        longest = longest or about["longest"]
        turns[first], tokens[first] = (about[key] * len(samples) // len(few) for key in ("turns", "tokens"))
    longest_text = max(_text_lengths(config), default=0)
    room = engine_room(subject, spec.generation, config.judges, shape, longest, longest_text)
    memory = (room.gpu_bytes, room.cpu_bytes, room.gpu_counts)
    return Sizes(asdict(shape), room.context, room.judge_contexts, turns, tokens, *memory)


def _text_lengths(config: StudyConfig) -> Iterator[int]:
    short = shared_context(config.subject, config.spec.generation)
    for path, text in zip(config.spec.texts, config.materials.texts, strict=True):
        length = len(config.subject.template.tokenizer(text, verbose=False).input_ids)
        context = short or config.shape.context
        if not 20 <= length < min(context or 8192, 8192):  # below 20, one token is more than the top-1 gate allows
            most = min(context or 8192, 8192) - 1
            raise InputError(f"{path}: it has {length:,} tokens; give the gates a text of 20 to {most:,}")
        yield length + 1
