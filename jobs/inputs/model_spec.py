"""The keys of a config that describe a model, its ladder of rungs and its chat template."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
)

from ...capture.rungs import parse_quantizer
from .paths import File, ModelName
from .specs import MayBeEmpty, Name, OneOrMore, Spec

_RENDER_KEYS = (
    "messages",
    "conversation",
    "tools",
    "tokenize",
    "add_generation_prompt",
    "continue_final_message",
    "chat_template",
)


class RungSpec(Spec):
    """Written as its name alone unless it is a ready-made checkpoint."""

    name: Name
    checkpoint: ModelName | None = None
    revision: str | None = None
    dtype: Literal["bf16", "fp16", "fp32"] | None = None

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.checkpoint else self.name


def _rung(given: Any) -> Any:
    if isinstance(given, dict):
        if not given.get("checkpoint"):
            raise ValueError("a rung with keys needs `checkpoint`; write any other rung as its name alone")
        return given
    parse_quantizer(name := str(given).strip().lower())
    return {"name": name}


def without_render_keys(kwargs: dict[str, Any]) -> dict[str, Any]:
    for key in kwargs.keys() & _RENDER_KEYS:
        raise ValueError(f"rungway sets '{key}' itself; remove it")
    return kwargs


TemplateKwargs = Annotated[dict[str, JsonValue], AfterValidator(without_render_keys), MayBeEmpty]


class SubjectSpec(Spec):
    model: ModelName
    revision: str | None = None
    rungs: Annotated[list[Annotated[RungSpec, BeforeValidator(_rung)]], OneOrMore] = Field(min_length=1, max_length=100)
    layers: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMore] = Field(default=[18], min_length=1)
    shard_size: int = Field(default=1024, ge=1)
    chat_template: File | None = None
    template_kwargs: TemplateKwargs = Field(default={})
    template_date: datetime.date = datetime.date(2025, 1, 1)
    placebos: int = Field(default=0, ge=0, le=999)

    @field_validator("rungs", "layers")
    @classmethod
    def _distinct(cls, entries: list[Any]) -> list[Any]:
        require_distinct([str(getattr(entry, "name", entry)) for entry in entries], "is listed twice; keep one")
        return entries


def require_distinct(names: list[str], problem: str) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:  # some file systems ignore case
            raise ValueError(f"'{name}' {problem}")
        seen.add(name.casefold())
