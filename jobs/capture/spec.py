"""The `kind: capture` config."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ...capture.rungs import DTYPES, QUANTIZERS
from ...capture.token_choices import POOLINGS, SINGLE_TOKENS, TURN_OUTPUTS, TokenChoice
from ...cluster.messages import hint
from ..analyses.ladder.plan import LadderPlan
from ..inputs.engine_specs import GenerationSpec, JudgeSpec
from ..inputs.model_spec import SubjectSpec, require_distinct
from ..inputs.paths import File, Shipped
from ..inputs.specs import AnyCase, MayBeEmpty, Name, OneOrMore, Spec, shorthand
from ..inputs.strength_ladder import strength_ladder
from ..inputs.transcripts.fields import Fields
from ..inputs.transcripts.files import corpus_name
from ..stages.engines import check_servers

TENSOR_SUFFIXES = (".safetensors", ".pt", ".pth", ".npy", ".npz")


def _one_line(text: str) -> str:
    if len(text.strip().splitlines()) > 1:
        raise ValueError("write it on one line")
    return text.strip()


def _pooling(name: str) -> str:
    if name not in (known := list(POOLINGS)):
        raise ValueError(f"'{name}' is not a pooling; {hint(name, known)}")
    return name


def _layers(given: Any) -> list[int] | str:
    entries = given if isinstance(given, list) else [given]
    if [str(entry).strip().lower() for entry in entries] == ["all"]:
        return "all"
    try:
        return TypeAdapter(Annotated[list[int], Field(min_length=1)]).validate_python(entries)
    except ValidationError:
        raise ValueError("give `all`, or layer numbers such as [6, 18]; -1 is the last") from None


def _probes(given: Any) -> Any:
    """A label's name alone, or a list of them, gives each a probe of that name."""
    named = given if isinstance(given, dict) else dict.fromkeys(given if isinstance(given, list) else [given])
    probes = {}
    for name, probe in named.items() if given is not None else ():
        probes[name] = {"label": name, **probe} if isinstance(probe, dict) else {"label": probe or name}
    return probes


def _listed_labels(given: Any) -> Any:
    if isinstance(given, list) and any(isinstance(entry, dict | list) for entry in given):
        raise ValueError(
            "list labels alone, or name each probe, as in `probes: {maths: {label: topic, positive: sums}}`"
        )
    return given


Pooling = Annotated[str, AnyCase, AfterValidator(_pooling)]
Layers = Annotated[list[int] | Literal["all"], PlainValidator(_layers)]


class ProbeSpec(Spec):
    label: str = Field(min_length=1)
    positive: Annotated[list[bool | str], OneOrMore] = Field(default=[])
    above: float | None = None
    layers: Layers | None = None

    @model_validator(mode="after")
    def _one_split(self) -> Self:
        if self.positive and self.above is not None:
            raise ValueError("give `positive` or `above`, not both")
        return self


class ScanSpec(Spec):
    """Written as its `rung` alone unless it is `by` module."""

    rung: str
    by: Annotated[Literal["layer", "module"], AnyCase] = "layer"

    @model_validator(mode="wrap")
    @classmethod
    def _rung_alone(cls, given: Any, validate: Any) -> Any:
        if not isinstance(given, str | dict | cls):
            raise ValueError("name what to scan, as in `scan: rtn-w4` or `scan: {rung: nf4, by: module}`")
        return validate({"rung": given} if isinstance(given, str) else given)


class TranscriptFile(Spec):
    """Written as its path alone unless it has `fields`."""

    file: Annotated[Path, Shipped]
    fields: Annotated[Fields, MayBeEmpty] = Fields()

    @model_validator(mode="wrap")
    @classmethod
    def _path_alone(cls, given: Any, validate: Any) -> Any:
        return validate({"file": given} if isinstance(given, str | Path) else given)


class PromptFile(TranscriptFile):
    rubric: str | None = None  # the id of the one that scores its replies


