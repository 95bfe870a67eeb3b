"""report.html of a simulation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from markupsafe import Markup

from ...cluster.messages import counted
from ...sim.task import replay_command
from ..reports.pages import render
from ..reports.words import MISSING
from . import findings, method_report
from .cells import described
from .findings import Json, figure, label, varying, with_error
from .kept_values import KeptValues
from .method_report import ReportTable
from .problem_kinds import problem_kinds

MOST_CELLS = 300
MOST_PROBLEMS = 50
COLUMNS = 5
BANDS = "95% Monte Carlo intervals, which may be too narrow to see."


def simulation_page(results: Json, folder: str, values_of: Callable[[Json], KeptValues]) -> Markup:
    replay = partial(replay_command, folder)
    cells = results["cells"]
    names = varying(cells)
    total = sum(cell["replications"] for cell in cells)
    shared = {key: value for key, value in cells[0]["parameters"].items() if key not in names}
    shown = {label(cell, names) if names else "Mean": cell for cell in cells[:MOST_CELLS]}
    notes = findings.notes(results)
    if len(cells) > MOST_CELLS:
        notes.append(f"The tables show the first {MOST_CELLS} cells. results.json has them all.")
    counts = [[name, f"{cell['replications']:,}", f"{cell['failed']:,}", cell["name"]] for name, cell in shown.items()]
    return render(
        Path(__file__).with_name("report.html"),
        title=f"Simulation of {results['model']}",
        subtitle=f"{counted(total, 'replication')} in {counted(len(cells), 'cell')}",
        sentences=findings.answers(results) or method_report.sentences(results) or _ranges(results, names),
        notes=notes,
        charts=method_report.charts(results, values_of) or _charts(results),
        sections=method_report.sections(results, cells[:MOST_CELLS]),
        problems=[(kind, replay(kind.cell, kind.replication)) for kind in problem_kinds(results)[:MOST_PROBLEMS]],
        measures=_tables({name: {m: figure(cell, m) for m in cell["measures"]} for name, cell in shown.items()}),
        removed=_tables({name: _percents(cell) for name, cell in shown.items() if "lean_removed" in cell}),
        counts=ReportTable(["Cell", "#Replications", "#Failed", "Name"], counts),
        failures=[findings.failure(cell, replay) for cell in cells if cell["failed"]][:20],
        facts={"Seed": results["seed"], "Shared parameters": described(shared) if shared else None}
        | {f"SHA-256 of {name}": checksum for name, checksum in results.get("code", {}).items()},
    )


def _ranges(results: Json, names: list[str]) -> list[str]:
    """Where each main measure is lowest and highest."""
    sentences = []
    for measure in findings.headline(results):
        measured = [cell for cell in results["cells"] if cell["measures"].get(measure, {}).get("mean") is not None]
        ends = sorted(measured, key=lambda cell: cell["measures"][measure]["mean"])
        texts = [figure(cell, measure) + (f" ({label(cell, names)})" if names else "") for cell in ends]
        if texts:
            sentences.append(
                f"{measure} runs from {texts[0]} to {texts[-1]}." if texts[1:] else f"{measure} is {texts[0]}."
            )
    return sentences or ["Nothing was measured."]


def _charts(results: Json) -> list[tuple[Markup, str]]:
    cells = results["cells"]
    measures = findings.headline(results)
    search = results.get("search")
    if not measures or len(cells) < 2:
        return []
    from .charts import MOST_DOTS, MOST_LINES, curve_chart, curves_of, dot_chart  # one cell needs no matplotlib

    if curves := curves_of(cells, search and search["parameter"]):
        cut = f" Only the first {MOST_LINES} lines are drawn." if len(curves.lines) > MOST_LINES else ""
        return [(curve_chart(curves, measures, search), f"Means by {curves.x}. Bands are {BANDS}{cut}")]
    names = varying(cells)
    cut = f" Only the first {MOST_DOTS} cells are drawn." if len(cells) > MOST_DOTS else ""
    rows = {label(cell, names): cell["measures"] for cell in cells}
    return [(dot_chart(rows, measures), f"Means by cell. Bars are {BANDS}{cut}")]


def _percents(cell: Json) -> dict[str, str]:
    return {weighting: with_error(share, 100) for weighting, share in cell["lean_removed"].items()}


def _tables(cells: dict[str, dict[str, str]]) -> list[ReportTable]:
    """Cells down and measures across, or the reverse if that is narrower, a few columns at a time."""
    measures = list({name: None for row in cells.values() for name in row})
    grid = [
        ["Cell", *measures],
        *([name, *(row.get(m, MISSING) for m in measures)] for name, row in cells.items()),
    ]
    if len(measures) > max(COLUMNS, len(cells)) and len(cells) <= 2 * COLUMNS:
        grid[0][0] = "Measure"
        grid = [list(column) for column in zip(*grid, strict=True)]
    return [
        ReportTable(
            [grid[0][0], *(f"#{name}" for name in grid[0][at : at + COLUMNS])],
            [[row[0], *row[at : at + COLUMNS]] for row in grid[1:]],
        )
        for at in range(1, len(grid[0]), COLUMNS)
    ]
