"""Arrow gives every object of a column each key that any of them has, as a null, and a template would print those.

The nulls stay when such a table is saved as JSON. There they must be told from a null that the model did see.
"""

from typing import Any

_MAY_BE_NULL = ("default", "const", "example", "examples", "strict")


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(entry) for key, entry in value.items() if entry is not None}
    return [without_nulls(entry) for entry in value] if isinstance(value, list) else value


def without_padding(value: Any) -> Any:
    """A row or a list of tools as Parquet would give it, if it bears Arrow's marks, and otherwise unchanged."""
    try:
        return without_nulls(value) if _is_padded(value) else value
    except RecursionError:  # too deep for Arrow to have written
        return value


def _is_padded(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_is_padded(entry) for entry in value.values() if isinstance(entry, dict | list))
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    entries = [entry for entry in value if isinstance(entry, dict)]
    if any(entry.get("tool_calls", ()) is None for entry in entries):
        return len(entries) > 1 and all(entry.keys() == entries[0].keys() for entry in entries)
    return any(_is_definition(entry) and _has_invalid_null(entry) for entry in entries)


def _is_definition(entry: dict[str, Any]) -> bool:
    function = entry.get("function") or entry
    if not isinstance(function, dict) or "name" not in function:
        return False
    return entry.get("type") == "function" or "parameters" in function or "input_schema" in function


def _has_invalid_null(schema: Any) -> bool:
    """Whether a tool's definition has a null where JSON Schema allows none."""
    if isinstance(schema, list):
        return any(map(_has_invalid_null, schema))
    if not isinstance(schema, dict):
        return False
    for key, entry in schema.items():
        if isinstance(entry, str):
            continue
        if key == "properties" and isinstance(entry, dict):
            found = None in entry.values() or any(map(_has_invalid_null, entry.values()))
        else:
            found = key not in _MAY_BE_NULL and (entry is None or _has_invalid_null(entry))
        if found:
            return True
    return False
