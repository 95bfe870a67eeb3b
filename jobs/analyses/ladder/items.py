"""From a measure's samples to an endpoint's one value for each rung and item."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....cluster.messages import hint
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
    rows = by_measure[endpoint.measure]
    columns, items = pd.factorize(rows["item"], sort=True)
    cells = pd.Index(rungs).get_indexer(pd.Index(rows["rung"])) * len(items) + columns
    samples = rows["value"].to_numpy(float)
    order = np.argsort(samples)  # sums are taken by value, so that the rows' order cannot change even their last bit
    values = statistic_of(pd.Series(samples[order]).groupby(cells[order]), endpoint)
    table = np.full((len(rungs), len(items)), np.nan)
    table.put(values.index, values.to_numpy())
    single = int(np.isnan(values.to_numpy()).sum())
    reason = "an SD needs 2 samples of an item, and every item has 1" if single == len(values) else None
    return Items(pd.DataFrame(table, rungs, items), reason, single)


def statistic_of(samples: "pd.api.typing.SeriesGroupBy", endpoint: EndpointPlan) -> pd.Series:
    return pd.Series(samples.mean() if endpoint.statistic == "mean" else samples.std(ddof=1))
