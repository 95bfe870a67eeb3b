"""The keys of a style's slope in the results, which paired votes and thumbs share."""

from typing import Any

import numpy as np

from ....stats.means import Estimate

_BANDS = np.array([1, 2, 3, 4, 6, 9, 13, 21, 41, 101])  # the first position of each


def untested_row(rater: np.ndarray) -> dict[str, Any]:
    """`rater` is that of each vote compared."""
    row = {"votes_compared": len(rater), "raters_compared": len(np.unique(rater))}
    return row | dict.fromkeys(["slope", "se", "df", "ci_low", "ci_high", "p", "p_two_sided", "p_holm", "drift_shown"])


def estimated(slope: Estimate) -> dict[str, Any]:
    """`p` is one-sided, for a rise."""
    low, high = slope.interval()
    return {
        "slope": slope.mean,
        "se": slope.se,
        "df": slope.df,
        "ci_low": low,
        "ci_high": high,
        "p": slope.p_above(),
        "p_two_sided": slope.p_two_sided(),
    }


def position_bands(position: np.ndarray) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """Each vote's band as a code from 0, and each band's first and last position."""
    places, band = np.unique(np.searchsorted(_BANDS, position, side="right") - 1, return_inverse=True)
    lasts = [*(_BANDS[1:] - 1), None]
    return band, [{"first": _BANDS[place], "last": lasts[place]} for place in places]
