"""The `kind: study` config."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ...cluster.messages import hint
from ..inputs.engine_specs import GenerationSpec, JudgeSpec
from ..inputs.model_spec import SubjectSpec, distinct_layers
from ..inputs.paths import ConfigPath, File
from ..inputs.specs import AnyCase, MayBeEmpty, Name, OneOrMore, Spec
from .freeze import DIRECTIONS
from .given_freeze import ship_freeze
from .rules import Rules

Files = Annotated[list[File], OneOrMore, AfterValidator(lambda paths: list(dict.fromkeys(paths)))]
Seed = Annotated[int, Field(ge=0, lt=2**62)]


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
    layers: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMore, AfterValidator(distinct_layers)] = Field(
        default=[18], min_length=1
    )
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
    freeze: Annotated[ConfigPath, PlainSerializer(ship_freeze)] | None = None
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
