"""The parts of a report that compare methods and cells."""

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from ...sim.tally import Z
from ..reports.words import percent
from .findings import Json, estimate_text, label, varying
from .kept_values import KeptValues
from .tables import what_differs

COLUMNS = 3

Row = tuple[list[str], Json, int]
"""The words that name a row, its estimates by column, and the replications that they could rest on."""


@dataclass(frozen=True)
class ReportTable:
    headings: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class ReportSection:
    title: str
    explanation: str
    tables: list[ReportTable]


def sentences(results: Json) -> list[str]:
    """Each method's worst bias and coverage, and the range of its RMSE or power."""
    if "performance" not in results:
        return []
    level = results["performance"]["level"]
    names = varying(results["cells"])
    found = []
    for method in results["performance"]["methods"]:
        clauses = []
        for name, words, distance in (
            ("bias", "its largest bias", abs),
            ("rmse", "its largest RMSE", abs),
            ("coverage", f"its coverage furthest from {percent(level, 0)}", lambda value: abs(value - level)),
            ("power", "its highest power", abs),
        ):
            cells = [c for c in results["cells"] if c["performance"][method].get(name, {}).get("value") is not None]
            if cells and len(clauses) < 3:
                distances = [distance(cell["performance"][method][name]["value"]) for cell in cells]
                cell = cells[distances.index(max(distances))]
                text = estimate_text(cell["performance"][method][name], cell["replications"])
                clauses.append(f"{words} is {text} with {label(cell, names)}" if names else f"{name} is {text}")
        found.append(f"{method}: {'; '.join(clauses) or 'see the tables'}.")
    return found


def charts(results: Json, values_of: Callable[[Json], KeptValues]) -> list[tuple[Markup, str]]:
    if not results.get("performance", {}).get("methods"):
        return []
    from .method_charts import performance_charts, zip_plots

    return [*performance_charts(results), *zip_plots(results, values_of)]


def sections(results: Json, cells: list[Json]) -> list[ReportSection]:
    """With rows for these cells."""
    names = varying(results["cells"])
    by_name = {cell["name"]: cell for cell in results["cells"]}

    def rows(field: str) -> list[Row]:
        return [
            ([label(cell, names) if names else "All", key], estimates, cell["replications"])
            for cell in cells
            for key, estimates in cell.get(field, {}).items()
        ]

    between_cells = [
        ([label(cell, names), what_differs(by_name[other], cell)], estimates, cell["replications"])
        for cell in cells
        for other, estimates in cell.get("cell_differences", {}).items()
    ]
    reference = results.get("performance", {}).get("reference")
    found = [
        ReportSection(
            "Performance",
            "As Morris, White and Crowther (2019) define each, ± its Monte Carlo error. model_se_error is the percent "
            "by which model_se exceeds empirical_se.",
            _tables(["Cell", "Method"], rows("performance")),
        ),
        ReportSection(
            f"Each method against {reference}",
            f"The method minus {reference}, paired over the replications that both have. relative_precision is the "
            f"percent by which its precision is higher. A difference beyond {Z:.2f} errors is unlikely to be chance.",
            _tables(["Cell", "Method"], rows("method_differences")),
        ),
        ReportSection(
            "Differences between cells",
            "Each cell minus its neighbour, paired by common random numbers over the replications that both have.",
            _tables(["Cell", "Against"], between_cells),
        ),
        ReportSection("Quantiles", "± the Monte Carlo error.", _tables(["Cell", "Measure"], rows("quantiles"))),
    ]
    return [section for section in found if section.tables]


def _tables(headings: list[str], rows: list[Row]) -> list[ReportTable]:
    """A few columns at a time."""
    columns = list({name: None for _, estimates, _ in rows for name in estimates})
    return [
        ReportTable(
            [*headings, *(f"#{name}" for name in shown)],
            [
                [*words, *(estimate_text(estimates.get(name), count) for name in shown)]
                for words, estimates, count in rows
            ],
        )
        for shown in (columns[first : first + COLUMNS] for first in range(0, len(columns), COLUMNS))
    ]
