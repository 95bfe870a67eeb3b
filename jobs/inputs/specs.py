"""Configs as pydantic specs, with errors that name the file, the line, the key and the fix."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from ...cluster.errors import InputError
from ...cluster.messages import hint
from .yaml_files import line_of, parse_yaml

MAX_COUNT = 10**15

_SEEDS = ("seed", "study1", "pilot", "mode_c")  # which are no counts
_PROBLEMS = {"missing": "this key is required", "extra_forbidden": "unknown column"}


class Spec(BaseModel):
    """Base of every config model: frozen, finite, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", {"key": key, "hint": hint(key, known)})
        return given

    @field_validator("*")
    @classmethod
    def _not_huge(cls, value: Any, info: ValidationInfo) -> Any:
        """Counts end up in arrays and in JSON, which have no room for larger ones."""
        numbers = value if isinstance(value, list) else [value]
        if info.field_name not in _SEEDS and any(isinstance(x, int) and abs(x) > MAX_COUNT for x in numbers):
            raise ValueError(f"this number is too large; give at most {MAX_COUNT:,}")
        return value


def load_spec[S: BaseModel](path: Path, spec: type[S]) -> S:
    """Read and validate a YAML file."""
    document, tree = parse_yaml(path)
    try:
        return spec.model_validate(document, context={"folder": path.absolute().parent})
    except ValidationError as invalid:
        keys, problem = first_problem(invalid)
        line = f", line {line_of(tree, keys)}" if tree else ""
        place = f"{path}{line}: {'.'.join(map(str, keys))}" if keys else path
        raise InputError(f"{place}: {problem}") from None


def first_problem(invalid: ValidationError) -> tuple[list[str | int], str]:
    """The keys that lead to the first thing that is wrong, and what that is."""
    error = invalid.errors()[0]
    keys = [*error["loc"], *([error.get("ctx", {})["key"]] if error["type"] == "unknown_key" else [])]
    if error["type"].startswith("date_"):
        return keys, "write a date as year-month-day, such as 2025-03-04"
    return keys, _PROBLEMS.get(error["type"]) or error["msg"].removeprefix("Value error, ")


def refuse(keys: Sequence[str | int], problem: str) -> NoReturn:
    """From inside a validator, blame a key, so that the message can give its line."""
    error = PydanticCustomError("refused", "{problem}", {"problem": problem})
    raise ValidationError.from_exception_data("config", [{"type": error, "loc": tuple(keys), "input": None}])


def shorthand(key: str) -> BeforeValidator:
    """For an entry that may be written as the value of one of its keys."""
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str | list) else given or {})


def refuse_repeats(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {what} '{name}' is given {count} times; keep one, or rename the others")


def _name(name: str) -> str:
    """Names become folders, and columns of a table."""
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise ValueError(f"'{name}' cannot be a name; use letters, digits and . _ + -")
    return name


def _lower(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


AnyCase = BeforeValidator(_lower)
MayBeEmpty = BeforeValidator(lambda given: {} if given is None else given)
MayBeEmptyList = BeforeValidator(lambda given: [] if given is None else given)
Name = Annotated[str, AfterValidator(_name)]
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
