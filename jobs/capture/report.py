"""A capture run's report.html."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ..analyses.ladder.report import ladder_section
from ..reports.figures import inline_svg, label, panels
from ..reports.pages import render

MOST_PANELS = 12


def capture_report(results: dict[str, Any]) -> str:
    moved = [row for row in results["shifts"] if row["p05"]]
    return render(
        Path(__file__).with_name("report.html"),
        title="Capture sweep, unfinished" if results["unfinished"] else "Capture sweep",
        subtitle=f"{results['model']['name']} · {', '.join(rung['name'] for rung in results['rungs'])}",
        results=results,
        ladder=ladder_section(results),
        shifts=_shifts(moved) if moved else None,
    )


@inline_svg
def _shifts(rows: list[dict[str, Any]]) -> Figure:
    corpora, rungs, layers = (list(dict.fromkeys(row[key] for row in rows)) for key in ("corpus", "rung", "layer"))
    figure, grid = panels(min(len(corpora), MOST_PANELS), columns=2, height=2.5)
    for axes, corpus in zip(grid, corpora, strict=False):
        for n, layer in enumerate(layers):
            shown = [row for row in rows if (row["corpus"], row["layer"]) == (corpus, layer)]
            places = [rungs.index(row["rung"]) + 0.3 * ((n + 0.5) / len(layers) - 0.5) for row in shown]
            (line,) = axes.plot(places, [row["median"] for row in shown], marker="o", label=f"layer {layer}")
            axes.vlines(places, [row["p05"] for row in shown], [row["p95"] for row in shown], color=line.get_color())
        axes.set(yscale="log", title=label(corpus, 50), xlim=(-0.5, len(rungs) - 0.5))
        axes.set_xticks(range(len(rungs)), map(label, rungs))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    if len(layers) <= 7:
        grid[0].legend()
    return figure
