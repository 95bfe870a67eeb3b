"""Each endpoint's minimum detectable effect, which is its equivalence margin, and the power that it really has."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...sim.ladder_power import power_at_mde
from ...stats.mde import mde, null_sd_of_mean, null_sd_of_rate, null_sd_of_sd
from .evidence import Evidence

ERROR_RATIO = 2.2  # the ladder study's error of a mean score over its null error, because effects varied by item


def margins_and_power(
    evidence: Evidence, noise: Mapping[str, Sequence[pd.Series]], samples: int
) -> tuple[dict[str, float], list[dict[str, Any]]]:
    """`noise` has the reference's values by sample id, for each part of each endpoint. Their variances add."""
    design = evidence.design
    rules = evidence.rules
    items = pd.Series({x.id: x.item for found in evidence.samples.values() for x in found}, dtype=object)
    margins = {}
    rows = []
    for endpoint, parts in noise.items():
        null_sd = null_sd_of_sd if design.endpoints[endpoint].statistic == "sd" else null_sd_of_mean
        if design.measure_of(endpoint).probe:
            null_sd = null_sd_of_rate
        grouped = [_by_item(values, items) for values in parts]
        sd = math.hypot(*(null_sd(part, samples) for part in grouped))
        count = len(grouped[0])
        row = {"endpoint": endpoint, "items": count, "mde": None, "power": None, "power_varied": None, "reason": None}
        if count < 2 or not sd > 0:
            row["reason"] = "the reference's samples do not vary" if sd == 0 else "too few samples could be measured"
        else:
            margins[endpoint] = row["mde"] = float(mde(sd, count))
            family = next((family for family in design.families if endpoint in family), [endpoint])
            tests = (len(evidence.rungs) - 1) * len(family)
            for key, ratio in (("power", 1), ("power_varied", ERROR_RATIO)):
                row[key] = power_at_mde(count, ratio, rules.alpha / tests, rules.seed)
        rows.append(row)
    return margins, rows


def _by_item(values: pd.Series, items: pd.Series) -> list[np.ndarray]:
    return [group.to_numpy(float) for _, group in values.groupby(items.reindex(values.index))]
