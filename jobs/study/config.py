"""A study as its config states it, and the terms that its freeze holds it to."""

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
from .freeze import MODE_C, Freeze, mode_c_seed
from .given_freeze import read_freeze
from .materials import Materials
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
        if self.given and "mode_c" not in spec.seeds.model_fields_set:
            frozen = {x.name: self.given.terms.get(mode_c_seed(x.name)) for x in spec.rungs}
            seeds = {rung: spec.base_seed("mode-c", rung) if seed is None else seed for rung, seed in frozen.items()}
            self.spec = spec.model_copy(update={"seeds": spec.seeds.model_copy(update={"mode_c": seeds})})
        self.materials = Materials(config, self.spec)

    @cached_property
    def subject(self) -> Subject:
        return Subject(self.path, self.spec)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.subject, self.spec.judge, self.materials.exit_prompt)

    @property
    def reference(self) -> Rung:
        return self.subject.rungs[0]

    @cached_property
    def shape(self) -> "Shape":
        """Of the whole model, since generation needs every layer."""
        layers = [self.given.layer] if self.given else self.spec.layers
        for rung in (rung for rung in self.subject.rungs if rung.scope.first_layer > min(layers)):
            raise InputError(
                f"{self.path}: rungs: {rung.name}: it changes only layers after {min(layers)}, where the study may "
                "freeze its directions; give the study deeper `layers`, or the rung an earlier one"
            )
        shape = self.subject.shape(layers)
        if self.given and self.given.width != shape.hidden:
            raise InputError(
                f"{self.path}: freeze: its directions have width {self.given.width}, and the model {shape.hidden}; "
                "use the model that it was made for"
            )
        return self.subject.shape([shape.layers - 1])

    @cached_property
    def stated_terms(self) -> dict[str, Any]:
        """What a freeze fixes of the config and its files, by content."""
        spec = self.spec
        terms: dict[str, Any] = {
            "rungs": [rung.name for rung in spec.rungs],
            "study1_batteries": list(map(file_digest, spec.study1)),
            "dataset": self.materials.dataset and self.materials.dataset.digest,
            MODE_C: list(map(file_digest, spec.mode_c)),
            "rubric_files": list(map(file_digest, spec.rubrics)),
            "ladders_file": file_digest(spec.ladders),
            "text_files": list(map(file_digest, spec.texts)),
            "pinned_perplexity": spec.pinned_perplexity,
            **{f"generation.{key}": x for key, x in spec.generation if key not in ("servers", "shard_size", "vllm")},
            "exit_prompt": spec.judge.exit_prompt and file_digest(spec.judge.exit_prompt),
            **{f"rules.{key}": value for key, value in spec.rules.model_dump().items()},
            "seed_scheme": HASHED_SEEDS,
            **{f"study1_seed:{rung.name}": spec.base_seed("study1", rung.name) for rung in spec.rungs},
            **{mode_c_seed(rung.name): spec.base_seed("mode-c", rung.name) for rung in spec.rungs},
            **{f"contrast_set:{name}": file_digest(path) for name, path in spec.contrasts.items()},
        }
        if not self.given:
            terms |= {"layers": spec.layers, "controls": spec.controls}
            terms["pilot"] = [spec.pilot_samples, spec.seeds.pilot]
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
    return plain([file_digest(Path(rung.source.folder, "config.json")), rung.dtype, *rounding])
