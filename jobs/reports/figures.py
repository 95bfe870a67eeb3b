"""Matplotlib figures as inline SVG, the same bytes every time, with labels kept as plain text.

@inline_svg
def power_curve(cells) -> Figure:
    figure, (axes,) = panels(1)
    axes.plot(...)
    return figure
"""

import functools
import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import matplotlib
from cycler import cycler
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

COLORS = ("#0b6aa8", "#d55e00", "#008a65", "#b5579a", "#b88300", "#56b4e9", "#333333")
"""Distinct under the common kinds of colour blindness."""
MUTED = "#7a828a"
WIDTH = 8.6

_STYLE: Any = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3 fonts
    "svg.hashsalt": "rungway",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=COLORS),
    "legend.frameon": False,
}
# Inside HTML an SVG needs no namespaces, and group ids would repeat from one figure to the next.
_NEEDLESS = re.compile(r'(?<=<g) id="[^"]*"|(?<=<svg) [^>]*?(?= viewBox)|(?<=") xmlns="[^"<]*"(?= version="1.1">)')
_pdfs: ContextVar[dict[str, bytes] | None] = ContextVar("pdfs", default=None)


@contextmanager
def saving_figures() -> Iterator[dict[str, bytes]]:
    """Gathers each figure that is drawn as a PDF, under the name of its function."""
    pdfs: dict[str, bytes] = {}
    token = _pdfs.set(pdfs)
    try:
        yield pdfs
    finally:
        _pdfs.reset(token)


def inline_svg[**P](draw: Callable[P, Figure]) -> Callable[P, Markup]:
    """Make a function that returns a figure draw in the reports' style, whatever the user's own, and return SVG."""

    @functools.wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> Markup:
        text = io.StringIO()
        with matplotlib.rc_context(), warnings.catch_warnings():
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(_STYLE)
            warnings.filterwarnings("ignore", message="Glyph .* missing")  # the browser draws the text
            no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure = draw(*args, **kwargs)
            FigureCanvasSVG(figure).print_svg(text, metadata=no_metadata)  # `savefig` draws twice
            if (pdfs := _pdfs.get()) is not None:
                pdfs[draw.__name__.strip("_")] = _pdf(figure)
        svg = text.getvalue()
        return Markup(_NEEDLESS.sub("", svg[svg.index("<svg") :]))

    return drawn


def _pdf(figure: Figure) -> bytes:
    from matplotlib.backends.backend_pdf import FigureCanvasPdf

    data = io.BytesIO()
    figure.set_layout_engine("none")  # it is laid out already
    FigureCanvasPdf(figure).print_pdf(data, metadata={"CreationDate": None})
    return data.getvalue()


def panels(count: int, *, columns: int = 3, height: float = 2.6) -> tuple[Figure, list[Axes]]:
    """A page-wide figure of `count` panels, each `height` inches high."""
    columns = min(2 if count == 4 else columns, columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def label(text: str, width: int = 28) -> str:
    """A user's name, wrapped and cut so that it cannot squeeze the plot away."""
    return textwrap.fill(text, width, max_lines=2, placeholder="…") or text


@dataclass(frozen=True)
class Effect:
    """A row of an effect plot. It is drawn filled and in colour if `strong`, and hollow if not."""

    name: str
    mean: float | None
    low: float | None = None
    high: float | None = None
    strong: bool = True


def draw_effects(axes: Axes, effects: Sequence[Effect], *, null: float = 0.0) -> None:
    """Estimates with their intervals, from the top down, against a line at `null`."""
    axes.axvline(null, color=MUTED, linewidth=0.8)
    for row, effect in enumerate(effects):
        color = COLORS[0] if effect.strong else MUTED
        if effect.low is not None and effect.high is not None:
            axes.plot([effect.low, effect.high], [row, row], color=color, linewidth=1.6)
        if effect.mean is not None:
            axes.plot(effect.mean, row, "o", color=color, markerfacecolor=color if effect.strong else "white")
    axes.set_yticks(range(len(effects)), [label(effect.name, 34) for effect in effects])
    axes.set_ylim(len(effects) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
