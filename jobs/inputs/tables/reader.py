"""The one reader of users' tables: CSV, TSV, Excel, JSON, JSON Lines and Parquet.

    table = read_table(path, required=["person", "choice"], optional=["rushed"])
    rushed = table.numbers("rushed", blank=True)

Every cell is read as text, so that ids such as 007 and NA stay what they are, and `Table` then gives each column its
type. Headings match in any letter case, with spaces or hyphens for underscores.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ....cluster.errors import InputError
from ....cluster.messages import FORMULA, hint, listed
from .columns import Table, fold
from .formats import Header, delimited, reader_of

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000

_NAMELESS = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")  # the row numbers that pandas and R write
_JSON = json.JSONEncoder(default=str).encode

Digest = Callable[[Any], Any]


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    aliases: Mapping[str, str] | None = None,
    renamed: Mapping[str, str] | None = None,
    digests: Mapping[str, Digest] | None = None,
) -> Table:
    """The named columns of a file.

    `aliases` maps other headings to column names, and serves where the name itself is absent. `renamed` gives the one
    heading to read for a name. `digests` reduce a large column
    a batch at a time as it is read, from a list or Arrow array of raw cells to another.
    """
    read, row_word = reader_of(path)
    renamed = renamed or {}
    names = {fold(name): name for name in [*required, *optional] if name not in renamed}
    names |= {fold(heading): name for name, heading in renamed.items()}
    other_names = {fold(alias): name for alias, name in (aliases or {}).items() if name not in renamed}
    seen: dict[str, str | None] = {}

    def score(row: Sequence[Any]) -> float:
        found = {names.get(key) or other_names.get(key) for key in map(fold, map(str, row[:MAX_COLUMNS]))}
        return len(found & set(required)) / len(required)

    def select(headings: Sequence[str]) -> dict[str, str]:
        wanted = _match(path, headings, names, other_names)
        seen.update({heading: wanted.get(heading) for heading in headings if not _NAMELESS.fullmatch(heading)})
        if len(seen) > MAX_COLUMNS:
            raise InputError(f"{path}: more than {MAX_COLUMNS:,} columns; write one row per observation")
        return wanted

    parts = []
    count = 0
    try:
        for numbers, columns in read(path, Header(score, select)):
            count += len(numbers)
            if count > MAX_ROWS:
                raise InputError(f"{path}: more than {MAX_ROWS:,} rows; analyse a part of it")
            place = f"{path}, {row_word}s {numbers[0]} to {numbers[-1]}"
            cells = {name: _texts(place, name, raw, (digests or {}).get(name)) for name, raw in columns.items()}
            parts.append(pa.table({"#": np.asarray(numbers), **cells}))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    unused = tuple(heading for heading, name in seen.items() if name is None)
    _require(path, [*required, *(name for name in renamed if name not in required)], renamed, seen, unused)
    if not count:
        raise InputError(f"{path}: has a header but no rows")
    frame: pd.DataFrame = pa.concat_tables(parts, promote_options="default").to_pandas().set_index("#").fillna("")
    for name in frame:
        frame[name] = frame[name].str.strip()
        is_ascii = np.asarray(pc.call_function("string_is_ascii", [pa.array(frame[name])]))
        if not is_ascii.all():  # an accent can be typed in two ways
            frame[name] = frame[name].str.normalize("NFC")
        # Undo the guard that keeps a spreadsheet from running text as a formula.
        if read is delimited and frame[name].str.startswith("'").any():
            frame[name] = frame[name].str.replace(f"^'({FORMULA})", r"\1", regex=True).str.strip()
    return Table(path, frame, unused, row_word)


def read_headings(path: Path, merit: Callable[[list[str]], int]) -> list[str]:
    """The row with the most `merit` as a header; in JSON, the keys of the first records."""
    found: dict[str, None] = {}

    def score(row: Sequence[Any]) -> float:
        points = merit([str(cell) for cell in row[:MAX_COLUMNS]])
        return points / (points + 1)  # below 1, so that no rows under it are read

    def select(headings: Sequence[str]) -> dict[str, str]:
        found.update(dict.fromkeys(headings))
        return {}

    try:
        next(reader_of(path)[0](path, Header(score, select)), None)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    return list(found)


def _match(path: Path, headings: Sequence[str], names: dict[str, str], aliases: dict[str, str]) -> dict[str, str]:
    keys = [fold(heading) for heading in headings]
    exact = {names[key] for key in keys if key in names}
    wanted: dict[str, str] = {}
    for heading, key in zip(headings, keys, strict=True):
        name = names.get(key) or (aliases[key] if key in aliases and aliases[key] not in exact else None)
        if name in wanted.values():
            first = next(earlier for earlier in wanted if wanted[earlier] == name)
            raise InputError(f"{path}: the columns '{first}' and '{heading}' both give '{name}'; keep one")
        if name:
            wanted[heading] = name
    return wanted


def _require(
    path: Path,
    required: Sequence[str],
    renamed: Mapping[str, str],
    seen: Mapping[str, str | None],
    unused: Sequence[str],
) -> None:
    if not seen:
        raise InputError(f"{path}: is empty; expected the columns {listed(required)}")
    if missing := [renamed.get(name, name) for name in required if name not in seen.values()]:
        near = hint(missing[0], unused)
        fix = near if near.endswith("?") else f"it needs {listed(required)}, and has {listed(h[:40] for h in seen)}"
        raise InputError(f"{path}: the header has no column '{missing[0]}'; {fix}")


def _texts(place: str, name: str, cells: Any, digest: Digest | None) -> pa.Array:
    try:
        cells = digest(cells) if digest else cells
        if isinstance(cells, pa.Array):
            if not pa.types.is_nested(cells.type):
                return (cells.cast(pa.float64()) if pa.types.is_floating(cells.type) else cells).cast(pa.string())
            cells = cells.to_pylist()
        kinds = set(map(type, cells))
        return pa.array(cells if kinds == {str} else list(map(str if kinds == {int} else _text, cells)), pa.string())
    except (ValueError, pa.ArrowException, RecursionError) as error:
        raise InputError(f"{place}: cannot read '{name}': {str(error)[:200]}") from None


def _text(cell: Any) -> str | None:
    """A typed cell as a CSV file would hold it. Spreadsheets store the id 7 as 7.0."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, dict | list):
        return _JSON(cell)
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
