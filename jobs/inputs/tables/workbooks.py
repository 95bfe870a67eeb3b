"""A workbook's cells, read by a process of its own that has a limit on its memory.

calamine holds the whole rectangle between a sheet's furthest cells, so one stray cell can make it ask for gigabytes,
and it aborts its process when it does not get them. The process runs this file, which imports nothing of rungway's.
"""

import pickle
import re
import resource
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self, cast

import python_calamine as calamine

MEMORY_BYTES = 512 * 2**20
MEMORY_PER_FILE_BYTE = 100  # a full sheet needs about 30
CELLS_SENT = 1024  # at a time

Row = tuple[int, list[Any]]


class WorkbookError(Exception):
    """Its message says what is wrong with the workbook, and the fix."""


class Workbook:
    """Call `top_rows`, and then `rows` once. Both give the rows that hold anything, with their numbers."""

    def __init__(self, path: Path, top: int) -> None:
        limit = MEMORY_BYTES + MEMORY_PER_FILE_BYTE * path.stat().st_size
        command = [sys.executable, "-P", __file__, str(path), str(limit), str(top)]
        self._reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._reader.kill()
        self._reader.communicate()

    def top_rows(self) -> dict[str, list[Row]]:
        return self._receive()

    def rows(self, sheet: str) -> Iterator[Row]:
        _send(sheet, cast(IO[bytes], self._reader.stdin))
        while batch := self._receive():
            yield from batch

    def _receive(self) -> Any:
        try:
            received = pickle.load(cast(IO[bytes], self._reader.stdout))
        except (EOFError, pickle.UnpicklingError):
            received = self._reader.communicate()[1].decode(errors="replace").strip()
        if not isinstance(received, str):
            return received
        if re.search("memory allocation|MemoryError|Cell limit", received):
            raise WorkbookError(
                "a sheet takes far too much memory, as when a stray cell lies far from the table; "
                "delete that cell (Ctrl+End finds it), or save the table as CSV"
            )
        raise WorkbookError(f"not a readable workbook ({received[-200:]}); save it again, without a password")


def _send(value: Any, stream: IO[bytes]) -> None:
    pickle.dump(value, stream)
    stream.flush()


def _filled_rows(sheet: calamine.CalamineSheet) -> Iterator[Row]:
    for number, row in enumerate(sheet.iter_rows(), 1):
        if row.count("") < len(row):
            yield number, row


def _serve(path: str, limit: int, top: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the limit is already lower, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    try:
        with Path(path).open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        _send(str(error), sys.stdout.buffer)
        return
    tops = {name: list(islice(_filled_rows(sheet), top)) for name, sheet in sheets.items() if sheet.height}
    _send(tops, sys.stdout.buffer)
    sheet = sheets[pickle.load(sys.stdin.buffer)]
    rows = _filled_rows(sheet)
    while batch := list(islice(rows, 1 + CELLS_SENT // sheet.width)):
        _send(batch, sys.stdout.buffer)
    _send([], sys.stdout.buffer)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
