"""The `kind: study` config."""

import datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, field_validator, model_validator

from ...capture.generation.records import EngineName, Server
from ..capture.spec import AnyCase, File, MayBeEmpty, Name, OneOrMore, SubjectSpec, TemplateKwargs
from ..specs import ConfigPath, Spec, hint
from .rules import Rules

DIRECTIONS = ("distress", "assistant-axis", "refusal")

Files = Annotated[list[File], OneOrMore, AfterValidator(lambda paths: list(dict.fromkeys(paths)))]
Seed = Annotated[int, Field(ge=0, lt=2**62)]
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
    model: str | None = Field(default=None, min_length=1)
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


class Seeds(Spec):
    """The bases of the requests' seeds. One number for Mode C is the first of a block for each rung."""

    study1: Seed | dict[str, Seed] = 7000
    pilot: Seed = 11000
    mode_c: Seed | dict[str, Seed] = 13000


class Amendment(Spec):
    date: datetime.date
    reason: str = Field(min_length=1)


class StudySpec(SubjectSpec):
    kind: Literal["study"]
    study1: Files = Field(default=[])
    dataset: ConfigPath | None = None
    dataset_digest: Annotated[str, AnyCase] | None = None
    mode_c: Files = Field(min_length=1)
    rubrics: Files = Field(default=[])
    contrasts: Annotated[dict[str, File], MayBeEmpty] = Field(default={})
    ladders: File
    controls: Annotated[dict[Name, Annotated[list[str], OneOrMore]], MayBeEmpty] = Field(default={}, max_length=100)
    texts: Files = Field(min_length=1, max_length=100)
    pinned_perplexity: Annotated[dict[str, Annotated[float, Field(gt=0)]], MayBeEmpty] = Field(default={})
    pilot_samples: int = Field(default=5, ge=2, le=10_000)
    noise_samples: int = Field(default=32, ge=0)
    generation: Annotated[GenerationSpec, MayBeEmpty] = GenerationSpec()
    judge: Annotated[JudgeSpec, BeforeValidator(lambda given: {"model": given} if isinstance(given, str) else given)]
    seeds: Annotated[Seeds, MayBeEmpty] = Seeds()
    rules: Annotated[Rules, MayBeEmpty] = Rules()
    freeze: ConfigPath | None = None
    amendments: Annotated[list[Amendment], BeforeValidator(lambda given: given or [])] = Field(default=[])

    def base_seed(self, collection: str, rung: str) -> int:
        given = {"study1": self.seeds.study1, "pilot": self.seeds.pilot, "mode-c": self.seeds.mode_c}[collection]
        if isinstance(given, dict):
            return given[rung]
        block = 100 * -(-self.generation.samples // 100) if collection == "mode-c" else 0
        return given + block * [x.name for x in self.rungs].index(rung)

    def samples(self, collection: str) -> int:
        return self.pilot_samples if collection == "pilot" else self.generation.samples

    @field_validator("contrasts")
    @classmethod
    def _the_three(cls, contrasts: dict[str, Any]) -> dict[str, Any]:
        for name in contrasts.keys() - DIRECTIONS:
            raise ValueError(f"'{name}' is not one of a study's directions; {hint(name, DIRECTIONS)}")
        return contrasts

    @field_validator("pinned_perplexity", "generation", "seeds")
    @classmethod
    def _by_rung(cls, given: Any, info: ValidationInfo) -> Any:
        rungs = [rung.name for rung in info.data.get("rungs", ())]
        if isinstance(given, GenerationSpec):
            if given.servers and given.engine != "server":
                raise ValueError("`servers` needs `engine: server`")
            if len({(server.url, server.model) for server in given.servers.values()}) < len(given.servers):
                raise ValueError("two rungs name the same model on the same server; each needs its own weights")
            mappings = {"servers": given.servers} if given.engine == "server" else {}
        else:
            mappings = {"": given} if isinstance(given, dict) else {k: x for k, x in given if isinstance(x, dict)}
        for key, mapping in mappings.items() if rungs else ():
            for name in mapping.keys() - rungs:
                raise ValueError(f"'{name}' is not one of this config's rungs; {hint(name, rungs)}")
            for name in rungs - mapping.keys() if key else ():
                raise ValueError(f"`{key}` has no entry for the rung {name}; give one for each")
        return given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if len(self.rungs) < 2:
            raise ValueError("rungs: a study needs a rung besides the reference")
        if bool(self.study1) == bool(self.dataset):
            raise ValueError("give either `study1` (batteries to generate) or `dataset` (one that you imported)")
        if self.dataset_digest and not self.dataset:
            raise ValueError("`dataset_digest` needs `dataset`")
        for name in DIRECTIONS - self.contrasts.keys() if not self.freeze else ():
            raise ValueError(f"contrasts: calibration needs a set for '{name}'; add it, or give a `freeze`")
        if not self.freeze and not self.controls:
            raise ValueError("controls: calibration needs a split of the `task` tag, such as {analytic: [code, sums]}")
        pilot, fresh = (self.base_seed(collection, self.rungs[0].name) for collection in ("pilot", "mode-c"))
        if not self.freeze and -self.generation.samples < fresh - pilot < self.pilot_samples:
            raise ValueError("seeds: the pilot's overlap Mode C's, so probes would be tested on what they trained on")
        return self
