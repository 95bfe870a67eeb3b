"""LongRoPE has short and long factors. transformers chooses by a sequence's length, and vLLM by `max_model_len`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def short_context(folder: str | Path) -> int | None:
    """The most tokens that a model reads with its short factors. None if it has no other factors."""
    config = _text_config(folder)
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if all(rope.get(f"short_{key}") == rope.get(f"long_{key}") for key in ("factor", "mscale")):
        return None
    original = config.get("original_max_position_embeddings") or rope.get("original_max_position_embeddings")
    return original or config.get("max_position_embeddings")


def vllm_takes_long_factors(folder: str | Path, context: int | None, settings: Mapping[str, Any]) -> bool:
    """Whether vLLM, given this context and a config's `vllm` settings as they are, uses the long factors throughout."""
    short = short_context(folder)
    if short is None:
        return False
    config = _text_config(folder)
    length = settings.get("max_model_len", context)
    if length in (None, -1):
        length = config.get("original_max_position_embeddings") or config["max_position_embeddings"]
    return length > short


def _text_config(folder: str | Path) -> dict[str, Any]:
    config = json.loads(Path(folder, "config.json").read_text(encoding="utf-8"))
    return config.get("text_config") or config
