"""A simulation's results as tidy tables: a column for each parameter, and a row for each figure."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...cluster.messages import FORMULA
from .findings import Json, label, varying

Rows = Iterator[tuple[Json, Json]]
"""The parameters of each row, and its own columns."""


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[Any]]


def _summary(results: Json) -> Rows:
    for cell in results["cells"]:
        for name, measure in cell["measures"].items():
            yield cell["parameters"], {"measure": name, **measure}


def _performance(results: Json) -> Rows:
    for cell, method, name, estimate in _nested(results, "performance"):
        yield cell["parameters"], {"method": method, "measure": name, **estimate}


def _method_differences(results: Json) -> Rows:
    for cell, method, name, estimate in _nested(results, "method_differences"):
        against = results["performance"]["reference"]
        yield cell["parameters"], {"method": method, "against": against, "measure": name, **estimate}


def _cell_differences(results: Json) -> Rows:
    cells = {cell["name"]: cell for cell in results["cells"]}
    for cell, other, name, estimate in _nested(results, "cell_differences"):
        yield cell["parameters"], {"against": what_differs(cells[other], cell), "measure": name, **estimate}


def _quantiles(results: Json) -> Rows:
    for cell, name, share, estimate in _nested(results, "quantiles"):
        yield cell["parameters"], {"measure": name, "quantile": float(share), **estimate}


def _problems(results: Json) -> Rows:
    for cell in results["cells"]:
        for problem in cell.get("problems", ()):
            yield cell["parameters"], {"cell": cell["name"], **problem}


def _answers(results: Json) -> Rows:
    for answer in results.get("search", {}).get("answers", ()):
        yield answer["parameters"], answer


_ESTIMATE = ["value", "mcse", "n"]
TABLES: dict[str, tuple[Callable[[Json], Rows], list[str]]] = {
    "summary": (_summary, ["measure", "mean", "mcse", "n"]),
    "performance": (_performance, ["method", "measure", *_ESTIMATE, "least", "most"]),
    "method_differences": (_method_differences, ["method", "against", "measure", *_ESTIMATE]),
    "cell_differences": (_cell_differences, ["against", "measure", *_ESTIMATE]),
    "quantiles": (_quantiles, ["measure", "quantile", *_ESTIMATE]),
    "problems": (_problems, ["method", "type", "message", "count", "cell", "replication", "replay"]),
    "answers": (_answers, ["value", "low", "high", "side", "reason", "method", "replications"]),
}


def table(results: Json, name: str) -> Table:
    rows_of, own = TABLES[name]
    rows = list(rows_of(results))
    parameters = list({key: None for given, _ in rows for key in given})
    return Table(
        [*parameters, *beside(parameters, own)],
        [[*map(given.get, parameters), *map(row.get, own)] for given, row in rows],
    )


def beside(parameters: list[str], columns: Iterable[str]) -> list[str]:
    """A parameter keeps its name, so a column that has it too gains an underscore, as in `n_`."""
    columns = list(columns)
    names = []
    for column in columns:
        name = column
        while name in parameters or name in names or (name != column and name in columns):
            name += "_"
        names.append(name)
    return names


def what_differs(cell: Json, other: Json) -> str:
    return label(cell, varying([cell, other]))


def csv_files(results: Json) -> dict[str, str]:
    """The summary, and every other table that has rows. They are written without pandas, which is slow to import."""
    tables = {name: table(results, name) for name in TABLES}
    return {f"{name}.csv": _csv(found) for name, found in tables.items() if found.rows or name == "summary"}


def _nested(results: Json, field: str) -> Iterator[tuple[Json, str, str, Json]]:
    for cell in results["cells"]:
        for outer, estimates in cell.get(field, {}).items():
            for inner, estimate in estimates.items():
                yield cell, outer, inner, estimate


def _csv(found: Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_STRINGS)
    writer.writerows(map(_field, row) for row in [found.columns, *found.rows])
    return text.getvalue()


def _field(value: Any) -> Any:
    """Text stays text in a spreadsheet."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value
