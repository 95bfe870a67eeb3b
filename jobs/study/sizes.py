"""How much a study will ask of its models, once everything that needs no weights has been checked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from ...capture.errors import Unusable
from ...cluster.errors import InputError
from ...cluster.placement import Needs
from ..stages.memory import gpu_memory, worker_memory
from ..stages.tokenize import tokenized
from .config import StudyConfig
from .materials import as_samples, corpus_of

HEADROOM = 4  # a garbled reply can tokenize to several times what was sampled, as can any text for another model
JUDGE_PROMPT = 2048  # tokens of instructions and answer
UNLIMITED = 2**62
MAY_BE_VLLM = ("auto", "vllm")  # `auto` is decided on the worker


@dataclass(frozen=True)
class Sizes:
    """`turns` and `tokens` are upper bounds for each collection on one rung."""

    model: Mapping[str, Any]
    judge: Mapping[str, Any] | None
    context: int
    judge_context: int | None
    turns: Mapping[str, int]
    tokens: Mapping[str, int]
    gpu_bytes: int
    cpu_bytes: int
    gpu_counts: Sequence[int]  # that a worker can use

    @property
    def replayed_tokens(self) -> int:
        return self.tokens["study1"] + self.tokens["mode-c"]


def measure(config: StudyConfig) -> Sizes:
    from ...capture.generation.vllm_backend import gpu_counts
    from ...capture.models import inspect, read_config
    from .engines import check_engines, shared_context

    spec = config.spec
    subject = config.subject
    materials = config.materials
    shape = config.shape
    check_engines(config)
    short = shared_context(config)
    tokenize = partial(tokenized, subject, shape=shape, shard_size=spec.shard_size)
    for name in materials.contrasts:
        tokenize(materials.pairs(name))
    longest = tokenize(corpus_of(str(spec.ladders), "", partial(as_samples, materials.ladders))).about["longest"]
    turns = {}
    tokens = {}
    for collection in materials.collections:
        bounds = list(_bounds(config, collection, short))
        turns[collection], tokens[collection] = (spec.samples(collection) * sum(x[i] for x in bounds) for i in (0, 1))
        longest = max([longest, *(length for _, length in bounds)])
    if dataset := materials.dataset:  # a sample of each item shows whether the template can replay them
        samples = dataset.samples[materials.conditions[config.reference.name]]
        few = {sample.item: sample for sample in samples}.values()
        about = tokenize(corpus_of(str(spec.dataset), "", lambda: few)).about
        turns["study1"], tokens["study1"] = (about[key] * len(samples) // len(few) for key in ("turns", "tokens"))
    context = min(max(HEADROOM * longest, *_text_lengths(config, short)), shape.context or UNLIMITED)

    rungs = subject.rungs
    judge = None
    judge_context = None
    loads = [(rungs, asdict(shape))]
    on_vllm = {subject.source: gpu_memory(*loads[0])} if spec.generation.engine in MAY_BE_VLLM else {}
    if source := config.judge.source:
        with subject.blaming(f"judge: model: {spec.judge.model}"):
            judge = asdict(inspect(source.folder, 10**6))
        judge_context = min(HEADROOM * longest + JUDGE_PROMPT, judge["context"] or UNLIMITED)
        loads += [] if spec.judge.server else [([replace(config.reference, dtype="auto")], judge)]
        on_vllm |= {source: gpu_memory(*loads[-1])} if spec.judge.engine in MAY_BE_VLLM else {}
    gpu, cpu = (max(needed(*load) for load in loads) for needed in (gpu_memory, worker_memory))
    largest = max(on_vllm, key=on_vllm.__getitem__, default=None)  # a smaller model may leave some GPUs idle
    counts = gpu_counts(read_config(largest.folder)) if largest else list(Needs.gpu_counts)
    return Sizes(asdict(shape), judge, context, judge_context, turns, tokens, gpu, cpu, counts)


def _bounds(config: StudyConfig, collection: str, short: int | None) -> Iterator[tuple[int, int]]:
    """The most turns and tokens that a sample of each item can have."""
    from ...capture.generation.prompts import check_dialogue

    most = config.spec.generation.max_tokens
    context = config.shape.context
    for dialogue in config.materials.dialogues(collection, config.reference.name)[:: config.spec.samples(collection)]:
        try:
            scripted = check_dialogue(config.subject.template, dialogue)
        except Unusable as error:
            fix = ". For a model without tools, give generation.exit_phrase" if dialogue.tools else ""
            raise InputError(f"{config.path}: item {dialogue.item}: {error}{fix}") from None
        turns = sum(message["role"] == "user" for message in dialogue.script)
        if context and scripted + turns * most > context:
            raise InputError(
                f"{config.path}: item {dialogue.item} may reach {scripted + turns * most:,} tokens, "
                f"and the model's context is {context:,}; lower generation.max_tokens"
            )
        if short and scripted + turns * most > short:
            raise InputError(
                f"{config.path}: item {dialogue.item} may reach {scripted + turns * most:,} tokens, and beyond "
                f"{short:,} this LongRoPE model would have other factors in generation than in capture; "
                "lower generation.max_tokens"
            )
        yield turns, scripted + turns * most


def _text_lengths(config: StudyConfig, short: int | None) -> Iterator[int]:
    for path, text in zip(config.spec.texts, config.materials.texts, strict=True):
        length = len(config.subject.template.tokenizer(text, verbose=False).input_ids)
        context = short or config.shape.context
        if not 20 <= length < min(context or 8192, 8192):  # below 20, one token is more than the top-1 gate allows
            most = min(context or 8192, 8192) - 1
            raise InputError(f"{path}: it has {length:,} tokens; give the gates a text of 20 to {most:,}")
        yield length + 1
