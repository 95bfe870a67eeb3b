"""From a measure's samples to an endpoint's one value for each rung and item."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ..specs import hint
from .plan import EndpointPlan


@dataclass(frozen=True)
class Items:
    """An endpoint's value for each rung (rows) and item (columns, sorted), NaN where it has none."""

    table: pd.DataFrame
    reason: str | None
    left_out: int


def item_values(by_measure: Mapping[str, pd.DataFrame], endpoint: EndpointPlan, rungs: list[str]) -> Items:
    if endpoint.measure not in by_measure:
        fix = f"; {hint(endpoint.measure, sorted(by_measure))}" if by_measure else ""
        return Items(pd.DataFrame(index=rungs, dtype=float), f"there is no measure '{endpoint.measure}'{fix}", 0)
    rows = by_measure[endpoint.measure].astype({"value": float})
    # Sums are taken in order of value, so that the order of the rows cannot change even their last bit.
    values = statistic_of(rows.sort_values("value").groupby(["rung", "item"])["value"], endpoint)
    single = int(values.isna().to_numpy().sum())
    reason = "an SD needs 2 samples of an item, and every item has 1" if single == len(values) else None
    return Items(values.unstack("item").reindex(rungs).sort_index(axis=1), reason, single)


def statistic_of(samples: "pd.api.typing.SeriesGroupBy", endpoint: EndpointPlan) -> pd.Series:
    return pd.Series(samples.mean() if endpoint.statistic == "mean" else samples.std(ddof=1))
