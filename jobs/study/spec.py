"""The `kind: study` config."""

import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainSerializer, field_validator, model_validator

from ...cluster.messages import hint
from ..inputs.engine_specs import GenerationSpec, JudgeSpec
from ..inputs.model_spec import SubjectSpec, distinct_layers
from ..inputs.paths import ConfigPath, File
from ..inputs.specs import AnyCase, MayBeEmpty, MayBeEmptyList, Name, OneOrMore, Spec, refuse, shorthand
from ..inputs.strength_ladder import strength_ladder
from ..stages.engines import check_servers
from .design import Questions, StudyDesign
from .design_checks import check_design, require_known
from .design_parts import PILOT, CollectionDesign, Names, Seed
from .given_freeze import ship_freeze
from .preset import from_preset, key_of, preset
from .rules import Rules

Files = Annotated[list[File], OneOrMore, AfterValidator(lambda paths: list(dict.fromkeys(paths)))]
PILOT_SEED = 11000
_PRESET_KEYS = ("study1", "mode_c", "contrasts", "controls")
_EITHER = "give either `{key}` (batteries to generate) or `dataset` (one that you imported)"


class Amendment(Spec):
    date: datetime.date
    reason: str = Field(min_length=1)


class CollectionSpec(CollectionDesign):
    batteries: Files = Field(default=[])


class SecondJudgeSpec(JudgeSpec):
    samples: int | None = Field(default=None, ge=1)  # of each item


class _PresetFiles(Spec):
    """Checked first, so that a fault is named by the key that was typed and not by its place in the design."""

    study1: Files = Field(default=[], exclude=True)
    mode_c: Files = Field(default=[], exclude=True)
    contrasts: Annotated[dict[str, File], MayBeEmpty] = Field(default={}, exclude=True)
    controls: Annotated[dict[Name, Names], MayBeEmpty] = Field(default={}, max_length=100, exclude=True)

    @field_validator("contrasts")
    @classmethod
    def _of_the_preset(cls, contrasts: dict[str, Any]) -> dict[str, Any]:
        known = preset().directions
        for name in contrasts.keys() - known:
            raise ValueError(f"'{name}' is not one of the preset's directions; {hint(name, known)}")
        return contrasts


