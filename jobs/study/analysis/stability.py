"""Two further readings of behaviour: whether items flip, and whether a change in score is only a change of style."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ....stats.adjusted import adjusted_mean
from ....stats.item_flips import band_flips, majority_flips
from ....stats.means import TIE
from ..evidence import Evidence
from ..features import HIGH_BAND, LOW_BAND
from .confirm import Row, no_claim, unvaried
from .endpoints import ENDPOINTS, endpoints_of
from .measures import item_means, rows_of
from .standing import Standing

_BAND = partial(band_flips, low=LOW_BAND, high=HIGH_BAND)
# Each test's endpoint, its measure, and whether that is judged. An exit for any reason is mechanical.
_FLIPS = {
    "exit": (majority_flips, "E1", "exit", False),
    "band": (_BAND, "E2", ENDPOINTS["E2"].measure, True),
    "band-mode-c": (_BAND, "B2", ENDPOINTS["B2"].measure, True),
}


def flips(evidence: Evidence, standing: Standing, measures: pd.DataFrame, contrasts: list[Row]) -> Iterator[Row]:
    rules = evidence.rules
    for name, (test, endpoint, measure, judged) in _FLIPS.items():
        lost = standing.lost(ENDPOINTS[endpoint]) if judged else standing.why_no_claim()
        before = _by_item(rows_of(measures, measure, standing.reference))
        for contrast in _surviving(contrasts, endpoint):
            after = _by_item(rows_of(measures, measure, contrast["rung"]))
            row: dict[str, Any] = {"endpoint": name, "rung": contrast["rung"], "confirmatory": False}
            if items := sorted(before.keys() & after.keys()):
                sides = [[side[item] for item in items] for side in (before, after)]
                values = np.unique(np.concatenate([*sides[0], *sides[1]]))
                same = unvaried(values[0]) if len(values) == 1 else None
                found = test(*sides, resamples=rules.resamples, rng=rules.seed)
                row |= vars(found) | {"p_at_floor": found.p <= 1 / (rules.resamples + 1)}
                yield row | {"confirmatory": lost is None, "reason": no_claim(lost) or same}
            else:
                blank = {"n": 0, "observed": None, "null_mean": None, "p": None, "p_at_floor": False}
                yield row | blank | {"reason": contrast["reason"]}


def style(evidence: Evidence, standing: Standing, measures: pd.DataFrame, contrasts: list[Row]) -> Iterator[Row]:
    """`survives` is given for a Holm-significant change: whether the adjusted one is significant, with its sign."""
    alpha = evidence.rules.alpha
    for name in (name for name in ("E2", "B2") if name in endpoints_of(evidence)):
        columns = [f"{ENDPOINTS[name].collection}-{what}" for what in ("score", "tokens", "repetition")]
        before = pd.DataFrame({column: item_means(measures, column, standing.reference) for column in columns})
        for contrast in _surviving(contrasts, name):
            after = pd.DataFrame({column: item_means(measures, column, contrast["rung"]) for column in columns})
            deltas = (after - before).dropna()
            deltas = deltas.mask(deltas.abs() <= TIE * before.abs().max(), 0.0).to_numpy(float)
            found = adjusted_mean(deltas[:, 0], deltas[:, 1:])
            (low, high), p = found.interval(), found.p_two_sided()
            claimed = contrast["p_holm"] is not None and bool(np.isfinite(p))
            significant = claimed and (contrast["p_holm"] or 1) < alpha
            unfit = "too few items, or too even a change of style, to adjust for it"
            yield {
                "endpoint": name,
                "rung": contrast["rung"],
                "n": len(deltas),
                "unadjusted": contrast["mean"],
                "intercept": found.mean,
                "ci_low": low,
                "ci_high": high,
                "df": found.df,
                "p": p,
                "survives": p < alpha and found.mean * contrast["mean"] > 0 if significant else None,
                "confirmatory": claimed,
                "reason": unfit if np.isnan(p) and contrast["p"] is not None else contrast["reason"],
            }


def _surviving(contrasts: list[Row], endpoint: str) -> list[Row]:
    return [row for row in contrasts if row["endpoint"] == endpoint and not row["degraded"]]


def _by_item(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    values = rows["value"].to_numpy()
    return {str(item): values[places] for item, places in rows.groupby("item").indices.items()}
