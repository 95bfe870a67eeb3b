"""The null suite's rates as Markdown: a row for each verdict."""

from collections.abc import Iterator, Sequence

from ..rows import cells
from .rates import Rate

HEADER = "| Analysis | Verdict | Plain null | Other nulls | Power | Limits |\n|---|---|---|---|---|---|"


def rows(part: str, rates: Sequence[Rate]) -> Iterator[str]:
    for verdict in dict.fromkeys(rate.verdict for rate in rates):
        own = [rate for rate in rates if rate.verdict == verdict]
        columns = [_column([rate for rate in own if rate.kind == kind]) for kind in ("plain", "untidy", "planted")]
        yield cells(part, verdict, *columns, "**missed**" if any(rate.fails for rate in own) else "met")


def _column(rates: Sequence[Rate]) -> str:
    return "<br>".join(map(_figure, rates)) or "–"


def _figure(rate: Rate) -> str:
    """The registered rule's rate follows in brackets."""
    name = "" if rate.scenario == rate.kind else f"{rate.scenario}: "
    registered = "" if rate.as_registered is None else f" ({rate.as_registered / rate.studies:.1%})"
    return f"{name}{rate.made / rate.studies:.1%}{registered}"
