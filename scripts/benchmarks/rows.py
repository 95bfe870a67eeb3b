"""A row of the benchmark table: every figure as a ratio against a peer or a limit, where more is better."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

HEADER = "| Section | Work | rungway | Against | Ratio | Target | Result |\n|---|---|---|---|---|---|---|"
MOST_GROWTH = 12  # for ten times the work, with room for a sort and for noise


@dataclass(frozen=True)
class BenchmarkRow:
    work: str
    ours: str
    against: str
    ratio: float
    target: float | None = 1

    def markdown(self, section: str) -> str:
        ratio = f"{math.floor(100 * self.ratio) / 100:.2f}×"  # rounded down, so that a miss never reads as its target
        verdict = "met" if self.ratio >= (self.target or 0) else "**missed**"
        judged = ["none", ""] if self.target is None else [f"{self.target:g}×", verdict]
        return cells(section, self.work, self.ours, self.against, ratio, *judged)


Part = Callable[[Path], Iterable[BenchmarkRow]]
"""Measures some rows, given an empty folder."""


def cells(*texts: str) -> str:
    return f"| {' | '.join(texts)} |"


def updated(page: str, rows: Iterable[str]) -> str:
    """The page, with each of these rows in place of the one that has its section and work."""

    def name(row: str) -> tuple[str, ...]:
        return tuple(row.split(" | ")[:2])

    fresh = {name(row): row for row in rows}
    return "\n".join(fresh.get(name(line), line) for line in page.split("\n"))


def listed(figures: Iterable[float], form: str = ",.0f") -> str:
    return " / ".join(format(figure, form) for figure in figures)


def within(work: str, figures: Sequence[float], limit: float, unit: str = "s") -> BenchmarkRow:
    """The worst of the figures against a limit."""
    return BenchmarkRow(work, f"{listed(figures, '.2f')} {unit}", f"limit of {limit:g} {unit}", limit / max(figures))


def linear(work: str, seconds: Sequence[float]) -> BenchmarkRow:
    """Times at sizes that grow tenfold. The last step decides, since fixed costs hide the least there."""
    against = f"{MOST_GROWTH}× the size before"
    return BenchmarkRow(work, f"{listed(seconds, '.2f')} s", against, MOST_GROWTH * seconds[-2] / seconds[-1])
