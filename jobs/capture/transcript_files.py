"""The rows of a transcript file: JSON Lines or one JSON document, either perhaps gzipped, or Parquet."""

import gzip
import json
import sys
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from ...cluster.errors import InputError
from .arrow_nulls import without_nulls, without_padding

MAX_LINE = 64_000_000  # characters; a conversation of a million tokens takes about 5 million
MAX_GZIP_RATIO = 100  # text packs about 4 to 1
GZIP_ALLOWANCE = 20_000_000  # characters that a gzip of any size may unpack to
_LINE_COST = 16  # in characters, since even an empty line takes time and memory
_PARQUET_BATCH = 16  # rows; a small file can repeat one huge text in every row

_OTHER_FORMATS = {
    ".eval": "convert it with `inspect log convert --to json`",
    **dict.fromkeys((".zst", ".bz2", ".xz", ".zip"), "unpack it, or pack it with gzip"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".arrow"), "save it as JSON Lines or Parquet"),
}


def corpus_name(path: Path) -> str:
    return Path(path.stem).stem if _is_gzip(path) else path.stem


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record with its place in the file."""
    if path.suffix.lower() == ".parquet":
        yield from _parquet_records(path)
        return
    try:
        with (gzip.open if _is_gzip(path) else open)(path, "rt", encoding="utf-8-sig") as file:
            yield from _json_records(path, _lines(path, file))
    except UnicodeDecodeError:
        raise InputError(f"{path}: {_fix(path, 'not UTF-8 text; save it as UTF-8')}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a whole gzip file ({error}); fetch or pack it again") from None


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _fix(path: Path, otherwise: str) -> str:
    suffix = path.suffix.lower()
    return f"a {suffix} file is not read; {_OTHER_FORMATS[suffix]}" if suffix in _OTHER_FORMATS else otherwise


def _lines(path: Path, file: IO[str]) -> Iterator[str]:
    """A line that is too long comes in pieces of MAX_LINE."""
    room = GZIP_ALLOWANCE + MAX_GZIP_RATIO * path.stat().st_size
    while line := file.readline(MAX_LINE):
        room -= max(len(line), _LINE_COST)
        if room < 0:
            raise InputError(f"{path}: it unpacks to far more than its size suggests; if that is meant, gunzip it")
        yield line


def _json_records(path: Path, lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    first = True
    for number, line in enumerate(lines, 1):
        start = line.lstrip()
        if start.startswith("["):
            array = _parse(path, number, "".join(chain([line], lines)))
            yield from ((f"entry {n}", without_padding(entry)) for n, entry in enumerate(array, 1))
        elif first and start.rstrip() == "{":
            yield f"line {number}", without_padding(_parse(path, number, "".join(chain([line], lines))))
        elif len(line) == MAX_LINE:
            raise InputError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
        elif start:
            record = _parse(path, number, line.rstrip())
            yield f"line {number}", without_padding(record) if "null" in line else record
        first = first and not start


def _parse(path: Path, number: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        fix = _fix(path, 'give one object on each line, as in {"messages": [...]}, or one JSON array of them')
        problem = f"not valid JSON ({error.msg}, at column {error.colno}); {fix}"
        number += error.lineno - 1
    except ValueError:
        problem = f"a number has over {sys.get_int_max_str_digits():,} digits; put it in quotation marks"
    except RecursionError:
        problem = "nested too deeply to be a conversation"
    raise InputError(f"{path}, line {number}: {problem}")


def _parquet_records(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow.parquet

    number = 0
    try:
        with pyarrow.parquet.ParquetFile(path) as table:
            encoded = [column for column in table.schema_arrow if _needs_decoding(column.type)]
            rows = chain.from_iterable(batch.to_pylist() for batch in table.iter_batches(_PARQUET_BATCH))
            for number, row in enumerate(map(without_nulls, rows), 1):
                decoded = {column.name: _decoded(row.get(column.name), column.type) for column in encoded}
                yield f"row {number}", without_padding(row | decoded) if decoded else row
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a Parquet file ({error})") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, row {number}: a JSON column cannot be read ({error})") from None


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
