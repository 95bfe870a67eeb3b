"""The keys of a config that describe a model, its ladder of rungs and its chat template."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from ...capture.rungs import parse_quantizer
from .paths import File, ModelName
from .specs import AnyCase, MayBeEmpty, Name, OneOrMore, Spec

_RENDER_KEYS = (
    "messages",
    "conversation",
    "tools",
    "tokenize",
    "add_generation_prompt",
    "continue_final_message",
    "chat_template",
)


class SteerSpec(Spec):
    direction: Name
    layer: int
    strength: float | None = None
    ablate: bool = False

    @model_validator(mode="before")
    @classmethod
    def _has_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict | cls):
            raise ValueError("write it as in `steer: {direction: calm, layer: 12, strength: 4}`")
        return given

    @field_validator("layer", "strength", mode="before")
    @classmethod
    def _a_number(cls, given: Any) -> Any:
        if isinstance(given, bool | list):
            raise ValueError("give one number; another layer or strength is another rung")
        return given

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if self.ablate == (self.strength is not None):
            raise ValueError("give either a `strength` or `ablate: true`")
        return self


class RungSpec(Spec):
    """Written as its name alone, unless it is a ready-made `checkpoint` or gives its own name to a `rung`."""

    name: Name
    checkpoint: ModelName | None = None
    file: str | None = None
    revision: str | None = None
    dtype: Annotated[Literal["bf16", "fp16", "fp32"], AnyCase] | None = None
    rung: Annotated[str, AnyCase] | None = None
    layers: Annotated[list[int], OneOrMore, Field(min_length=1)] | None = None
    modules: Annotated[list[Annotated[Literal["attention", "mlp"], AnyCase]], OneOrMore, Field(min_length=1)] | None = (
        None
    )
    steer: SteerSpec | None = None

    @property
    def is_gguf(self) -> bool:
        return (self.file or self.checkpoint or "").lower().endswith(".gguf")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.checkpoint and self.rung:
            raise ValueError("give `checkpoint` or `rung`, not both")
        if not self.checkpoint and (self.file or self.revision):
            raise ValueError("`file` and `revision` need `checkpoint`")
        if self.file and not self.is_gguf:
            raise ValueError("`file` must name a .gguf file; any other checkpoint is a whole folder or repository")
        quantizer = self.rung and parse_quantizer(self.rung)
        if (self.layers or self.modules) and not quantizer:
            raise ValueError("`layers` and `modules` need a `rung` that is quantized in memory, such as rtn-w4")
        if self.dtype and self.rung and not quantizer:
            raise ValueError(f"{self.rung} is a dtype itself; remove `dtype`")
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.checkpoint or self.rung else self.name


def _rung(given: Any) -> Any:
    if isinstance(given, dict):
        if not given.get("checkpoint") and not given.get("rung"):
            raise ValueError("a rung with keys needs `checkpoint` or `rung`; write any other rung as its name alone")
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
    shard_size: int = Field(default=1024, ge=1)
    chat_template: File | None = None
    template_kwargs: TemplateKwargs = Field(default={})
    template_date: datetime.date = datetime.date(2025, 1, 1)
    placebos: int = Field(default=0, ge=0, le=999)

    @field_validator("rungs")
    @classmethod
    def _distinct(cls, rungs: list[RungSpec]) -> list[RungSpec]:
        require_distinct([rung.name for rung in rungs], "is listed twice; keep one")
        return rungs

    @field_validator("rungs")
    @classmethod
    def _plain_reference(cls, rungs: list[RungSpec]) -> list[RungSpec]:
        if rungs[0].steer:
            raise ValueError(
                f"the first rung is the reference, which cannot be steered; put bf16 or another before {rungs[0].name}"
            )
        return rungs


def distinct_layers(layers: list[int]) -> list[int]:
    require_distinct(list(map(str, layers)), "is listed twice; keep one")
    return layers


def require_distinct(names: list[str], problem: str) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:  # some file systems ignore case
            raise ValueError(f"'{name}' {problem}")
        seen.add(name.casefold())
