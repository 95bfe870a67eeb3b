"""The file formats behind `tables.read_table`. Each yields batches of the wanted columns, with their row numbers."""

import csv
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine as calamine

from ..cluster.errors import InputError

MAX_LINE = 16_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked
HEADER_ROWS = 50
_BATCH = 8192
_HELD = 128  # rows held as Python objects at once: with more, the garbage collector takes most of the time


@dataclass(frozen=True)
class Header:
    """`score` rates a row as the header. `select` maps the headings that are wanted to their column names."""

    score: Callable[[Sequence[Any]], float]
    select: Callable[[Sequence[str]], Mapping[str, str]]


Batch = tuple[Sequence[int], dict[str, Sequence[Any] | pa.Array]]


def delimited(path: Path, header: Header) -> Iterator[Batch]:
    lines = _lines(path)
    top = list(islice(lines, HEADER_ROWS))
    separator = max(",\t;|", key=lambda mark: max(map(header.score, _split(top, mark)), default=0))
    reader = csv.reader(chain(top, lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from _grid(path, reader, header)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check the quotation marks") from None


def excel(path: Path, header: Header) -> Iterator[Batch]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise InputError(f"{path}: unpacks to over {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a readable workbook ({error}); save it again, without a password") from None
    scores = {
        name: max(map(header.score, sheet.to_python(skip_empty_area=False, nrows=HEADER_ROWS)), default=0)
        for name, sheet in sheets.items()
    }
    if len(complete := [name for name, score in scores.items() if score >= 1]) > 1:
        raise InputError(f"{path}: the sheets {', '.join(complete)} all have the columns; keep one, or join them")
    if max(scores.values(), default=0) == 0 and not any(sheet.height for sheet in sheets.values()):
        return
    best = max((name for name in sheets if sheets[name].height), key=scores.__getitem__)
    yield from _grid(path, sheets[best].iter_rows(), header)


def json_lines(path: Path, header: Header) -> Iterator[Batch]:
    def columns_of(records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
        wanted = header.select(list(dict.fromkeys(chain.from_iterable(records))))
        return {name: [record.get(key) for record in records] for key, name in wanted.items()}

    lines = enumerate(_lines(path), 1)
    return _batches(((number, _record(path, number, line)) for number, line in lines if line.strip()), columns_of)


def parquet(path: Path, header: Header) -> Iterator[Batch]:
    with path.open("rb") as file:
        try:
            source = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            wanted, start = header.select(source.schema_arrow.names), 1
            for batch in source.iter_batches(_BATCH, columns=list(wanted)):
                yield range(start, start + len(batch)), {name: batch[key] for key, name in wanted.items()}
                start += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: not a readable Parquet file ({error}); export it again") from None


FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], excel),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_lines),
    **dict.fromkeys([".parquet", ".pq"], parquet),
}


def _lines(path: Path) -> Iterator[str]:
    return chain.from_iterable(_runs_of_lines(path))


def _runs_of_lines(path: Path) -> Iterator[list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = iter(partial(file.readline, MAX_LINE), "")
            while run := list(islice(lines, 16)):
                if max(map(len, run)) == MAX_LINE:
                    raise InputError(f"{path}: has a line of over {MAX_LINE:,} characters; write one record per line")
                yield run
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None


def _split(lines: list[str], separator: str) -> Iterator[list[str]]:
    return (next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)) for line in lines)


def _record(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = "nested too deep" if isinstance(error, RecursionError) else getattr(error, "msg", error)
        raise InputError(f"{path}, line {number}: not valid JSON ({cause}); write one object per line") from None
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {number}: not a JSON object; write one object per line")
    return record


def _grid(path: Path, cells: Iterable[list[Any]], header: Header) -> Iterator[Batch]:
    """Rows of cells, under the row that best matches the columns wanted. Rows above it are titles."""
    rows = enumerate(cells, 1)
    top = list(islice(((number, row) for number, row in rows if not _blank(row)), HEADER_ROWS))
    if not top:
        return
    at = max(range(len(top)), key=lambda place: header.score(top[place][1]))
    headings = [str(cell) for cell in top[at][1]]
    width, wanted = len(headings), header.select(headings)
    if header.score(headings) < 1:
        return
    for number, row in top[:at]:
        if sum(cell != "" for cell in row) >= max(3, sum(map(bool, headings))):
            raise InputError(f"{path}, row {number}: a full row stands above the header; move or delete it")
    body = chain(top[at + 1 :], rows)
    filled = (
        (number, row if len(row) == width else _fitted(path, number, row, width))
        for number, row in body
        if (row and str(row[0]).strip()) or not _blank(row)
    )
    places = {name: headings.index(heading) for heading, name in wanted.items()}

    def columns_of(held: Sequence[list[Any]]) -> dict[str, tuple[Any, ...]]:
        columns = list(zip(*held, strict=True))
        return {name: columns[place] for name, place in places.items()}

    yield from _batches(filled, columns_of)


def _batches(
    rows: Iterator[tuple[int, Any]], columns_of: Callable[[Sequence[Any]], Mapping[str, Iterable[Any]]]
) -> Iterator[Batch]:
    """Numbered rows as columns. A column that some rows lack is None there."""
    while True:
        numbers: list[int] = []
        columns: dict[str, Any] = {}
        while len(numbers) < _BATCH and (held := list(islice(rows, _HELD))):
            more, cells = zip(*held, strict=True)
            for name, values in columns_of(cells).items():
                column = columns.setdefault(name, [])
                column += [None] * (len(numbers) - len(column))
                column += values
            numbers += more
        if not numbers:
            return
        yield numbers, {name: column + [None] * (len(numbers) - len(column)) for name, column in columns.items()}


def _fitted(path: Path, number: int, row: list[Any], width: int) -> list[Any]:
    if not _blank(row[width:]):
        raise InputError(
            f"{path}, row {number}: {len(row)} cells under {width} headings; "
            "put quotation marks around any cell that holds the separator"
        )
    return (row + [""] * width)[:width]


def _blank(row: list[Any]) -> bool:
    return not "".join(map(str, row)).strip()
