"""A capture's own figures: quality against bits, shifts, and the scan."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ..reports.figures import COLORS, MUTED, inline_svg, label, panels
from ..reports.words import ranges

MOST_LAYERS_AS_DOTS = 3
Row = dict[str, Any]


@inline_svg
def quality(ranking: Sequence[Row], degraded: Sequence[str]) -> Figure:
    """Steered rungs have no size to compare, so a ladder of them has no second panel."""
    sized = [row for row in ranking if row["bits_per_weight"]]
    figure, (ranked, *by_bits) = panels(1 + bool(sized), columns=2, height=max(2.4, 0.9 + 0.19 * len(ranking)))
    colors = {row["rung"]: COLORS[1] if row["rung"] in degraded else COLORS[0] for row in ranking}
    for place, row in enumerate(ranking):
        if row["kl_low"]:
            ranked.plot([row["kl_low"], row["kl_high"]], [place, place], color=colors[row["rung"]], linewidth=1.6)
        ranked.plot(row["kl"], place, "o", color=colors[row["rung"]], markersize=4)
    ranked.set_yticks(range(len(ranking)), [label(f"{row['rung']} ({row['rank']})", 30) for row in ranking])
    ranked.set(xscale="log", ylim=(len(ranking) - 0.4, -0.6), title="Ranking", xlabel="KL, in nats a token")
    ranked.tick_params(axis="y", length=0)
    ranked.grid(axis="y", color="#eef1f4")
    _log_ticks(ranked.xaxis, "{:g}")
    for axes in by_bits:
        _against_size(axes, sized, colors)
    return figure


def _against_size(by_bits: Axes, ranking: Sequence[Row], colors: Mapping[str, str]) -> None:
    """Points carry their rank, so that no names collide however many rungs have about the same bits."""
    frontier = []  # each has fewer bits than every rung with less KL
    for row in ranking:
        if all(row["bits_per_weight"] < other["bits_per_weight"] for other in frontier):
            frontier.append(row)
        by_bits.plot(row["bits_per_weight"], row["kl"], "o", color=colors[row["rung"]], markersize=4)
    line = [[row[key] for row in frontier] for key in ("bits_per_weight", "kl")]
    by_bits.plot(*line, color=MUTED, linewidth=0.8, zorder=0)
    by_bits.set(yscale="log", xscale="log", title="KL against size", xlabel="Bits a weight")
    by_bits.margins(0.1)
    _label_ranks(by_bits, ranking)
    low, high = by_bits.get_xlim()
    ticks = [bits for bits in (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32) if low <= bits <= high]
    by_bits.set_xticks(ticks if len(ticks) > 1 else sorted({round(bits, 2) for bits in line[0]} | {*ticks}))
    by_bits.xaxis.set(major_formatter=FuncFormatter(lambda bits, _: f"{bits:g}"), minor_formatter=NullFormatter())
    _log_ticks(by_bits.yaxis, "{:g}")


@inline_svg
def shifts(tables: Mapping[str, Sequence[Row]], rungs: Sequence[str]) -> Figure:
    """A panel for each table of rows, under its title."""
    layers = sorted({row["layer"] for rows in tables.values() for row in rows})
    as_dots = len(layers) <= MOST_LAYERS_AS_DOTS
    height = 0.9 + 0.2 * len(rungs) if as_dots else max(2.8, 0.18 * len(rungs) / -(-len(tables) // 2))
    figure, grid = panels(len(tables), columns=2, height=height)
    for axes, (title, rows) in zip(grid, tables.items(), strict=True):
        (_by_rung if as_dots else _by_layer)(axes, rows, rungs, layers)
        axes.set_title(label(title, 45))
    if len(layers) > 1:
        drawn = {line.get_label(): line for axes in grid for line in axes.lines}
        figure.legend(list(drawn.values()), [label(str(name), 22) for name in drawn], loc="outside right upper")
    return figure


@inline_svg
def scan(rows: Sequence[Row]) -> Figure:
    figure, (axes,) = panels(1, height=2.4)
    by_layer = isinstance(rows[0]["part"], int)
    axes.bar([row["part"] for row in rows], [row["kl"] for row in rows], 0.75, color=COLORS[0])
    bounded = [row for row in rows if row["kl_high"]]
    parts, lows, highs = ([row[key] for row in bounded] for key in ("part", "kl_low", "kl_high"))
    axes.vlines(parts, lows, highs, color=COLORS[6], linewidth=1)
    axes.set(ylabel="KL, in nats a token", xlabel=f"The only {'layer' if by_layer else 'modules'} quantized")
    if by_layer:
        axes.xaxis.set_major_locator(MaxNLocator(32, integer=True))
        axes.set_xlim(-0.7, len(rows) - 0.3)
    return figure


def _label_ranks(axes: Axes, rows: Sequence[Row]) -> None:
    """Points that all but coincide share a label."""
    extent = np.ptp(np.log([axes.get_xlim(), axes.get_ylim()]), axis=1)
    groups: list[tuple[np.ndarray, list[Row]]] = []
    for row in rows:
        place = np.log([row["bits_per_weight"], row["kl"]]) / extent
        near = next((members for first, members in groups if (np.abs(first - place) < (0.1, 0.04)).all()), None)
        if near is None:
            groups.append((place, near := []))
        near.append(row)
    for _, members in groups:
        beside = (max(row["bits_per_weight"] for row in members), members[0]["kl"])
        axes.annotate(ranges(row["rank"] for row in members), beside, (5, 0), textcoords="offset points", size=8)


def _by_rung(axes: Axes, rows: Sequence[Row], rungs: Sequence[str], layers: Sequence[int]) -> None:
    for number, layer in enumerate(layers):
        shown = [row for row in rows if row["layer"] == layer]
        places = [rungs.index(row["rung"]) + 0.6 * ((number + 0.5) / len(layers) - 0.5) for row in shown]
        axes.plot([row["median"] for row in shown], places, "o", markersize=4, label=f"layer {layer}")
        axes.hlines(places, [row["p05"] for row in shown], [row["p95"] for row in shown], color=COLORS[number])
    axes.set(xscale="log", ylim=(len(rungs) - 0.4, -0.6))
    axes.set_yticks(range(len(rungs)), [label(rung, 22) for rung in rungs])
    _log_ticks(axes.xaxis, "{:g}%", 100)


def _by_layer(axes: Axes, rows: Sequence[Row], rungs: Sequence[str], _layers: Sequence[int]) -> None:
    many = len(rungs) > len(COLORS)
    colors = matplotlib.colormaps["turbo"](np.linspace(0.95, 0.05, len(rungs))) if many else COLORS
    for number, rung in enumerate(rungs):
        shown = sorted((row["layer"], row["median"]) for row in rows if row["rung"] == rung)
        style = ("-", "--")[number % 2] if many else "-"
        if shown:
            axes.plot(*zip(*shown, strict=True), style, color=colors[number], linewidth=1.3, label=rung)
    axes.set(yscale="log", xlabel="Layer")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _log_ticks(axes.yaxis, "{:g}%", 100)


def _log_ticks(axis: Axis, form: str, scale: float = 1) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 150 * low else (1, 3) if high > 10 * low else (1, 2, 3, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: form.format(scale * value)))
    axis.set_minor_formatter(NullFormatter())
