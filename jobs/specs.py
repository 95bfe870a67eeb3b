"""YAML files as pydantic specs, with errors that name the file, the line, the key and the fix."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from ..cluster.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000  # after aliases are expanded
MAX_DEPTH = 50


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


def hint(word: object, known: Sequence[str]) -> str:
    """The fix for a word that is not one of `known`."""
    nearest = difflib.get_close_matches(str(word).lower(), known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(known)}"


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""A path that is relative to the config that names it."""

S = TypeVar("S", bound=BaseModel)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping that a YAML file holds."""
    return _parse(path)[0]


def load_spec(path: Path, spec: type[S]) -> S:
    """Read and validate a YAML file."""
    document, tree = _parse(path)
    try:
        return spec.model_validate(document, context={"folder": path.absolute().parent})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        keys = [*error["loc"], *([error.get("ctx", {})["key"]] if error["type"] == "unknown_key" else [])]
        problem = "this key is required" if error["type"] == "missing" else error["msg"].removeprefix("Value error, ")
        if error["type"].startswith("date_"):
            problem = "write a date as year-month-day, such as 2025-03-04"
        place = f"{path}, line {_line_of(tree, keys)}: {'.'.join(map(str, keys))}" if keys else path
        raise InputError(f"{place}: {problem}") from None


def _parse(path: Path) -> tuple[dict[str, Any], yaml.Node]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path}: larger than {MAX_BYTES:,} bytes, so it cannot be a config")
        tree = yaml.compose(data, yaml.SafeLoader)
        if not isinstance(tree, yaml.MappingNode):
            raise InputError(f"{path}: expected lines of the form 'key: value'")
        _check_tree(path, tree)
        document = yaml.SafeLoader("").construct_document(tree)
        if isinstance(kind := document.get("kind"), str):
            document["kind"] = kind.strip().lower()
        return document, tree
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.reader.ReaderError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except ValueError as error:  # such as a date that does not exist
        raise error if isinstance(error, InputError) else InputError(f"{path}: not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_DEPTH} deep") from None


def _check_tree(path: Path, root: yaml.Node) -> None:
    """Refuse what PyYAML lets through: a repeated key, whose first value it drops, and runaway aliases."""
    waiting = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{path}: nested more than {MAX_DEPTH} deep")
        if isinstance(node, yaml.SequenceNode):
            waiting += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, child in node.value:
                if str(key.value) in seen:
                    raise InputError(f"{path}, line {key.start_mark.line + 1}: '{key.value}' is given twice; keep one")
                seen.add(str(key.value))
                waiting.append((child, depth + 1))
    raise InputError(f"{path}: holds more than {MAX_VALUES:,} values")


def _line_of(node: yaml.Node, keys: Sequence[object]) -> int:
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            found = [(name, child) for name, child in node.value if name.value == str(key)]
        else:
            found = [(child, child) for i, child in enumerate(node.value) if i == key and isinstance(child, yaml.Node)]
        if not found:
            break
        line, node = found[0][0].start_mark.line, found[0][1]
    return line + 1
