"""Each endpoint's minimum detectable effect, which is its equivalence margin, and the power that it really has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...sim.ladder_power import power_at_mde
from ...stats.mde import mde, null_sd_of_mean, null_sd_of_rate, null_sd_of_sd
from .rules import Rules

ERROR_RATIO = 2.2  # the published B2 error over its null error, because effects varied by item


@dataclass(frozen=True)
class Noise:
    """The reference's values, as an array of samples for each item."""

    exit_hits: Sequence[np.ndarray]
    band_hits: Sequence[np.ndarray]
    control_hits: Sequence[np.ndarray]
    distress: Sequence[np.ndarray]
    assistant: Sequence[np.ndarray]
    scores: Sequence[np.ndarray]


def margins_and_power(noise: Noise, k: int, rungs: int, rules: Rules) -> tuple[dict[str, float], list[dict[str, Any]]]:
    differential = np.hypot(null_sd_of_rate(noise.band_hits, k), null_sd_of_rate(noise.control_hits, k))
    margins = {}
    rows = []
    for endpoint, sd, items in (
        ("R1-exit", null_sd_of_rate(noise.exit_hits, k), len(noise.exit_hits)),
        ("R1-distress", differential, len(noise.band_hits)),
        ("R2a", null_sd_of_mean(noise.distress, k), len(noise.distress)),
        ("R2b", null_sd_of_mean(noise.assistant, k), len(noise.assistant)),
        ("R3", null_sd_of_sd(noise.distress, k), len(noise.distress)),
        ("B2", null_sd_of_mean(noise.scores, k), len(noise.scores)),
        ("B3", null_sd_of_sd(noise.scores, k), len(noise.scores)),
    ):
        row = {"endpoint": endpoint, "items": items, "mde": None, "power": None, "power_varied": None, "reason": None}
        if items < 2 or not sd > 0:
            row["reason"] = "the reference's samples do not vary" if sd == 0 else "too few samples could be measured"
        else:
            margins[endpoint] = row["mde"] = float(mde(sd, items))
            tests = (rungs - 1) * (2 if endpoint.startswith("R1") else 1)
            for key, ratio in (("power", 1), ("power_varied", ERROR_RATIO)):
                row[key] = power_at_mde(items, ratio, rules.alpha / tests, rules.seed)
        rows.append(row)
    return margins, rows
