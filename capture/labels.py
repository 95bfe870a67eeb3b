"""A transcript's own plain fields, as arrays that label a store's rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .token_choices import SINGLE_TOKENS, TURN_OUTPUTS, position_label

MOST_LABELS = 100
TAKEN = {
    *("conversation_id", "message_index", "item", "sample", "final", "span_start", "span_end", "role"),
    *("turn", "token", "layer", "hidden", "direction", "part", "rung", "corpus", "site"),
    *("pooled", "projection", "shift", "reference_nll", "attention", "mlp", "turn_index", "position", "token_id"),
    *("token_projections", "token_vectors", "token_outputs", "token_shifts"),
    *SINGLE_TOKENS,
    *map(position_label, SINGLE_TOKENS),
    *TURN_OUTPUTS,
}
"""The names of a store's own arrays, groups and dimensions."""


def label_name(field: str) -> str:
    """Fit to be a folder's name, and not one that the store uses."""
    name = re.sub(r"\W", "_", field.strip().lower())[:60]
    return f"field_{name}" if name in TAKEN or not name or name.startswith("_") else name


def label_names(fields: Iterable[str]) -> dict[str, str]:
    """By field, for the first MOST_LABELS. Of two that would share a name, the one that is spelled so keeps it."""
    names: dict[str, str] = {}
    for field in sorted(list(fields)[:MOST_LABELS], key=lambda field: (label_name(field) != field, field)):
        name = label_name(field)
        while name in names.values():
            name += "_"
        names[field] = name
    return names


def label_array(values: Sequence[Any]) -> np.ndarray:
    """A row that lacks the field has None, which becomes NaN among numbers and truth values, and "" among texts."""
    given = [value for value in values if value is not None]
    if any(isinstance(value, str) or (isinstance(value, int) and abs(value) > 2**53) for value in given):
        return np.array(["" if value is None else label_text(value) for value in values], np.dtypes.StringDType())
    if len(given) < len(values):
        return np.array([np.nan if value is None else value for value in values], np.float64)
    return np.array(values)


def label_text(value: Any) -> str:
    """As a user would type it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def label_arrays(names: Mapping[str, str], rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    return {name: label_array([row.get(field) for row in rows]) for field, name in names.items()}
