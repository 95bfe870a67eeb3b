"""The `kind: capture` config."""

import datetime
import glob
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, field_validator, model_validator

from ...capture.rungs import parse_rounding
from ..ladder.plan import LadderPlan
from ..specs import ConfigPath, Spec, hint
from .fields import Fields, OneOrMore
from .transcript_files import corpus_name

TENSOR_SUFFIXES = (".safetensors", ".pt", ".pth", ".npy", ".npz")
_RENDER_KEYS = (
    "messages",
    "conversation",
    "tools",
    "tokenize",
    "add_generation_prompt",
    "continue_final_message",
    "chat_template",
)


def _name(name: str) -> str:
    """Names become folders, and columns of a table."""
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise ValueError(f"'{name}' cannot be a name; use letters, digits and . _ + -")
    return name


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _one_line(text: str) -> str:
    if len(text.strip().splitlines()) > 1:
        raise ValueError("write it on one line")
    return text.strip()


def _lower(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


AnyCase = BeforeValidator(_lower)
MayBeEmpty = BeforeValidator(lambda given: {} if given is None else given)
Name = Annotated[str, AfterValidator(_name)]
File = Annotated[ConfigPath, AfterValidator(_existing)]


class RungSpec(Spec):
    """Written as its name alone unless it is a ready-made checkpoint."""

    name: Name
    checkpoint: str | None = None
    revision: str | None = None
    dtype: Literal["bf16", "fp16", "fp32"] | None = None


def _rung(given: Any) -> Any:
    if isinstance(given, dict):
        if not given.get("checkpoint"):
            raise ValueError("a rung with keys needs `checkpoint`; write any other rung as its name alone")
        return given
    parse_rounding(name := _lower(str(given)))
    return {"name": name}


def without_render_keys(kwargs: dict[str, Any]) -> dict[str, Any]:
    for key in kwargs.keys() & _RENDER_KEYS:
        raise ValueError(f"rungway sets '{key}' itself; remove it")
    return kwargs


TemplateKwargs = Annotated[dict[str, JsonValue], AfterValidator(without_render_keys), MayBeEmpty]


class SubjectSpec(Spec):
    """The keys that describe a model, its ladder and its chat template."""

    model: str = Field(min_length=1)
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
        _require_distinct([str(getattr(entry, "name", entry)) for entry in entries], "is listed twice; keep one")
        return entries


class TranscriptFile(Spec):
    """Written as its path alone unless it has `fields`."""

    file: Path
    fields: Annotated[Fields, MayBeEmpty] = Fields()

    @model_validator(mode="wrap")
    @classmethod
    def _path_alone(cls, given: Any, validate: Any) -> Any:
        return validate({"file": given} if isinstance(given, str | Path) else given)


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
    transcripts: Annotated[list[TranscriptFile], OneOrMore] = Field(min_length=1)
    directions: Annotated[dict[Name, DirectionFile], MayBeEmpty] = Field(default={}, max_length=100)
    pooling: Annotated[list[Annotated[Literal["mean", "last"], AnyCase]], OneOrMore] = Field(default=["mean"])
    token_vectors: float = Field(default=0, ge=0, le=1)
    analysis: LadderPlan | None = None
    caveat: Annotated[str, Field(max_length=300), AfterValidator(_one_line)] | None = None

    @field_validator("transcripts")
    @classmethod
    def _expanded(cls, entries: list[TranscriptFile], info: ValidationInfo) -> list[TranscriptFile]:
        folder = (info.context or {}).get("folder", Path())
        files: dict[Path, TranscriptFile] = {}
        for entry in entries:
            for path in _matching(folder, entry.file.expanduser()):
                if files.setdefault(path, entry.model_copy(update={"file": path})).fields != entry.fields:
                    raise ValueError(f"{path.name} is listed twice, with different `fields`; keep one")
        names = list(map(corpus_name, files))
        _require_distinct(names, "names two files, and a corpus is named by its file; rename one")
        for path, name in zip(files, names, strict=True):
            if not name.isprintable() or name in (".", ".."):
                raise ValueError(f"{path.name!r} cannot name a corpus; rename the file")
        return list(files.values())

    @field_validator("analysis", mode="before")
    @classmethod
    def _on_these_rungs(cls, given: Any, info: ValidationInfo) -> Any:
        if "rungs" not in info.data:
            return None
        return {"rungs": [rung.name for rung in info.data["rungs"]], **given} if isinstance(given, dict) else given

    @field_validator("analysis")
    @classmethod
    def _measurable(cls, plan: LadderPlan | None, info: ValidationInfo) -> LadderPlan | None:
        if plan is None or not {"directions", "layers"} <= info.data.keys():
            return plan
        rungs = [rung.name for rung in info.data["rungs"]]
        for rung in set(plan.rungs) - set(rungs):
            raise ValueError(f"'{rung}' is not one of this config's rungs; {hint(rung, rungs)}")
        if plan.rungs[0] != rungs[0]:
            raise ValueError(f"its rungs must start with the reference, '{rungs[0]}'")
        known = list(measure_names(info.data["directions"], info.data["layers"]))
        for name, endpoint in plan.endpoints.items():
            if endpoint.measure not in known:
                fix = hint(endpoint.measure, known) if known else "add it under `directions`"
                raise ValueError(f"the endpoint '{name}' asks for '{endpoint.measure}', which is no direction; {fix}")
        return plan


def measure_names(directions: Any, layers: list[int]) -> dict[str, tuple[str, int]]:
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


def _require_distinct(names: list[str], problem: str) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:  # some file systems ignore case
            raise ValueError(f"'{name}' {problem}")
        seen.add(name.casefold())
