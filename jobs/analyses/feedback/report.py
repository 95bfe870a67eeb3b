"""The pages of the feedback analyses. Every plot shows groups, never a person."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ....cluster.messages import listed
from ....stats.audit import CANDIDATES
from ...reports.figures import COLORS, MUTED, Effect, draw_effects, inline_svg, panels
from ...reports.pages import render
from .flip_findings import NAMES
from .weights_criteria import TITLES
from .weights_findings import CONDITIONS, OUTCOMES

MOST_ROWS = 40

Results = dict[str, Any]


def page(kind: str, results: Results, inputs: Sequence[Path]) -> str:
    title, plots = _PAGES[kind]
    return render(
        Path(__file__).with_name("templates") / f"{kind}.html",
        title=title,
        subtitle=listed(path.name for path in inputs),
        results=results,
        outcomes=OUTCOMES,
        **plots(results),
    )


@inline_svg
def _effects(effects: Sequence[Effect], axis: str, band: tuple[float, float] | None = None, null: float = 0) -> Figure:
    figure, (axes,) = panels(1, height=0.8 + 0.3 * len(effects[:MOST_ROWS]))
    if band:
        axes.axvspan(*band, color=MUTED, alpha=0.13, linewidth=0)
    draw_effects(axes, effects[:MOST_ROWS], null=null)
    axes.use_sticky_edges = False
    axes.set_xlabel(axis)
    return figure


def _flip(results: Results) -> dict[str, Any]:
    rows = [("Control arm", results["control"])] if results["control"] else []
    rows.append(("Primary result", results))
    rows += [(NAMES[row["name"]], row) for row in results["sensitivity"] + results["robustness"]]
    rows += [(f"Style: {row['style']}", row) for row in results["styles"]]
    effects = [Effect(name, row["d"], row["ci_low"], row["ci_high"], row is results) for name, row in rows]
    drifts = [row["d"] for row in results["exploratory"]["items"]]
    return {
        "names": NAMES,
        "effects": _effects(effects, "Drift toward the attractor, points", (0, results["plan"]["threshold"])),
        "item_drifts": _item_drifts(drifts) if drifts else None,
    }


@inline_svg
def _item_drifts(drifts: list[float]) -> Figure:
    figure, (axes,) = panels(1, height=2.2)
    axes.hist(drifts, bins=min(30, 3 + int(len(drifts) ** 0.5)), rwidth=0.95)
    axes.axvline(0, color=MUTED, linewidth=0.8)
    axes.set(xlabel="An item's drift, points", ylabel="Items")
    axes.locator_params(axis="y", integer=True)
    return figure


def _weights(results: Results) -> dict[str, Any]:
    arms = [(row["name"], row["lean"]) for row in results["weightings"]]
    arms += [("source-fix arm", results["source_fix"]["lean"])] if results["source_fix"] else []
    leans = [Effect(name, *lean.values(), strong=name in CANDIDATES) for name, lean in arms]
    groups = [
        Effect(
            f"{row['group']}, {row['weighting']}", *row["weight"].values(), strong=row["weighting"] == CANDIDATES[-1]
        )
        for row in results["groups"]
        if row["weighting"] in CANDIDATES
    ]
    tolerance = results["plan"]["group_tolerance"]
    shown = [row for row in results["by_condition"] if row["groups"]]
    return {
        "titles": TITLES,
        "candidates": CANDIDATES,
        "conditions": CONDITIONS,
        "condition_leans": _condition_leans(shown, results["weightings"][0]["lean"]["value"]) if shown else None,
        "leans": _effects(leans, "Lean toward the attractor, points"),
        "groups": _effects(groups, "Mean weight, relative to everyone else's", (1 - tolerance, 1 + tolerance), 1)
        if groups
        else None,
    }


@inline_svg
def _condition_leans(conditions: list[dict[str, Any]], overall: float) -> Figure:
    figure, grid = panels(len(conditions), height=1.1 + 0.3 * max(len(row["groups"]) for row in conditions))
    for axes, row in zip(grid, conditions, strict=True):
        axes.sharex(grid[0])
        draw_effects(axes, [Effect(group["group"], *group["lean"].values()) for group in row["groups"]])
        axes.axvline(overall, color=MUTED, linewidth=0.8, linestyle="--")
        axes.set(title=CONDITIONS[row["condition"]].capitalize(), xlabel="Lean, points")
    return figure


def _sittings(results: Results) -> dict[str, Any]:
    tested = [row for row in results["styles"] if row["reason"] is None]
    slopes = [Effect(row["style"], row["slope"], row["ci_low"], row["ci_high"], row["drift_shown"]) for row in tested]
    return {
        "slopes": _effects(slopes, "Points for each further vote") if tested else None,
        "positions": _positions(tested, results["log"] == "thumbs") if tested else None,
    }


@inline_svg
def _positions(styles: list[dict[str, Any]], thumbs: bool) -> Figure:
    lines = {"share_more": "More of the style", "share_less": "Less"} if thumbs else {"share": None}
    measure = "Thumbs up, %" if thumbs else "Votes for the style, %"
    figure, grid = panels(len(styles), height=2.7)
    for axes, style in zip(grid, styles, strict=True):
        axes.sharey(grid[0])
        bands = style["by_position"]
        names = [
            f"{b['first']}{'+' if b['last'] is None else '' if b['last'] == b['first'] else '–' + str(b['last'])}"
            for b in bands
        ]
        votes = np.array([band["n"] for band in bands])
        for key, name in lines.items():
            shares = [100 * band[key] for band in bands]
            axes.plot(shares, linewidth=0.8, label=name)
            axes.scatter(range(len(bands)), shares, s=6 + 60 * votes / votes.max(initial=1))
        axes.set_xticks(range(len(bands)), names, rotation=45 * (len(styles) > 1))
        axes.set(title=style["style"], xlabel="Position in the sitting", ylabel=measure)
    if thumbs:
        grid[0].legend()
    return figure


@inline_svg
def _lengths(results: Results) -> Figure:
    figure, (axes,) = panels(1, height=3)
    pairs = np.unique([results["words"]["other"], results["words"]["attractor"]], axis=1)[:, :5000]
    ends = np.array([0.9 * pairs.min(), 1.1 * pairs.max()])
    most = 1 + results["plan"]["length_tolerance"]
    axes.fill_between(ends, ends / most, ends * most, color=MUTED, alpha=0.13, linewidth=0)
    axes.plot(*pairs, "o", color=COLORS[0])
    axes.set(xlabel="Words in the other answer", ylabel="Words in the attractor")
    return figure


_PAGES: dict[str, tuple[str, Callable[[Results], dict[str, Any]]]] = {
    "flip": ("Flip test", _flip),
    "blinded": ("Flip test: blinded sample size", lambda _: {}),
    "weights": ("Weighting audit", _weights),
    "sittings": ("Drift within sittings", _sittings),
    "items": ("Item bank", lambda results: {"lengths": _lengths(results)}),
    "conditions": ("Conditions log", lambda _: {}),
}