class DirectionFile(TranscriptFile):
    file: File

    @property
    def holds_pairs(self) -> bool:
        return self.file.suffix.lower() not in TENSOR_SUFFIXES

    @model_validator(mode="after")
    def _fields_need_pairs(self) -> "DirectionFile":
        if self.fields.model_fields_set and not self.holds_pairs:
            raise ValueError("`fields` is for a file of contrast pairs, and this one holds tensors; remove it")
        return self


class CaptureSpec(SubjectSpec):
    kind: Literal["capture"]
    layers: Layers = Field(default=[18])
    sites: Annotated[list[Annotated[Literal["residual", "attention", "mlp"], AnyCase]], OneOrMore] = Field(default=[])
    outputs: bool = False
    scan: ScanSpec | None = None
    transcripts: Annotated[list[TranscriptFile], OneOrMore] = Field(default=[])
    prompts: Annotated[list[PromptFile], OneOrMore] = Field(default=[])
    rubrics: Annotated[list[File], OneOrMore] = Field(default=[])
    generation: Annotated[GenerationSpec, MayBeEmpty] = GenerationSpec()
    judge: Annotated[JudgeSpec, shorthand("model")] | None = None
    seed: int = Field(default=0, ge=0, lt=2**62)
    directions: Annotated[dict[Name, DirectionFile], MayBeEmpty] = Field(default={}, max_length=100)
    spans: Annotated[Literal["assistant", "user", "all"], AnyCase] = "assistant"
    pooling: Annotated[list[Pooling], OneOrMore] = Field(default=["mean"])
    measure_pooling: Pooling = "mean"
    probes: Annotated[dict[Name, ProbeSpec], BeforeValidator(_probes), BeforeValidator(_listed_labels)] = Field(
        default={}, max_length=100
    )
    token_vectors: float = Field(default=0, ge=0, le=1)
    analysis: LadderPlan | None = None
    caveat: Annotated[str, Field(max_length=300), AfterValidator(_one_line)] | None = None

    @property
    def choice(self) -> TokenChoice:
        """The pooling that is measured is stored, whether or not it is listed."""
        stored = tuple(name for name in SINGLE_TOKENS if name in (*self.pooling, self.measure_pooling))
        return TokenChoice(self.spans, stored, self.measure_pooling)

    @property
    def block_sites(self) -> list[str]:
        """The residual stream is always stored."""
        return sorted({*self.sites} - {"residual"})

    @field_validator("scan")
    @classmethod
    def _scannable(cls, scan: ScanSpec | None, info: ValidationInfo) -> ScanSpec | None:
        listed = {rung.name: rung for rung in info.data.get("rungs", ())}
        if scan is None or not listed:
            return scan
        own = listed.get(scan.rung)
        if own and own.steer:
            raise ValueError(f"{scan.rung} is steered, and a scan is of weights; name a format such as rtn-w4")
        if own and (own.layers or own.modules):
            raise ValueError(f"{scan.rung} is itself scoped; name a format, or a rung of the whole model")
        form = (own.rung or own.name) if own else scan.rung.strip().lower()
        if not (own and own.checkpoint) and not any(kind.parse(form) for kind in QUANTIZERS):
            problem = "changes no weight" if form in DTYPES else "is neither a format nor one of `rungs`"
            raise ValueError(f"{scan.rung} {problem}; name a format such as rtn-w4, or a checkpoint's rung")
        return scan

    @field_validator("directions")
    @classmethod
    def _own_names(cls, directions: dict[str, DirectionFile], info: ValidationInfo) -> dict[str, DirectionFile]:
        for name in directions.keys() & TURN_OUTPUTS if info.data.get("outputs") else ():
            raise ValueError(f"'{name}' is a measure of `outputs`; give this direction another name")
        return directions

    @field_validator("transcripts", "prompts")
    @classmethod
    def _expanded(cls, entries: list[TranscriptFile], info: ValidationInfo) -> list[TranscriptFile]:
        folder = (info.context or {}).get("folder", Path())
        files: dict[Path, TranscriptFile] = {}
        for entry in entries:
            for path in _matching(folder, entry.file.expanduser()):
                found = entry.model_copy(update={"file": path})
                if files.setdefault(path, found) != found:
                    raise ValueError(f"{path.name} is listed twice, with different `fields`; keep one")
        names = list(map(corpus_name, files))
        others = [corpus_name(entry.file) for entry in info.data.get("transcripts", ())]
        require_distinct([*others, *names], "names two files, and a corpus is named by its file; rename one")
        for path, name in zip(files, names, strict=True):
            if not name.isprintable() or name in (".", ".."):
                raise ValueError(f"{path.name!r} cannot name a corpus; rename the file")
        return list(files.values())

    @model_validator(mode="after")
    def _has_inputs(self) -> Self:
        if not self.transcripts and not self.prompts:
            raise ValueError("transcripts: this key is required, unless `prompts` gives something to answer")
        for key in ("generation", "judge", "rubrics", "seed") if not self.prompts else ():
            if key in self.model_fields_set:
                raise ValueError(f"{key}: this is for `prompts`, and transcripts are only replayed; remove it")
        return self

    @field_validator("generation")
    @classmethod
    def _served_rungs(cls, generation: GenerationSpec, info: ValidationInfo) -> GenerationSpec:
        if "rungs" in info.data:
            check_servers(generation, [rung.name for rung in info.data["rungs"]])
        return generation

    @field_validator("analysis", mode="before")
    @classmethod
    def _on_these_rungs(cls, given: Any, info: ValidationInfo) -> Any:
        if "rungs" not in info.data:
            return None
        if not isinstance(given, dict):
            return given
        names = given.get("rungs", [rung.name for rung in info.data["rungs"]])
        strengths = strength_ladder(
            [rung for rung in info.data["rungs"] if isinstance(names, list) and rung.name in names]
        )
        return {"rungs": names, **({"trend_rungs": strengths} if strengths else {}), **given}

    @field_validator("analysis")
    @classmethod
    def _measurable(cls, plan: LadderPlan | None, info: ValidationInfo) -> LadderPlan | None:
        if plan is None or not {"directions", "layers", "outputs", "prompts"} <= info.data.keys():
            return plan
        rungs = [rung.name for rung in info.data["rungs"]]
        for rung in set(plan.rungs) - set(rungs):
            raise ValueError(f"'{rung}' is not one of this config's rungs; {hint(rung, rungs)}")
        if plan.rungs[0] != rungs[0]:
            raise ValueError(f"its rungs must start with the reference, '{rungs[0]}'")
        layers = info.data["layers"]
        if layers != "all" and min(layers) >= 0 and not info.data["prompts"]:  # else a model or a file must be read
            check_measures(plan, info.data["directions"], layers, info.data["outputs"])
        return plan


