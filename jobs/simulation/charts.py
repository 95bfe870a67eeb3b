"""Measures against a parameter, with their Monte Carlo intervals."""

from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..reports import figures
from ..reports.figures import COLORS, MUTED, Effect, inline_svg, panels
from .findings import Json, label, varying

MOST_DOTS = 30
_DASHES = ("-", "--", ":")
MOST_LINES = len(COLORS) * len(_DASHES)


@dataclass(frozen=True)
class Curves:
    """Cells as lines along the parameter `x`, by the label of what else they share."""

    x: str
    lines: dict[str, list[Json]]


def curves_of(cells: list[Json], prefer: str | None = None) -> Curves | None:
    """Along the numeric parameter with the most values, if most cells then lie on a line."""
    names = varying(cells)
    numeric = [name for name in names if all(type(cell["parameters"].get(name)) in (int, float) for cell in cells)]
    if not numeric:
        return None
    x = prefer if prefer in numeric else max(numeric, key=lambda name: len({c["parameters"][name] for c in cells}))
    lines: dict[str, list[Json]] = {}
    for cell in cells:
        lines.setdefault(label(cell, [name for name in names if name != x]), []).append(cell)
    return Curves(str(x), lines) if len(cells) >= 2 * len(lines) else None


@inline_svg
def curve_chart(curves: Curves, measures: list[str], search: Json | None = None) -> Figure:
    figure, all_axes = panels(len(measures), columns=2, height=2.9)
    lines = list(curves.lines.items())[:MOST_LINES]
    for axes, measure in zip(all_axes, measures, strict=True):
        for number, (_, cells) in enumerate(lines):
            _draw_line(axes, curves.x, cells, measure, number)
        if search and search["measure"] == measure:
            axes.axhline(
                search["at_least" if "at_least" in search else "at_most"], color=MUTED, linewidth=0.8, linestyle="--"
            )
        axes.set_title(figures.label(measure, 50))
        axes.set_xlabel(figures.label(curves.x, 50))
        axes.grid(axis="y", linewidth=0.4, alpha=0.5)
    if len(lines) > 1:
        names = [figures.label(name, 40) for name, _ in lines]
        columns = 4 if max(map(len, names)) < 25 else 2
        figure.legend(all_axes[0].lines[: len(lines)], names, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(lines) // columns))
    return figure


def _draw_line(axes: Axes, x: str, cells: list[Json], measure: str, number: int) -> None:
    points = sorted(((cell["parameters"][x], cell["measures"].get(measure, {})) for cell in cells), key=lambda p: p[0])
    xs = [place for place, _ in points]
    mean, low, high = (
        [float("nan") if m.get(key) is None else m[key] for _, m in points] for key in ("mean", "ci_low", "ci_high")
    )
    color = COLORS[number % len(COLORS)]
    axes.plot(xs, mean, _DASHES[number // len(COLORS)], color=color, marker="o", markersize=3, linewidth=1.3)
    axes.fill_between(xs, low, high, color=color, alpha=0.22, linewidth=0)


@inline_svg
def dot_chart(rows: dict[str, dict[str, Json]], measures: list[str]) -> Figure:
    """Named rows of measures, where no parameter makes a curve."""
    shown = list(rows.items())[:MOST_DOTS]
    figure, all_axes = panels(len(measures), columns=2, height=0.8 + 0.32 * len(shown))
    for place, (axes, measure) in enumerate(zip(all_axes, measures, strict=True)):
        found = [(name, row.get(measure, {})) for name, row in shown]
        figures.draw_effects(
            axes, [Effect(name, m.get("mean"), m.get("ci_low"), m.get("ci_high")) for name, m in found]
        )
        axes.set_title(figures.label(measure, 40))
        axes.tick_params(labelleft=place % 2 == 0)
    return figure
