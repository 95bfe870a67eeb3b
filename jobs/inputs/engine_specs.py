"""The keys of a config that say how a model generates, and which model judges."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from ...capture.generation.records import EngineName, Server
from .model_spec import TemplateKwargs
from .paths import File, ModelName
from .specs import AnyCase, MayBeEmpty, OneOrMore, Spec

_FITTING = ("gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens", "max_model_len", "enforce_eager")

Dtype = Annotated[Literal["bf16", "fp16", "fp32"], AnyCase]


class ServerSpec(Spec):
    url: str
    model: str = Field(min_length=1)
    key_variable: str | None = None
    timeout: float = Field(default=Server.timeout, gt=0)
    retries: int = Field(default=Server.retries, ge=0, le=100)
    concurrency: int = Field(default=Server.concurrency, ge=1, le=4096)
    rate_limit_wait: float = Field(default=Server.rate_limit_wait, ge=0)
    leave_unscored: Annotated[list[str], OneOrMore] = Field(default=[])

    @property
    def connection(self) -> Server:
        return Server(**self.model_dump())

    @field_validator("url")
    @classmethod
    def _http(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("give a URL such as http://HOST:8000/v1")
        if parts.username or parts.query:
            raise ValueError("keep keys out of the URL; name the variable that holds one in `key_variable`")
        return url.rstrip("/") + ("" if parts.path.strip("/") else "/v1")

    @field_validator("key_variable")
    @classmethod
    def _not_the_key(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("give the name of an environment variable, not the key itself")
        return name


class EngineSpec(Spec):
    engine: Annotated[EngineName, AnyCase] = "auto"
    dtype: Dtype | None = None
    vllm: Annotated[dict[str, JsonValue], MayBeEmpty] = Field(default={})

    @property
    def identity(self) -> list[Any]:
        """Without the settings that only make a model fit, which a resume must be free to change."""
        return [self.engine, self.dtype, {key: value for key, value in self.vllm.items() if key not in _FITTING}]

    @model_validator(mode="before")
    @classmethod
    def _served(cls, given: Any) -> Any:
        served = isinstance(given, dict) and (given.get("server") or given.get("servers"))
        return {"engine": "server", **given} if served else given


class GenerationSpec(EngineSpec):
    samples: int = Field(default=10, ge=1, le=10_000)
    temperature: float = Field(default=0.7, ge=0, le=10)
    top_p: float = Field(default=0.95, gt=0, le=1)
    max_tokens: int = Field(default=512, ge=1, le=1_000_000)
    exit_phrase: str | None = Field(default=None, min_length=1)
    servers: Annotated[dict[str, ServerSpec], MayBeEmpty] = Field(default={})
    shard_size: int = Field(default=600, ge=1)


class JudgeSpec(EngineSpec):
    model: ModelName | None = None
    revision: str | None = None
    server: ServerSpec | None = None
    template_kwargs: TemplateKwargs = Field(default={})
    exit_prompt: File | None = None

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if (self.engine == "server") != bool(self.server):
            raise ValueError("`engine: server` and `server` go together")
        if not self.model and not self.server:
            raise ValueError("give the judge's `model`, or its `server`")
        return self