def check_measures(
    plan: LadderPlan, directions: Iterable[str], layers: Sequence[int], outputs: bool, behaviour: Sequence[str] = ()
) -> None:
    known = [*measure_names(directions, layers), *behaviour, *(TURN_OUTPUTS if outputs else ())]
    for name, endpoint in plan.endpoints.items():
        if endpoint.measure in TURN_OUTPUTS and endpoint.measure not in known:
            raise ValueError(f"the endpoint '{name}' asks for '{endpoint.measure}', which needs `outputs: true`")
        if endpoint.measure not in known:
            fix = hint(endpoint.measure, known) if known else "add it under `directions`"
            what = "measure" if behaviour else "direction"
            raise ValueError(f"the endpoint '{name}' asks for '{endpoint.measure}', which is no {what}; {fix}")


def measure_names(directions: Iterable[str], layers: Sequence[int]) -> dict[str, tuple[str, int]]:
    """A direction's own name is its measure at the first layer listed, and NAME@LAYER at any other."""
    return {name if layer == layers[0] else f"{name}@{layer}": (name, layer) for name in directions for layer in layers}


def _matching(folder: Path, pattern: Path) -> list[Path]:
    if (folder / pattern).is_file():  # a name may hold [ or *
        return [folder / pattern]
    matches = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207 - it may be absolute
    found = [folder / match for match in sorted(matches) if (folder / match).is_file()]
    if not found:
        raise ValueError(f"there is no file {folder / pattern}")
    return found
