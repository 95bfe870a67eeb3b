"""JSON values as transcript files hold them: with keys in any case, with nulls, or encoded again as text."""

import json
from typing import Any


def as_object(given: Any, what: str) -> dict[str, Any]:
    """An object's fields by their names in lower case, less those that are null or NaN (pandas' empty cell)."""
    if not isinstance(given, dict):
        raise ValueError(f"{what} must be a JSON object, not {excerpt(given)}")
    return {key.strip().lower(): value for key, value in given.items() if value is not None and value == value}


def as_list(given: Any, name: str) -> list[Any]:
    """The list, and each of its entries, may be JSON text."""
    entries = decoded(given or [])
    if not isinstance(entries, list):
        raise ValueError(f"`{name}` must be a list, not {excerpt(given)}")
    return [decoded(entry) if isinstance(entry, str) else entry for entry in entries]


def as_label(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():  # as pandas writes a column of integers that has gaps
        value = int(value)
    return None if value is None else str(value).strip() or None


def decoded(given: Any) -> Any:
    """The list or object that a text spells, or else what was given."""
    if not (isinstance(given, str) and given.lstrip().startswith(("[", "{"))):
        return given
    try:
        return json.loads(given)
    except ValueError:
        return given


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and value in ("", "[]", "{}", [], {}))


def first_filled(given: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    """The first of the keys that holds something, or else the first that is there at all."""
    present = [key for key in keys if key in given]
    if len(present) > 1:
        present.sort(key=lambda key: is_empty(given[key]))
    return present[0] if present else None


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def excerpt(value: Any) -> str:
    return json.dumps(value, default=str)[:60]
