"""A study as its config states it, and the terms that its freeze holds it to."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.generation.records import HASHED_SEEDS
from ...capture.rungs import Rung
from ...cluster.errors import InputError
from ..inputs.files import file_digest
from ..inputs.model_spec import RungSpec
from ..inputs.specs import load_spec
from ..reports.result import plain
from ..stages.judge import Judge
from ..stages.subject import Subject
from .design_parts import PILOT
from .freeze import Freeze, seed_term
from .frozen_design import check_frozen_design
from .given_freeze import read_freeze
from .materials import Materials
from .preset import key_of, with_design_terms
from .spec import StudySpec

if TYPE_CHECKING:
    from ...capture.models import Shape


class StudyConfig:
    """Creating one reads and checks every file of the config, and looks for no model until asked."""

    def __init__(self, config: Path) -> None:
        spec = self.spec = load_spec(config, StudySpec)
        self.path = config
        self.given: Freeze | None = spec.freeze and read_freeze(spec.freeze, [rung.name for rung in spec.rungs])
        if self.given and "layers" in spec.model_fields_set and self.given.layer not in spec.layers:
            raise InputError(f"{config}: layers: {spec.freeze} froze layer {self.given.layer}; remove this key")
        if self.given:
            self.given = replace(self.given, terms=with_design_terms(self.given.terms, spec.rules.dimension))
            self.spec = spec.model_copy(update={"seeds": _frozen_seeds(spec, self.given) | spec.seeds})
            check_frozen_design(config, spec.design, spec.rules, self.given)
        self.design = spec.design
        self.materials = Materials(config, self.spec)

    @cached_property
    def subject(self) -> Subject:
        return Subject(self.path, self.spec)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.subject, self.spec.judge, self.materials.exit_prompt)

    @cached_property
    def second_judge(self) -> Judge | None:
        spec = self.spec.second_judge
        return spec and Judge(self.subject, spec, None, "second_judge", spec.samples or self.spec.generation.samples)

    @property
    def judges(self) -> list[Judge]:
        """Those that are models."""
        return [judge for judge in (self.judge, self.second_judge) if judge and judge.spec]

    @cached_property
    def steered(self) -> list[tuple[str, int]]:
        """Each direction and layer at which a rung steers. The freeze must hold them all."""
        steered = self.subject.steered_directions(self.design.directions)
        for direction, layer in steered:
            if not (self.given.holds(direction, layer) if self.given else layer in self.spec.layers):
                fix = f"{self.spec.freeze} holds none there" if self.given else "add that layer to `layers`"
                raise InputError(
                    f"{self.path}: rungs: steering needs the direction {direction} at layer {layer}; {fix}"
                )
        return steered

    @property
    def reference(self) -> Rung:
        return self.subject.rungs[0]

    @cached_property
    def shape(self) -> "Shape":
        """Of the whole model, since generation needs every layer."""
        whole = [self.subject.layer_count - 1]
        if not self.design.reads_activations:
            return self.subject.shape(whole)
        layers = [self.given.layer] if self.given else self.spec.layers
        for rung in (rung for rung in self.subject.rungs if rung.scope.first_layer > min(layers)):
            raise InputError(
                f"{self.path}: rungs: {rung.name}: it changes only layers after {min(layers)}, where the study may "
                "freeze its directions; give the study deeper `layers`, or the rung an earlier one"
            )
        shape = self.subject.shape([*layers, *(layer for _, layer in self.steered)])
        if self.given and self.given.width not in (None, shape.hidden):
            raise InputError(
                f"{self.path}: freeze: its directions have width {self.given.width}, and the model {shape.hidden}; "
                "use the model that it was made for"
            )
        return self.subject.shape(whole)

    @cached_property
    def stated_terms(self) -> dict[str, Any]:
        """What a freeze fixes of the config and its files, by content."""
        spec = self.spec
        terms: dict[str, Any] = {
            "rungs": [rung.name for rung in spec.rungs],
            **{
                f"{key_of(name)}_batteries": list(map(file_digest, x.batteries)) for name, x in spec.collections.items()
            },
            "dataset": self.materials.dataset and self.materials.dataset.digest,
            "rubric_files": list(map(file_digest, spec.rubrics)),
            "ladders_file": spec.ladders and file_digest(spec.ladders),
            "text_files": list(map(file_digest, spec.texts)),
            "pinned_perplexity": spec.pinned_perplexity,
            **{f"generation.{key}": x for key, x in spec.generation if key not in ("servers", "shard_size", "vllm")},
            "exit_prompt": spec.judge and spec.judge.exit_prompt and file_digest(spec.judge.exit_prompt),
            **{f"rules.{key}": value for key, value in spec.rules.model_dump().items()},
            "seed_scheme": HASHED_SEEDS,
            **{seed_term(x, rung.name): spec.base_seed(x, rung.name) for x in spec.collections for rung in spec.rungs},
            **{f"contrast_set:{name}": file_digest(path) for name, path in spec.directions.items() if path},
            **self.design.terms(),
        }
        if not self.given:
            terms |= {"layers": spec.layers, "controls": spec.control.splits if spec.control else {}}
            terms["pilot"] = spec.pilot and [spec.pilot_samples, spec.base_seed(PILOT, spec.rungs[0].name)]
        return plain(terms)

    def terms(self, *, weights: bool) -> dict[str, Any]:
        """Those, and what it fixes of the models. Naming their `weights` means downloading them."""
        subject = self.subject
        rungs = self.subject.rungs
        terms = self.stated_terms | subject.template_identity | self.judge.settings
        terms |= {f"recipe:{rung.name}": _recipe(rung, spec) for rung, spec in zip(rungs, self.spec.rungs, strict=True)}
        if weights:
            terms |= {f"source_weights:{rung.name}": subject.weights(rung.source) for rung in rungs}
            terms["judge_weights"] = self.judge.weights
        return terms


def _recipe(rung: Rung, spec: RungSpec) -> list[Any]:
    """A rung's name says how it is rounded, unless the config gave it another."""
    rounding = [rung.quantizer and rung.quantizer.identity(), rung.scope.identity()] if spec.rung else []
    steering = [str(rung.steering), rung.steering.strength] if rung.steering else []
    return plain([file_digest(Path(rung.source.folder, "config.json")), rung.dtype, *rounding, *steering])


def _frozen_seeds(spec: StudySpec, freeze: Freeze) -> dict[str, Any]:
    """Of the collections that are seeded by rung, where the freeze has them."""
    seeds: dict[str, dict[str, int]] = {}
    for name in (name for name, collection in spec.collections.items() if collection.seed_by_rung):
        frozen = {rung.name: freeze.terms.get(seed_term(name, rung.name)) for rung in spec.rungs}
        seeds[key_of(name)] = {rung: spec.base_seed(name, rung) if x is None else x for rung, x in frozen.items()}
    return seeds
