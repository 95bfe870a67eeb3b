"""Figures that compare methods: each performance measure by factor, and the zip plot of coverage."""

from collections.abc import Callable
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...sim.performance import Columns, Criteria, given_by, interval_of
from ...sim.tally import Z
from ..reports import figures
from ..reports.figures import COLORS, MUTED, WIDTH, inline_svg
from ..reports.words import percent
from .cells import described
from .comparisons import criteria_of
from .findings import Json, label, varying
from .kept_values import KeptValues

MEASURES = ("bias", "empirical_se", "model_se_error", "rmse", "coverage", "power")
FACETS = 4  # in one figure
MOST_FIGURES = 4
MOST_TICKS = 8
ZIP_CELLS = 3
ZIP_METHODS = 4  # in one figure
ZIP_INTERVALS = 1000
_MARKERS = "osD^v"


def performance_charts(results: Json) -> list[tuple[Markup, str]]:
    """Along the factor with the most values, with a column for each setting of the others."""
    cells = results["cells"]
    names = varying(cells)
    factor = max(names, key=lambda name: len({repr(cell["parameters"].get(name)) for cell in cells}), default=None)
    facets: dict[str, list[Json]] = {}
    for cell in cells:
        others = [name for name in names if name != factor]
        facets.setdefault(label(cell, others) if others else "", []).append(cell)
    found = {name for cell in cells for estimates in cell["performance"].values() for name in estimates}
    measures = [name for name in MEASURES if name in found]
    pages = [dict(list(facets.items())[first : first + FACETS]) for first in range(0, len(facets), FACETS)]
    caption = (
        f"Performance by method{f' and {factor}' if factor else ''}. Bars are 95% Monte Carlo intervals, and a hollow "
        "point lacks some replications."
    )
    if len(pages) > MOST_FIGURES:
        caption += f" Only the first {FACETS * MOST_FIGURES} settings of the other factors are drawn."
    return [
        (_saved("performance", number, _performance_figure, results["performance"], page, factor, measures), caption)
        for number, page in enumerate(pages[:MOST_FIGURES] if measures else [])
    ]


def zip_plots(results: Json, values_of: Callable[[Json], KeptValues]) -> list[tuple[Markup, str]]:
    """Of the cells in which some method's coverage is furthest from its level."""
    settings = results["performance"]
    coverages = [
        {
            method: found["coverage"]["value"]
            for method, found in cell["performance"].items()
            if found.get("coverage", {}).get("n")
        }
        for cell in results["cells"]
    ]
    misses = {
        at: max(abs(x - settings["level"]) for x in found.values()) for at, found in enumerate(coverages) if found
    }
    chosen = sorted(sorted(misses, key=lambda at: -misses[at])[:ZIP_CELLS])
    names = varying(results["cells"])
    rows = []
    for cell in (results["cells"][at] for at in chosen):
        rows.append((label(cell, names) if names else "", cell, next(values_of(cell).blocks())))
    methods = [method for method in settings["methods"] if any(method in coverages[at] for at in chosen)]
    caption = (
        f"Zip plot: the intervals of each cell's first {ZIP_INTERVALS:,} replications, ranked by how near they come to "
        f"missing the truth, the vertical line. Orange ones miss, and should begin at the dashed line. Each title "
        "gives the coverage over all replications."
    )
    if len(misses) > ZIP_CELLS:
        caption += f" These are the {ZIP_CELLS} cells with coverage furthest from its level."
    return [
        (_saved("zip_plot", number, _zip_figure, settings, rows, methods[first : first + ZIP_METHODS]), caption)
        for number, first in enumerate(range(0, len(methods), ZIP_METHODS)[:MOST_FIGURES])
    ]


def _saved(name: str, number: int, draw: Callable[..., Figure], *arguments: object) -> Markup:
    def figure() -> Figure:
        return draw(*arguments)

    figure.__name__ = f"{name}_{number + 1}" if number else name  # which names its file
    return inline_svg(figure)()


