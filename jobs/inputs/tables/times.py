"""A table's column of times, as seconds. A date that could be read in two ways is refused."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ....cluster.errors import InputError
from .columns import NUMBER, Table

UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ZONED = r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"


def seconds(table: Table, name: str, *, unit: str | None = None, spelling: str | None = None) -> np.ndarray:
    """`unit` is that of plain numbers, by default Unix time. `spelling` is a `strptime` format for dates."""
    text = table.text(name)
    if spelling is None and text.str.replace(",", ".").str.fullmatch(NUMBER).mean() > 0.5:
        values = table.numbers(name)
        return values * UNITS[unit or _unix_unit(table, name, values)]
    zoned = text.str.contains(_ZONED).to_numpy()
    table.refuse(
        (zoned != zoned[0]) & (text != ""),
        lambda at: f"{table.quote(name, at)} and {table.place(0)} do not both name a time zone; give all or none one",
    )
    readings = [_parse(table, text, form) for form in ([spelling] if spelling else _spellings(text))]
    best = min(readings, key=lambda reading: np.isnan(reading).sum())
    table.refuse(
        np.isnan(best),
        lambda at: (
            f"{table.quote(name, at)} is not a time like the others; write 2024-03-31 14:05:00, "
            "or set time_format in the plan"
        ),
    )
    for other in readings:
        table.refuse(
            (other != best) & ~np.isnan(other).any(),
            lambda at: (
                f"{table.quote(name, at)} may have the day or the month first; "
                'set time_format in the plan, such as "%d/%m/%Y %H:%M"'
            ),
        )
    return best


def _unix_unit(table: Table, name: str, values: np.ndarray) -> str:
    """From 1973 on, each unit of Unix time has sizes of its own. Smaller numbers could be anything."""
    size = np.searchsorted([1e8, 1e11, 1e14, 1e17], values)
    table.refuse(
        (size == 0) | (size != size[0]),
        lambda at: (
            f"the unit of {table.quote(name, at)} is unclear; "
            f"set time_unit in the plan to one of {', '.join(UNITS)} (d for a spreadsheet's dates)"
        ),
    )
    return ["s", "ms", "us", "ns"][size[0] - 1]


def _spellings(text: pd.Series) -> list[str]:
    samples = [text.iloc[at] for at in np.linspace(0, len(text) - 1, 20).astype(int)]
    if samples[0][:4].isdigit():  # the year first is always followed by the month
        orders = [False]
        forms = {"ISO8601"}
    else:
        orders = [False, True]
        forms = set()
    with warnings.catch_warnings(action="ignore"):
        forms |= {guess_datetime_format(sample, dayfirst=order) for sample in samples for order in orders}
    return sorted(form for form in forms if form) or ["ISO8601"]


def _parse(table: Table, text: pd.Series, form: str) -> np.ndarray:
    try:
        moments = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    except ValueError as error:
        raise InputError(f"{table.path}: cannot read times as '{form}' ({error}); correct time_format") from None
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float, na_value=np.nan)
