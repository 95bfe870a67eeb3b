"""YAML files as pydantic specs, with errors that name the file, the line, the key and the fix."""

import difflib
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from ..cluster.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000  # after aliases are expanded
MAX_CHARACTERS = 16_000_000  # likewise
MAX_DEPTH = 50
MAX_COUNT = 10**15
MAX_DIGITS = 300  # a longer whole number soon overflows a float

_SEEDS = ("seed", "study1", "pilot", "mode_c")  # which are no counts
_INT = "tag:yaml.org,2002:int"
_FLOAT = "tag:yaml.org,2002:float"
_MERGE = "tag:yaml.org,2002:merge"
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9_]*)")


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
    except ValueError as error:
        raise error if isinstance(error, InputError) else InputError(f"{path}: not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_DEPTH} deep") from None


def _check_tree(path: Path, root: yaml.Node) -> None:
    """Refuse what PyYAML lets through: runaway aliases, values that it misreads, and keys whose value it drops."""
    waiting = [(root, 0)]
    values = 0
    characters = 0
    checked: set[yaml.Node] = set()
    mappings: list[yaml.MappingNode] = []
    loader = yaml.SafeLoader("")
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
            if node not in checked:
                _check_scalar(path, node, loader)
        else:
            children = list(chain(*node.value)) if isinstance(node, yaml.MappingNode) else node.value
            waiting += [(child, depth + 1) for child in reversed(children)]
            values += len(node.value)
            if isinstance(node, yaml.MappingNode) and node not in checked:
                mappings.append(node)
        checked.add(node)
        if depth > MAX_DEPTH:
            raise InputError(f"{path}: nested more than {MAX_DEPTH} deep")
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_CHARACTERS:,} characters"
            raise InputError(f"{path}: holds more than {limit}, with its aliases written out; split it")
    for mapping in mappings:
        _check_keys(path, mapping, loader)


def _check_scalar(path: Path, node: yaml.ScalarNode, loader: yaml.SafeLoader) -> None:
    if node.tag == _MERGE:
        return
    shown = node.value if len(node.value) <= 40 else f"{node.value[:20]}…"
    if node.tag == _INT and len(node.value) > MAX_DIGITS:
        raise _refusal(path, node, f"the number {shown} is too large; correct it, or put it in quotes if it is text")
    # YAML 1.1 reads 1:1 as 61, 010 as 8, and 0x10 or 0b10 in their bases, though any of them may be a name.
    if (node.tag == _INT and not _DECIMAL.fullmatch(node.value)) or (node.tag == _FLOAT and ":" in node.value):
        fix = "put it in quotes if it is text, or write the number in decimal with no leading zero"
        raise _refusal(path, node, f"YAML would read {shown} as a number in another base; {fix}")
    try:
        loader.construct_object(node)
    except (ValueError, LookupError, AttributeError, yaml.constructor.ConstructorError):
        kind = node.tag.rpartition(":")[2].replace("timestamp", "date")
        raise _refusal(path, node, f"{shown} is not a valid {kind}; correct it, or put it in quotes") from None


def _check_keys(path: Path, mapping: yaml.MappingNode, loader: yaml.SafeLoader) -> None:
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _refusal(path, key, "a key cannot be a list or a mapping; put it in quotes if it is text")
        meaning = key.value if key.tag == _MERGE else loader.construct_object(key)  # 1 and 1.0 are one key
        if key.value in seen or meaning in seen:
            raise _refusal(path, key, f"'{key.value}' is given twice; keep one")
        seen |= {key.value, meaning}


def _refusal(path: Path, node: yaml.Node, problem: str) -> InputError:
    return InputError(f"{path}, line {node.start_mark.line + 1}: {problem}")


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
