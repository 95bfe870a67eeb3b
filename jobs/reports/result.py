"""What every job and analysis ends in, and its files as strict JSON and CSV."""

import csv
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...cluster.errors import WorkFailed
from ...cluster.messages import FORMULA

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Result:
    values: dict[str, Any]  # strict JSON
    draw: Callable[[], str]  # gives the report. It is slow, so it is called only to write one
    more: Mapping[str, str] = field(default_factory=dict)  # the text of any other files, by path
    saves_figures: bool = False  # in a run folder, each as a PDF under figures/ too

    def files(self) -> dict[str, str]:
        return {**self.more, "report.html": self.draw(), "results.json": to_json(self.values)}


class PartialResults(WorkFailed):
    """The results and the report were written, but only of the part of the run that is finished."""

    def __init__(self, message: str, results: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.results = results or {}


def plain(value: Any) -> Any:
    """`value` with NumPy's types as Python's, and NaN and infinity as None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(results: Mapping[str, Any]) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def to_csv(table: "pandas.DataFrame") -> str:
    """CSV in which text stays text: an apostrophe goes before whatever a spreadsheet would run as a formula."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    guarded = {name: texts[name].astype(str).str.replace(f"^({FORMULA})", r"'\1", regex=True) for name in texts}
    # The csv module leaves these bare, though readers may end a row or a cell at them.
    splitting = any(column.str.contains(r"[\r\t;]").any() for column in guarded.values())
    quoting = csv.QUOTE_NONNUMERIC if splitting else csv.QUOTE_MINIMAL
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n", quoting=quoting)
