"""Numbers as reports and terminal summaries spell them. A missing number is a dash."""

import math
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from ...cluster.messages import counted, listed

__all__ = ["counted", "interval", "listed", "number", "p_clause", "p_value", "percent", "ranges", "signed"]

MISSING = "–"


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant digits; integers and large values in full."""
    if value is None or not math.isfinite(value):
        return MISSING
    whole = isinstance(value, int) or 10 ** (digits - 1) <= abs(value) < 1e12
    return (f"{value:,.0f}" if whole else f"{value:#.{digits}g}" if value else "0").replace("-", "−")


def signed(value: float | None, digits: int = 3) -> str:
    return ("+" if value is not None and value > 0 else "") + number(value, digits)


def amount(contrast: Mapping[str, Any]) -> str:
    """A change in SDs of the reference's items, or in its own unit if those do not vary."""
    return signed(contrast["mean"]) if contrast["size"] is None else f"{signed(contrast['size'], 2)} SD"


def interval(low: float | None, high: float | None, digits: int = 3) -> str:
    return MISSING if low is None or high is None else f"{number(low, digits)} to {number(high, digits)}"


def percent(share: float | None, decimals: int = 1) -> str:
    return MISSING if share is None else f"{share:.{decimals}%}".replace("-", "−")


def ranges(numbers: Iterable[int]) -> str:
    """As in '2, 5–7'."""
    runs = ([x for _, x in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def p_value(p: float | None, at_floor: bool = False) -> str:
    """`at_floor` marks a resampled p that no resample reached, which is only a bound."""
    if p is None:
        return MISSING
    if at_floor:
        return "< 10⁻⁴" if math.isclose(p, 1e-4, rel_tol=1e-3) else f"< {p:.2g}"
    return "< 10⁻¹²" if p < 1e-12 else f"{p:.3g}".replace("-", "−")


def p_clause(p: float | None, at_floor: bool = False) -> str:
    """For a sentence: 'p = 0.03' or 'p < 10⁻⁴'."""
    text = p_value(p, at_floor)
    return f"p {text}" if text.startswith("<") else f"p = {text}"
