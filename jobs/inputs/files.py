"""The one place where a user's file is opened: as bytes, text, lines, JSON records or Parquet."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...cluster.errors import InputError
from .json_array import array_items

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

MAX_GZIP_RATIO = 100  # text packs about 4 to 1
GZIP_ALLOWANCE = 20_000_000  # characters that a gzip of any size may unpack to
_LINE_COST = 16  # in characters, since even an empty line takes time and memory


class JsonRecord(NamedTuple):
    word: str  # what `number` counts: "line", or "record" in an array
    number: int
    value: Any


def read_bytes(path: Path, limit: int) -> bytes:
    with _reading(path), path.open("rb") as file:
        size = path.stat().st_size  # 0 for a pipe
        if size > limit or len(data := file.read((size or limit) + 1)) > limit:
            raise InputError(f"{path}: larger than the limit of {limit:,} bytes")
        return data


def read_text(path: Path) -> str:
    with _reading(path):
        return path.read_text(encoding="utf-8-sig")


def file_digest(path: Path) -> str:
    from ...capture.checkpoints import files_digest  # a simulation needs nothing of capture's

    with _reading(path):
        return files_digest([path])


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def text_lines(path: Path, longest: int) -> Iterator[str]:
    """With their own endings."""
    for number, line in enumerate(_pieces(path, longest), 1):
        if len(line) == longest:
            raise _too_long(path, number, longest)
        yield line


def json_records(path: Path, longest: int) -> Iterator[JsonRecord]:
    """Of JSON Lines, of one array, or of one object that is spread over lines."""
    pieces = _pieces(path, longest)
    first = True
    for number, line in enumerate(pieces, 1):
        start = line.lstrip()
        if first and start.startswith("["):
            yield from _array_records(path, chain([line], pieces), longest)
        elif first and start.rstrip() == "{":
            yield _line_record(path, number, "".join(chain([line], pieces)))
        elif len(line) == longest:
            raise _too_long(path, number, longest)
        elif start:
            yield _line_record(path, number, line.rstrip())
        first = first and not start


@contextmanager
def parquet_file(path: Path) -> Iterator["ParquetFile"]:
    import pyarrow.parquet

    with _reading(path), path.open("rb") as file:
        try:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{path}: not a readable Parquet file ({error}); export it again") from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a whole gzip file ({error}); fetch or pack it again") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _pieces(path: Path, longest: int) -> Iterator[str]:
    """Its lines, unpacked. One that is too long comes in pieces of `longest`."""
    with _reading(path), (gzip.open if is_gzip(path) else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
        room = GZIP_ALLOWANCE + MAX_GZIP_RATIO * path.stat().st_size
        while line := file.readline(longest):
            room -= max(len(line), _LINE_COST)
            if room < 0:
                raise InputError(f"{path}: it unpacks to far more than its size suggests; if that is meant, gunzip it")
            yield line


def _too_long(path: Path, number: int, longest: int) -> InputError:
    return InputError(f"{path}, line {number}: longer than {longest:,} characters; write one record per line")


def _line_record(path: Path, number: int, text: str) -> JsonRecord:
    try:
        return JsonRecord("line", number, json.loads(text))
    except (ValueError, RecursionError) as error:
        number += getattr(error, "lineno", 1) - 1
        column = f", at column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        fix = "write one object per line, or one array of them"
        raise InputError(f"{path}, line {number}: {_json_problem(error, column)}; {fix}") from None


def _array_records(path: Path, pieces: Iterator[str], longest: int) -> Iterator[JsonRecord]:
    number = 0
    try:
        for number, value in enumerate(array_items(pieces, longest), 1):
            yield JsonRecord("record", number, value)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, record {number + 1}: {_json_problem(error)}; export the file again") from None


def _json_problem(error: Exception, column: str = "") -> str:
    if isinstance(error, RecursionError):
        return "not valid JSON (nested too deeply)"
    if "integer string conversion" in str(error):
        return "a number has thousands of digits, and needs quotation marks if it is an id"
    return f"not valid JSON ({getattr(error, 'msg', error)}{column})"
