"""YAML as a config is written in it, without what PyYAML would misread or expand without end."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Self

import yaml

from ...cluster.errors import InputError
from .files import read_bytes

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000  # after aliases are expanded
MAX_CHARACTERS = 16_000_000  # likewise
MAX_DEPTH = 50
MAX_DIGITS = 300  # a longer whole number soon overflows a float

_INT = "tag:yaml.org,2002:int"
_FLOAT = "tag:yaml.org,2002:float"
_MERGE = "tag:yaml.org,2002:merge"
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9_]*)")


class DictConfig(Path):
    """A config that was given as a dict. It stands for a file in the working folder, which messages call `name`."""

    document: dict[str, Any]

    @classmethod
    def holding(cls, document: Mapping[str, Any], name: str = "the config") -> Self:
        config = cls(name)
        try:
            config.document = _as_yaml(document)
        except RecursionError:
            raise InputError(f"{name}: it holds itself, or is nested too deep") from None
        return config

    def with_segments(self, *segments: str | os.PathLike[str]) -> Any:
        return Path(*segments)


def as_config(given: str | Path | Mapping[str, Any]) -> Path:
    if isinstance(given, Mapping):
        return DictConfig.holding(given)
    return given if isinstance(given, Path) else Path(given)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping that a YAML file holds."""
    return parse_yaml(path)[0]


def parse_yaml(path: Path) -> tuple[dict[str, Any], yaml.Node | None]:
    """The document and, if it is a file's, the tree that knows its lines."""
    document, tree = (_as_yaml(path.document), None) if isinstance(path, DictConfig) else _parse_file(path)
    if isinstance(kind := document.get("kind"), str):
        document["kind"] = kind.strip().lower()
    return document, tree


def _as_yaml(value: Any) -> Any:
    """A copy, in the types that a file would give."""
    if isinstance(value, Mapping):
        return {_as_yaml(key): _as_yaml(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_as_yaml, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _parse_file(path: Path) -> tuple[dict[str, Any], yaml.Node]:
    data = read_bytes(path, MAX_BYTES)
    try:
        tree = yaml.compose(data, yaml.SafeLoader)
        if not isinstance(tree, yaml.MappingNode):
            raise InputError(f"{path}: expected lines of the form 'key: value'")
        _check_tree(path, tree)
        return yaml.SafeLoader("").construct_document(tree), tree
    except yaml.reader.ReaderError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except ValueError as error:
        raise error if isinstance(error, InputError) else InputError(f"{path}: not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_DEPTH} deep") from None


def line_of(node: yaml.Node, keys: Sequence[object]) -> int:
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            found = [(name, child) for name, child in node.value if name.value == str(key)]
        else:
            found = [(child, child) for i, child in enumerate(node.value) if i == key and isinstance(child, yaml.Node)]
        if not found:
            break
        line = found[0][0].start_mark.line
        node = found[0][1]
    return line + 1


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