def _performance_figure(
    settings: Json, facets: dict[str, list[Json]], factor: str | None, measures: list[str]
) -> Figure:
    """With one facet the measures fill the page's width. With more, each has a row."""
    columns = len(facets) if len(facets) > 1 else min(3, len(measures))
    panels = [(measure, facet) for measure in measures for facet in facets]
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(WIDTH, 0.7 + (1.6 if len(facets) > 1 else 2.4) * rows), layout="constrained")
    first_of: dict[str, Axes] = {}
    ideals = {"bias": 0, "model_se_error": 0, "coverage": settings["level"]}
    for place, (measure, facet) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, place + 1, sharey=first_of.get(measure))
        if measure in ideals:
            axes.axhline(ideals[measure], color=MUTED, linewidth=0.8, linestyle="--")
        _draw_methods(axes, facets[facet], factor, settings["methods"], measure)
        if first_of.setdefault(measure, axes) is axes:
            axes.set_ylabel(f"{measure}, %" if measure == "model_se_error" else measure)
        else:
            axes.tick_params(labelleft=False)
        if place < columns:
            axes.set_title(figures.label(facet, 100 // columns))
        if place >= len(panels) - columns:
            axes.set_xlabel(figures.label(factor or "", 30))
    names = [figures.label(method, 24) for method in settings["methods"]]
    bars: Any = figure.axes[0].containers
    figure.legend(bars, names, loc="outside upper center", ncols=min(5, len(names)))
    return figure


def _draw_methods(axes: Axes, cells: list[Json], factor: str | None, methods: list[str], measure: str) -> None:
    """A factor's values stand evenly apart, in order if they are numbers."""
    is_numeric = all(type(cell["parameters"].get(factor)) in (int, float) for cell in cells)
    cells = sorted(cells, key=lambda cell: cell["parameters"][factor]) if is_numeric else cells
    for number, method in enumerate(methods):
        found = [cell["performance"][method].get(measure, {}) for cell in cells]
        values, errors = (np.array([each.get(key) for each in found], float) for key in ("value", "mcse"))
        places = np.arange(len(cells)) + 0.3 * ((number + 0.5) / len(methods) - 0.5)
        color = COLORS[number % len(COLORS)]
        marker = _MARKERS[number % len(_MARKERS)]
        line = "-" if is_numeric else ""
        axes.errorbar(places, values, Z * errors, fmt=marker + line, color=color, markersize=4, linewidth=1.1)
        lacking = [each.get("n", 0) < cell["replications"] for each, cell in zip(found, cells, strict=True)]
        axes.plot(
            places[lacking], values[lacking], marker, color=color, markerfacecolor="white", markersize=4, zorder=3
        )
    ticks = range(0, len(cells), -(-len(cells) // MOST_TICKS))
    words = [described({"": cells[at]["parameters"].get(factor)}).strip() if factor else "" for at in ticks]
    axes.set_xticks(ticks, [figures.label(word, 12) for word in words])
    axes.set_xlim(-0.5, len(cells) - 0.5)
    axes.grid(axis="y", linewidth=0.4, alpha=0.5)


def _zip_figure(settings: Json, rows: list[tuple[str, Json, Columns]], methods: list[str]) -> Figure:
    figure = Figure(figsize=(WIDTH, 0.3 + 2.35 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(methods), sharex="row", sharey=True, squeeze=False)
    for (words, cell, block), row in zip(rows, grid, strict=True):
        criteria = criteria_of(settings, cell)
        extents = []
        for method, axes in zip(methods, row, strict=True):
            extents += _draw_zip(axes, given_by(method, block), criteria)
            coverage = cell["performance"][method].get("coverage", {"value": None, "n": 0})
            count = f" of {coverage['n']:,}" if coverage["n"] < cell["replications"] else ""
            axes.set_title(f"{figures.label(method, 22)}\n{percent(coverage['value'])}{count}")
        if extents and min(extents) < max(extents):
            row[0].set_xlim(min(extents), max(extents))
        row[0].set_ylabel(f"{figures.label(words, 30)}\ncentile".strip())
    return figure


def _draw_zip(axes: Axes, given: Columns, criteria: Criteria) -> list[float]:
    """Gives the values that the axis should reach, which leave out the longest intervals' ends."""
    interval = interval_of(given, criteria)
    if interval is None or criteria.truth is None:
        return []
    truth = criteria.truth
    low, high = (end[:ZIP_INTERVALS][~np.isnan(interval[0][:ZIP_INTERVALS])] for end in interval)
    ends = np.concatenate([low, high, [truth]])
    ends = ends[np.abs(ends) < 1e60]
    beyond = 1 + np.ptp(ends)
    low, high = (np.clip(end, ends.min() - beyond, ends.max() + beyond) for end in (low, high))
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.nan_to_num(np.abs(low + high - 2 * truth) / (high - low))  # above 1 it misses
    order = np.argsort(distance, kind="stable")
    centiles = 100 * (np.arange(len(order)) + 0.5) / max(1, len(order))
    covers = ((low <= truth) & (truth <= high))[order]
    for chosen, color in ((covers, COLORS[0]), (~covers, COLORS[1])):
        xs = np.column_stack([low[order], high[order], np.full(len(order), np.nan)])[chosen]  # one broken line
        axes.plot(xs.ravel(), np.repeat(centiles[chosen], 3), color=color, linewidth=0.25)
    axes.axvline(truth, color=COLORS[-1], linewidth=0.8)
    axes.axhline(100 * criteria.level, color=COLORS[-1], linewidth=0.8, linestyle="--")
    axes.set_ylim(0, 100)
    return [truth, *np.quantile(ends, [0.002, 0.998])]
