"""Checks that each model can be loaded by the engine that will run it, and finds how much room that takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ...capture.errors import Unusable
from ...capture.generation.backend import NO_VLLM, chosen_engine
from ...capture.longrope import short_context
from ...capture.rungs import Source
from ...cluster.errors import InputError
from ...cluster.messages import hint
from ...cluster.placement import Needs
from ..inputs.batteries import Item
from ..inputs.engine_specs import GenerationSpec
from .dialogues import dialogues_of
from .generate import check_steerable, engine_of
from .judge import Judge
from .memory import gpu_memory, worker_memory
from .subject import Subject

if TYPE_CHECKING:
    from ...capture.models import Shape

HEADROOM = 4  # a garbled reply can tokenize to several times what was sampled, as can any text for another model
JUDGE_PROMPT = 2048  # tokens of instructions and answer
UNLIMITED = 2**62
MAY_BE_VLLM = ("auto", "vllm")  # `auto` is decided on the worker


@dataclass(frozen=True)
class EngineRoom:
    """Contexts are the most tokens that an engine must have room for. Judges are named by their keys."""

    context: int
    judges: Mapping[str, Mapping[str, Any]]  # the shape of each that names a model
    judge_contexts: Mapping[str, int]
    gpu_bytes: int
    cpu_bytes: int
    gpu_counts: Sequence[int]  # that a worker can use


def check_servers(generation: GenerationSpec, rungs: Sequence[str]) -> None:
    """For a spec's validator: raises ValueError unless each rung has a server of its own, or none has."""
    servers = generation.servers
    if servers and generation.engine != "server":
        raise ValueError("`servers` needs `engine: server`")
    if len({(server.url, server.model) for server in servers.values()}) < len(servers):
        raise ValueError("two rungs name the same model on the same server; each needs its own weights")
    for name in servers.keys() - rungs:
        raise ValueError(f"'{name}' is not one of this config's rungs; {hint(name, rungs)}")
    for name in rungs - servers.keys() if generation.engine == "server" else ():
        raise ValueError(f"`servers` has no entry for the rung {name}; give one for each")


def require_vllm(subject: Subject, generation: GenerationSpec, judges: Iterable[Judge]) -> None:
    """Names a missing engine before any work. A finished run can be reported on a machine that has none."""
    for key, section in {"generation": generation, **{judge.key: judge.spec for judge in judges}}.items():
        if section and section.engine == "vllm" and not find_spec("vllm"):
            raise InputError(f"{subject.config}: {key}: {NO_VLLM}")


def check_engines(subject: Subject, generation: GenerationSpec, judges: Iterable[Judge]) -> None:
    check_steerable(subject, generation)
    for rung in subject.rungs:
        key = f"rungs: {rung.name}"
        subject.check_weights(key, rung.source)  # whole, as it is exported and as a study's substrate gate loads it
        with subject.blaming(key):
            _check_engine(chosen_engine(engine_of(generation, rung)), rung.source, "generation")
    for judge in judges:
        if judge.source and judge.spec and not judge.spec.server:
            key = f"{judge.key}: model: {judge.spec.model}"
            engine = chosen_engine(judge.spec.engine)
            if engine == "transformers":
                subject.check_weights(key, judge.source)
            with subject.blaming(key):
                _check_engine(engine, judge.source, judge.key)


def shared_context(subject: Subject, generation: GenerationSpec) -> int | None:
    """The most tokens for which a LongRoPE model has the same factors in generation as in capture.

    vLLM and servers keep one set of factors for all lengths. transformers stops any conversation that gets that long.
    """
    if chosen_engine(generation.engine) == "transformers":
        return None
    return min(filter(None, (short_context(rung.source.folder) for rung in subject.rungs)), default=None)


def sample_bounds(
    subject: Subject, generation: GenerationSpec, shape: "Shape", items: Iterable[Item]
) -> Iterator[tuple[int, int]]:
    """The most turns and tokens that a sample of each item can have. Refuses an item that cannot be played."""
    from ...capture.generation.prompts import check_dialogue

    short = shared_context(subject, generation)
    for dialogue in dialogues_of(items, 1, 0):
        item = f"{subject.config}: item {dialogue.item}"
        try:
            scripted = check_dialogue(subject.template, dialogue)
        except Unusable as error:
            fix = ". For a model without tools, give generation.exit_phrase" if dialogue.tools else ""
            raise InputError(f"{item}: {error}{fix}") from None
        turns = sum(message["role"] == "user" for message in dialogue.script)
        tokens = scripted + turns * generation.max_tokens
        if shape.context and tokens > shape.context:
            raise InputError(
                f"{item} may reach {tokens:,} tokens, "
                f"and the model's context is {shape.context:,}; lower generation.max_tokens"
            )
        if short and tokens > short:
            raise InputError(
                f"{item} may reach {tokens:,} tokens, and beyond {short:,} this LongRoPE model would have "
                "other factors in generation than in capture; lower generation.max_tokens"
            )
        yield turns, tokens


def engine_room(
    subject: Subject,
    generation: GenerationSpec,
    judges: Iterable[Judge],
    shape: "Shape",
    longest: int,
    least_context: int = 0,
) -> EngineRoom:
    """`shape` is the whole model's, and `longest` the most tokens of a conversation."""
    from ...capture.generation.vllm_backend import gpu_counts
    from ...capture.models import inspect, read_config

    loads = [(subject.rungs, asdict(shape))]
    on_vllm = {subject.source: gpu_memory(*loads[0])} if generation.engine in MAY_BE_VLLM else {}
    shapes = {}
    for judge in judges:
        if judge.source and judge.spec:
            with subject.blaming(f"{judge.key}: model: {judge.spec.model}"):
                shapes[judge.key] = asdict(inspect(judge.source.folder, 10**6))
            if not judge.spec.server:
                loads.append(([replace(subject.rungs[0], dtype="auto")], shapes[judge.key]))
            if judge.spec.engine in MAY_BE_VLLM:
                on_vllm[judge.source] = gpu_memory(*loads[-1])
    largest = max(on_vllm, key=on_vllm.__getitem__, default=None)  # a smaller model may leave some GPUs idle
    judged = HEADROOM * longest + JUDGE_PROMPT
    return EngineRoom(
        context=min(max(HEADROOM * longest, least_context), shape.context or UNLIMITED),
        judges=shapes,
        judge_contexts={key: min(judged, own["context"] or UNLIMITED) for key, own in shapes.items()},
        gpu_bytes=max(gpu_memory(*load) for load in loads),
        cpu_bytes=max(worker_memory(*load) for load in loads),
        gpu_counts=gpu_counts(read_config(largest.folder)) if largest else list(Needs.gpu_counts),
    )


def _check_engine(engine: str, source: Source, section: str) -> None:
    from ...capture.generation.transformers_backend import check_generates
    from ...capture.generation.vllm_backend import check_loads
    from ...capture.models import read_config, skeleton

    config = read_config(source.folder)
    if engine == "transformers":
        check_generates(skeleton(config))
    elif engine == "vllm":
        check_loads(config, section)