class StudySpec(Questions, _PresetFiles, SubjectSpec):
    kind: Literal["study"]
    layers: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMore, AfterValidator(distinct_layers)] = Field(
        default=[18], min_length=1
    )
    collections: dict[Name, Annotated[CollectionSpec, shorthand("batteries")]] = Field(min_length=1, max_length=100)
    directions: Annotated[dict[Name, File | None], MayBeEmpty] = Field(default={}, max_length=100)
    dataset: ConfigPath | None = None
    dataset_digest: Annotated[str, AnyCase] | None = None
    rubrics: Files = Field(default=[])
    ladders: File | None = None
    texts: Files = Field(default=[], max_length=100)
    pinned_perplexity: Annotated[dict[str, Annotated[float, Field(gt=0)]], MayBeEmpty] = Field(default={})
    pilot_samples: int = Field(default=5, ge=2, le=10_000)
    noise_samples: int = Field(default=32, ge=0)
    generation: Annotated[GenerationSpec, MayBeEmpty] = GenerationSpec()
    judge: Annotated[JudgeSpec, shorthand("model")] | None = None
    second_judge: Annotated[SecondJudgeSpec, shorthand("model")] | None = None
    seeds: Annotated[dict[Annotated[str, AfterValidator(key_of)], Seed | dict[str, Seed]], MayBeEmpty] = Field(
        default={}
    )
    rules: Annotated[Rules, MayBeEmpty] = Rules()
    freeze: Annotated[ConfigPath, PlainSerializer(ship_freeze)] | None = None
    amendments: Annotated[list[Amendment], MayBeEmptyList] = Field(default=[])

    @cached_property
    def design(self) -> StudyDesign:
        collections = {name: x.model_dump(exclude={"batteries"}) for name, x in self.collections.items()}
        questions = {key: getattr(self, key) for key in Questions.model_fields}
        questions["trend_rungs"] = self.trend_rungs or strength_ladder(self.rungs)
        return StudyDesign.model_validate(questions | {"collections": collections, "directions": list(self.directions)})

    @property
    def judges(self) -> dict[str, JudgeSpec]:
        return {key: spec for key, spec in (("judge", self.judge), ("second_judge", self.second_judge)) if spec}

    def base_seed(self, collection: str, rung: str) -> int:
        """One number for a collection that is seeded by rung is the first of a block for each."""
        given = self.seeds.get(key_of(collection), PILOT_SEED if collection == PILOT else self.design.seed(collection))
        if isinstance(given, dict):
            return given[rung]
        by_rung = collection != PILOT and self.collections[collection].seed_by_rung
        block = 100 * -(-self.generation.samples // 100) if by_rung else 0
        return given + block * [x.name for x in self.rungs].index(rung)

    def samples(self, collection: str) -> int:
        return self.pilot_samples if collection == PILOT else self.generation.samples

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "mode_c" in given or "collections" not in given:
            return from_preset(given)
        for key in (key for key in _PRESET_KEYS if key in given):
            refuse([key], "this key fills in the registered design, with `mode_c`; use `collections` and `directions`")
        return given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if len(self.rungs) < 2:
            refuse(["rungs"], "a study needs a rung besides the reference")
        for key in (key for key in ("mode_c", "texts") if self._is_preset and not getattr(self, key)):
            refuse([key], "this key is required, unless the study declares its own `collections`")
        check_design(self.design)
        self._check_collections()
        self._check_instruments()
        self._check_rungs()
        self._check_rules()
        self._check_testable()
        return self

    @property
    def _is_preset(self) -> bool:
        return "mode_c" in self.model_fields_set

    def _check_collections(self) -> None:
        for name, collection in self.collections.items():
            key = key_of(name) if self._is_preset and key_of(name) in _PRESET_KEYS else "batteries"
            if name == self.design.first and bool(collection.batteries) == bool(self.dataset):
                refuse(["collections", name] if key == "batteries" else [], _EITHER.format(key=key))
            if name != self.design.first and not collection.batteries:
                refuse(["collections", name], "give its `batteries`")
        if self.dataset_digest and not self.dataset:
            refuse(["dataset_digest"], "`dataset_digest` needs `dataset`")
        if self.dataset and self.design.first in (self.pilot, self.gates.judge and self.gates.judge.collection):
            refuse(["dataset"], "it stands for the first collection, which then cannot be piloted or test the judge")

    def _check_instruments(self) -> None:
        for name in (name for name, pairs in self.directions.items() if not pairs and not self.freeze):
            keys = ["contrasts"] if self._is_preset else ["directions", name]
            refuse(keys, f"calibration needs a set for '{name}'; add it, or give a `freeze`")
        if self.control and not self.control.splits and not self.freeze:
            keys = ["controls"] if self._is_preset else ["control", "splits"]
            refuse(
                keys, f"calibration needs a split of the `{self.control.tag}` tag, such as {{analytic: [code, sums]}}"
            )
        if bool(self.gates.judge or self.gates.ladder_order) != bool(self.ladders):
            refuse(
                ["ladders"], "the gates `judge` and `ladder_order` read this file; give both it and a gate, or neither"
            )
        if self.gates.judge and not self.judge:
            refuse(["judge"], "this key is required, since the study has a gate for its judge")
        if self.second_judge and not self.judge and not self.dataset:
            refuse(["second_judge"], "it is compared with `judge`, and there is none")
        if self.pinned_perplexity and not self.texts:
            refuse(["pinned_perplexity"], "it is of the first of `texts`, and there are none")

    def _check_rungs(self) -> None:
        rungs = [rung.name for rung in self.rungs]
        try:
            check_servers(self.generation, rungs)
        except ValueError as error:
            refuse(["generation"], str(error))
        seeds = {key: by_rung for key, by_rung in self.seeds.items() if isinstance(by_rung, dict)}
        named = [("pinned_perplexity", self.pinned_perplexity), ("trend_rungs", self.trend_rungs)]
        for key, names in (*named, *(("seeds", by_rung) for by_rung in seeds.values())):
            for name in (name for name in names if name not in rungs):
                refuse([key], f"'{name}' is not one of this config's rungs; {hint(name, rungs)}")
        for key, name in ((key, name) for key, by_rung in seeds.items() for name in rungs if name not in by_rung):
            refuse(["seeds"], f"`{key}` has no entry for the rung {name}; give one for each")
        for name, hypothesis in self.hypotheses.items():
            require_known(["hypotheses", name, "rungs"], hypothesis.rungs, rungs[1:], "compared rung")
        if self.trend_rungs and len({*self.trend_rungs}) < max(3, len(self.trend_rungs)):
            refuse(["trend_rungs"], "a trend needs 3 rungs or more, each listed once")

    def _check_rules(self) -> None:
        design = self.design
        require_known(["seeds"], self.seeds, [PILOT, *map(key_of, self.collections)], "collection")
        require_known(["rules", "margins"], self.rules.margins, self.endpoints, "endpoint")
        if "dimension" in self.rules.model_fields_set and self.rules.dimension not in design.dimensions():
            refuse(["rules", "dimension"], "only the registered design reads this; give each measure its `score`")
        if self.pilot and not self.freeze:
            pilot, fresh = (self.base_seed(collection, self.rungs[0].name) for collection in (PILOT, self.pilot))
            if -self.generation.samples < fresh - pilot < self.pilot_samples:
                overlap = f"the pilot's overlap {design.title(self.pilot)}'s"
                refuse(["seeds"], f"{overlap}, so probes would be tested on what they trained on")

    def _check_testable(self) -> None:
        """The preset's endpoints serve any rungs and samples, and those that cannot be tested say why."""
        own = {name: x for name, x in self.endpoints.items() if x != preset().endpoints.get(name)}
        for name, endpoint in own.items():
            if endpoint.statistic == "sd" and self.generation.samples < 2:
                refuse(["endpoints", name], "an SD needs 2 `samples` or more under `generation`")
            if endpoint.trend and not self.design.trend_rungs:
                from ...stats.trend import why_not_a_dose  # which imports SciPy

                if why := why_not_a_dose([rung.name for rung in self.rungs]):
                    refuse(["endpoints", name, "trend"], f"{why}; list 3 rungs or more in order as `trend_rungs`")
        if self.placebos and not self.design.reads_activations:
            refuse(["placebos"], "they are read along `directions`, and there are none")
