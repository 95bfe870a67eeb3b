"""The file formats behind `read_table`. Each yields batches of the wanted columns, with their row numbers."""

import csv
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....cluster.errors import InputError
from ..files import json_records, parquet_file, text_lines
from .workbooks import Workbook, WorkbookError

MAX_LINE = 16_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked
MAX_WIDTH = 16_384  # a spreadsheet's own, with the columns that have no heading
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
    lines = text_lines(path, MAX_LINE)
    top = list(islice(lines, HEADER_ROWS))
    separator = max(",\t;|", key=lambda mark: max(map(header.score, _split(top, mark)), default=0))
    reader = csv.reader(chain(top, lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from _grid(path, enumerate(reader, 1), header)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check the quotation marks") from None


def excel(path: Path, header: Header) -> Iterator[Batch]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise InputError(f"{path}: unpacks to over {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
        with Workbook(path, HEADER_ROWS) as book:
            tops = book.top_rows()
            scores = {name: max((header.score(row) for _, row in top), default=0) for name, top in tops.items()}
            if len(complete := [name for name, score in scores.items() if score >= 1]) > 1:
                raise InputError(
                    f"{path}: the sheets {', '.join(complete)} all have the columns; keep one, or join them"
                )
            if scores:
                yield from _grid(path, book.rows(max(scores, key=scores.__getitem__)), header)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path}: not a readable workbook ({error}); save it again") from None
    except WorkbookError as error:
        raise InputError(f"{path}: {error}") from None


def json_rows(path: Path, header: Header) -> Iterator[Batch]:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for word, number, value in json_records(path, MAX_LINE):
            if not isinstance(value, dict):
                raise InputError(f"{path}, {word} {number}: not a JSON object; write one object per {word}")
            yield number, value

    def columns_of(held: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
        wanted = header.select(list(dict.fromkeys(chain.from_iterable(held))))
        return {name: [record.get(key) for record in held] for key, name in wanted.items()}

    return _batches(objects(), columns_of)


def parquet(path: Path, header: Header) -> Iterator[Batch]:
    with parquet_file(path) as source:
        wanted = header.select(source.schema_arrow.names)
        start = 1
        for batch in source.iter_batches(_BATCH, columns=list(wanted)):
            yield range(start, start + len(batch)), {name: batch[key] for key, name in wanted.items()}
            start += len(batch)


FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], excel),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_rows),
    **dict.fromkeys([".parquet", ".pq"], parquet),
}


def reader_of(path: Path) -> tuple[Callable[[Path, Header], Iterator[Batch]], str]:
    """The function that reads a file, and the word for what its numbers count."""
    read = FORMATS.get(path.suffix.lower())
    if read is None:
        raise InputError(f"{path}: a table's name must end in one of {', '.join(FORMATS)}")
    return read, next((x.word for x in json_records(path, MAX_LINE)), "line") if read is json_rows else "row"


def _split(lines: list[str], separator: str) -> Iterator[list[str]]:
    return (next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)) for line in lines)


def _grid(path: Path, rows: Iterator[tuple[int, list[Any]]], header: Header) -> Iterator[Batch]:
    """Numbered rows, under the row that best matches the columns wanted. Rows above it are titles."""
    top = list(islice(((number, row) for number, row in rows if not _blank(row)), HEADER_ROWS))
    if not top:
        return
    at = max(range(len(top)), key=lambda place: header.score(top[place][1]))
    headings = [str(cell) for cell in top[at][1]]
    width = len(headings)
    wanted = header.select(headings)
    if header.score(headings) < 1:
        return
    if width > MAX_WIDTH:
        raise InputError(f"{path}, row {top[at][0]}: more than {MAX_WIDTH:,} cells; delete the empty columns")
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
