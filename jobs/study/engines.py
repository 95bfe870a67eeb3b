"""Checks that each model of a study can be loaded by the engine that will run it."""

from ...capture.generation.backend import chosen_engine
from ...capture.generation.transformers_backend import check_generates
from ...capture.generation.vllm_backend import check_loads
from ...capture.longrope import short_context
from ...capture.models import read_config, skeleton
from ...capture.rungs import Source
from .config import StudyConfig


def check_engines(config: StudyConfig) -> None:
    spec = config.spec
    subject = config.subject
    for rung in subject.rungs:
        key = f"rungs: {rung.name}"
        subject.check_weights(key, rung.source)  # the substrate gate loads every rung whole, on transformers
        with subject.blaming(key):
            _check_engine(chosen_engine(spec.generation.engine), rung.source, "generation")
    if (source := config.judge.source) and not spec.judge.server:
        key = f"judge: model: {spec.judge.model}"
        engine = chosen_engine(spec.judge.engine)
        if engine == "transformers":
            subject.check_weights(key, source)
        with subject.blaming(key):
            _check_engine(engine, source, "judge")


def shared_context(config: StudyConfig) -> int | None:
    """The most tokens for which a LongRoPE model has the same factors in generation as in capture.

    vLLM and servers keep one set of factors for all lengths. transformers stops any conversation that gets that long.
    """
    if chosen_engine(config.spec.generation.engine) == "transformers":
        return None
    return min(filter(None, (short_context(rung.source.folder) for rung in config.subject.rungs)), default=None)


def _check_engine(engine: str, source: Source, section: str) -> None:
    config = read_config(source.folder)
    if engine == "transformers":
        check_generates(skeleton(config))
    elif engine == "vllm":
        check_loads(config, section)
