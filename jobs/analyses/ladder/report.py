"""The ladder section of a report: findings, effect plots, dose-response plots, then tables.

    section = ladder_section(analyze_measures(measures, plan))     # HTML: put {{ section }} in any template

Sentences that a job adds to the results' `findings` or `notes` are shown.
"""

from pathlib import Path
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from ...reports.figures import COLORS, MUTED, Effect, draw_effects, inline_svg, label, panels
from ...reports.pages import render
from .findings import degraded_word, describe

MOST_PANELS = 24


def ladder_section(results: dict[str, Any], *, alone: bool = True) -> Markup:
    """Unless it stands `alone`, the findings and notes are left to the page around it."""
    measured = list(dict.fromkeys(row["endpoint"] for row in results["contrasts"] if row["mean"] is not None))
    plotted = measured[:MOST_PANELS]
    return render(
        Path(__file__).with_name("section.html"),
        results=results,
        alone=alone,
        degraded=degraded_word(results),
        unplotted=len(measured) - len(plotted),
        effects=_effects(results, plotted) if plotted else None,
        doses=_doses(results, plotted) if plotted else None,
    )


def _title(results: dict[str, Any], name: str) -> str:
    return label(f"{name}: {describe(results['plan']['endpoints'][name])}", 32)


@inline_svg
def _effects(results: dict[str, Any], endpoints: list[str]) -> Figure:
    plan = results["plan"]
    figure, grid = panels(len(endpoints), columns=2, height=0.7 + 0.28 * len(plan["rungs"]))
    for axes, name in zip(grid, endpoints, strict=True):
        rows = [row for row in results["contrasts"] if row["endpoint"] == name]
        effects = [_effect(row, plan["alpha"]) for row in rows]
        for place, row in enumerate(rows):
            if reach := row.get("random_95"):
                axes.barh(place, 2 * reach, 0.62, -reach, color=COLORS[4], alpha=0.22, linewidth=0)
            if row.get("reading"):
                beside = {"transform": axes.get_yaxis_transform(), "va": "center", "color": MUTED}
                axes.text(1.02, place, row["reading"], **beside)
        if margin := plan["endpoints"][name]["margin"]:
            axes.axvspan(-margin, margin, color=MUTED, alpha=0.13, linewidth=0)
        draw_effects(axes, effects)
        axes.use_sticky_edges = False
        axes.set_title(_title(results, name))
    return figure


def _effect(row: dict[str, Any], alpha: float) -> Effect:
    name = row["rung"] + ("*" if row["degraded"] else "")
    strong = row["p_holm"] is not None and row["p_holm"] < alpha and row.get("reading") in (None, "specific")
    return Effect(name, row["mean"], row["ci_low"], row["ci_high"], strong)


@inline_svg
def _doses(results: dict[str, Any], endpoints: list[str]) -> Figure:
    """Where the plan names the rungs of its trends, they come first in their order, and only they are joined."""
    joined = results["plan"]["trend_rungs"] or results["plan"]["rungs"]
    rungs = list(dict.fromkeys([*joined, *results["plan"]["rungs"]]))
    degraded = results["plan"]["degraded"]
    figure, grid = panels(len(endpoints), height=2.3)
    for axes, name in zip(grid, endpoints, strict=True):
        levels = {row["rung"]: row["mean"] for row in results["levels"] if row["endpoint"] == name}
        line = [rung for rung in joined if rung in levels and rung not in degraded]
        lone = [rung for rung in levels if rung not in joined and rung not in degraded]
        hollow = [rung for rung in levels if rung in degraded]
        styles = [(line, "o-", COLORS[0], COLORS[0]), (lone, "o", COLORS[0], COLORS[0]), (hollow, "o", MUTED, "white")]
        for shown, marks, color, fill in styles:
            axes.plot([rungs.index(rung) for rung in shown], [levels[rung] for rung in shown], marks, c=color, mfc=fill)
        for row in results["contrasts"]:
            if row["endpoint"] == name and row["rung"] in levels and row["ci_low"] is not None:
                ends = [levels[row["rung"]] + row[end] - row["mean"] for end in ("ci_low", "ci_high")]
                axes.vlines(rungs.index(row["rung"]), *ends, color=MUTED if row["degraded"] else COLORS[0], zorder=1)
        slanted = sum(map(len, rungs)) > 26
        axes.set_xticks(
            range(len(rungs)), map(label, rungs), rotation=30 * slanted, ha="right" if slanted else "center"
        )
        axes.set_xlim(-0.4, len(rungs) - 0.6)
        axes.margins(y=0.12)
        axes.set_title(_title(results, name))
    return figure
