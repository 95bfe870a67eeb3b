"""The plots of a study's activations."""

from collections.abc import Iterator
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from ...reports.figures import COLORS, MUTED, Effect, draw_effects, inline_svg, label, panels
from ..design import StudyDesign
from ..design_parts import SAME_TEXT
from .confirm import Row


def battery_titles(design: StudyDesign) -> dict[str, str]:
    """By the name of each group of items."""
    titles = {}
    for name, collection in design.collections.items():
        title = design.title(name)
        titles |= {group: f"{title}, {group}" for group in collection.groups} if collection.groups else {name: title}
    return titles


def floor_battery(design: StudyDesign) -> str:
    return design.groups(design.floor_collection() or design.first)[-1]


def shift_figure(design: StudyDesign, results: dict[str, Any]) -> Markup | None:
    rows = [row for row in results.get("projection_shifts", ()) if row["mode"] == SAME_TEXT]
    floor = (results.get("noise_floor") or {}).get("projections", [])
    rows += [row | {"rung": "noise floor", "battery": floor_battery(design)} for row in floor if rows]
    return _shifts(rows, battery_titles(design), results["degraded"]) if rows else None


def drift_figure(design: StudyDesign, results: dict[str, Any], key: str) -> Markup | None:
    """Nothing drifts by turn where every sample has one."""
    rows = results.get(f"drift_by_{key}", [])
    titles = battery_titles(design)
    views = []
    for mode, battery in _drift_views(design) if len(_distinct(rows, key)) > 1 else ():
        value, axis = ("change", "change") if mode == SAME_TEXT else ("mean", "projection")
        if found := [row for row in rows if (row["mode"], row["battery"]) == (mode, battery)]:
            views.append((value, f"Mode {mode}\n{label(titles[battery])}\n{axis}", found))
    return _drift(views, key, results["degraded"]) if views else None


def _drift_views(design: StudyDesign) -> Iterator[tuple[str, str]]:
    """Each row of the plot, as its mode and its group of items."""
    yield design.collections[design.floor_collection() or design.first].mode, floor_battery(design)
    yield SAME_TEXT, floor_battery(design)
    if (name := design.floor_collection(before_exit=True)) and (groups := design.collections[name].groups):
        yield design.collections[name].mode, groups[0]


def _distinct(rows: list[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


@inline_svg
def _shifts(rows: list[Row], titles: dict[str, str], degraded: list[str]) -> Figure:
    batteries = _distinct(rows, "battery")
    directions = _distinct(rows, "direction")
    height = 0.7 + 0.25 * len(_distinct(rows, "rung"))
    figure, grid = panels(len(batteries) * len(directions), columns=len(directions), height=height)
    for axes, (battery, direction) in zip(grid, [(x, y) for x in batteries for y in directions], strict=True):
        shown = [row for row in rows if (row["battery"], row["direction"]) == (battery, direction)]
        reach = [row["random_95"] or 0 for row in shown]
        axes.barh(range(len(shown)), [2 * x for x in reach], 0.6, [-x for x in reach], color=MUTED, alpha=0.18)
        apart = [*degraded, "noise floor"]
        draw_effects(
            axes, [Effect(x["rung"], x["mean"], x["ci_low"], x["ci_high"], x["rung"] not in apart) for x in shown]
        )
        axes.use_sticky_edges = False
        axes.locator_params(axis="x", nbins=3)
        axes.set_title(f"{label(titles[battery])}\n{label(direction)}")
    return figure


@inline_svg
def _drift(views: list[tuple[str, str, list[Row]]], key: str, degraded: list[str]) -> Figure:
    everything = [row for _, _, rows in views for row in rows]
    directions = _distinct(everything, "direction")
    rungs = _distinct(everything, "rung")
    figure, grid = panels(len(views) * len(directions), columns=len(directions), height=2.1)
    lines = {}
    for axes, ((value, name, rows), direction) in zip(grid, [(x, y) for x in views for y in directions], strict=True):
        for place, rung in enumerate(rungs):
            shown = [row for row in rows if (row["rung"], row["direction"]) == (rung, direction)]
            points = [row[key] for row in shown], [row[value] for row in shown]
            marks = "o:" if rung in degraded else "o-"
            color = COLORS[place % len(COLORS)]
            (lines[label(rung + " (degraded)" * (rung in degraded))],) = axes.plot(*points, marks, c=color, ms=3)
        if key == "token":
            axes.set_xscale("log", base=4)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
        axes.locator_params(axis="y", nbins=4)
        axes.set(title=label(direction), ylabel=name if direction == directions[0] else None)
    figure.supxlabel("Assistant turn" if key == "turn" else "Token within its turn", fontsize=9)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=min(len(lines), 4))
    return figure
