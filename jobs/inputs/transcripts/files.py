"""The rows of a transcript file: JSON Lines or one JSON document, either perhaps gzipped, or Parquet."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ....cluster.errors import InputError
from ..files import is_gzip, json_records, parquet_file
from .arrow_nulls import without_nulls, without_padding

MAX_LINE = 64_000_000  # characters; a conversation of a million tokens takes about 5 million
_PARQUET_BATCH = 16  # rows; a small file can repeat one huge text in every row

_OTHER_FORMATS = {
    ".eval": "convert it with `inspect log convert --to json`",
    **dict.fromkeys((".zst", ".bz2", ".xz", ".zip"), "unpack it, or pack it with gzip"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".arrow"), "save it as JSON Lines or Parquet"),
}


def corpus_name(path: Path) -> str:
    return Path(path.stem).stem if is_gzip(path) else path.stem


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record with its place in the file."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        yield from _parquet_records(path)
        return
    try:
        for word, number, value in json_records(path, MAX_LINE):
            yield f"{word} {number}", without_padding(value)
    except InputError:
        if suffix in _OTHER_FORMATS:
            raise InputError(f"{path}: a {suffix} file is not read; {_OTHER_FORMATS[suffix]}") from None
        raise


def _parquet_records(path: Path) -> Iterator[tuple[str, Any]]:
    with parquet_file(path) as table:
        encoded = [column for column in table.schema_arrow if _needs_decoding(column.type)]
        rows = chain.from_iterable(batch.to_pylist() for batch in table.iter_batches(_PARQUET_BATCH))
        for number, row in enumerate(map(without_nulls, rows), 1):
            try:
                decoded = {column.name: _decoded(row.get(column.name), column.type) for column in encoded}
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, row {number}: a JSON column cannot be read ({error})") from None
            yield f"row {number}", without_padding(row | decoded) if decoded else row


def _is_json(arrow_type: Any) -> bool:
    return getattr(arrow_type, "extension_name", None) == "arrow.json"


def _is_map(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "item_type")


def _needs_decoding(arrow_type: Any) -> bool:
    children = (arrow_type.field(i).type for i in range(arrow_type.num_fields))
    return _is_json(arrow_type) or _is_map(arrow_type) or any(map(_needs_decoding, children))


def _decoded(value: Any, arrow_type: Any) -> Any:
    """Arrow gives a JSON value as its text, and a map as a list of pairs."""
    if value is None:
        return None
    if _is_json(arrow_type):
        return json.loads(value)
    if _is_map(arrow_type):
        return {str(key): _decoded(entry, arrow_type.item_type) for key, entry in value}
    if isinstance(value, dict):
        return {key: _decoded(entry, arrow_type.field(key).type) for key, entry in value.items()}
    if isinstance(value, list):
        return [_decoded(entry, arrow_type.value_type) for entry in value]
    return value
