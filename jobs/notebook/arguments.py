"""The call's objects, written as the files that a config would name."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...cluster.errors import InputError


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def transcripts_file(key: str, given: Any, path: Path) -> Any:
    """A file is named as it is. A string among rows is a plain text, and a list is a conversation's messages."""
    if is_path(given):
        if not os.path.isfile(os.path.expanduser(given)):  # noqa: PTH111, PTH113 - a long text is no valid path
            raise InputError(f"{key}: there is no file {str(given)[:200]}; put a text in a list")
        return given
    if hasattr(given, "columns") and hasattr(given, "to_json"):  # a DataFrame, which iterates over its columns' names
        given = json.loads(given.to_json(orient="records", date_format="iso", double_precision=15))
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{key}: give a list of transcript rows or of strings, a DataFrame, or a file's path")
    with path.open("w", encoding="utf-8") as file:
        for number, row in enumerate(given, 1):
            try:
                file.write(json.dumps(_as_row(row), default=_plain) + "\n")
            except (TypeError, ValueError) as error:
                raise InputError(f"{key}, entry {number}: {error}; give plain values, lists and dicts") from None
    if not path.stat().st_size:
        raise InputError(f"{key}: it is empty; give at least one entry")
    return path


def direction_file(key: str, given: Any, stem: Path) -> Any:
    """Of a vector, a vector for each layer, or the rows of contrast pairs. A config's own entry stays as it is."""
    if isinstance(given, Mapping) and not all(isinstance(name, str) for name in given):
        raise InputError(f"{key}: give a vector for each of `layers`, as a list or an array, in their order")
    if is_path(given) or isinstance(given, Mapping):
        return given
    given = [_off_torch(each) for each in given] if isinstance(given, list | tuple) else _off_torch(given)
    if hasattr(given, "columns") or not _holds_numbers(given):
        return transcripts_file(key, given, stem.with_suffix(".jsonl"))
    path = stem.with_suffix(".npy")
    np.save(path, np.asarray(given).astype(np.float32))
    return path


def _off_torch(given: Any) -> Any:
    return given.detach().float().cpu().numpy() if hasattr(given, "detach") else given


def _holds_numbers(given: Any) -> bool:
    try:
        return np.asarray(given).dtype.kind in "fi" and np.asarray(given).size > 0
    except ValueError:  # lists of different lengths
        return False


def _as_row(row: Any) -> Any:
    if isinstance(row, str):
        return {"text": row}
    return {"messages": row} if isinstance(row, list | tuple) else row


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
