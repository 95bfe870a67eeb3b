"""The test of one style in a log of thumbs."""

from typing import Any

import numpy as np

from ....stats.sittings import is_last
from ....stats.thumbs import FEWEST_VOTES, percentiles, style_by_position
from .plans import SMALLEST_GROUP
from .sittings_data import Places, Votes
from .sittings_slopes import estimated, position_bands, untested_row


def comparable_thumbs(votes: Votes, places: Places, scored: np.ndarray) -> np.ndarray:
    """The thumbs on `scored` answers that come before a sitting's last thumb, where a sitting has enough of them."""
    rated = ~votes.tie[places.rows]
    usable = rated & scored & ~is_last(places.sitting, np.where(rated, places.position, 0))
    return usable & (np.bincount(places.sitting, usable)[places.sitting] >= FEWEST_VOTES)


def thumbs_style(votes: Votes, places: Places, scores: np.ndarray) -> dict[str, Any]:
    """`slope` and its interval are in points. `p` is the larger of theirs, `p_points`, and that of the `log_odds`."""
    score = scores[places.rows]
    up = votes.won[places.rows].astype(float)
    category = votes.category[places.rows]
    order = np.lexsort((up, score, category, places.position, places.sitting))  # any file order, one result
    used = order[comparable_thumbs(votes, places, ~np.isnan(score))[order]]
    rater = votes.rater[places.rows[used]]
    row = untested_row(rater)
    row |= {"n": len(used), "raters": row["raters_compared"], "by_position": []}
    row |= dict.fromkeys(["p_points", "log_odds", "as_registered"])
    if row["raters"] < SMALLEST_GROUP:
        needed = f"{FEWEST_VOTES} such thumbs before the last"
        return row | {"reason": f"fewer than {SMALLEST_GROUP} {votes.voters_have} {needed}"}
    position = places.position[used]
    found = style_by_position(up[used], score[used], position, rater, category[used], places.sitting[used])
    if np.isnan(found.points.se) or np.isnan(found.log_odds.se):
        return row | {"reason": "thumbs, styles and positions vary too little within sittings"}
    return row | {
        **estimated(found.points),
        "p": found.p_above(),
        "p_two_sided": found.p_two_sided(),
        "p_points": found.points.p_above(),
        "log_odds": estimated(found.log_odds),
        "by_position": _by_position(up[used], percentiles(score[used]) > 0.5, position, rater),
        "reason": None,
    }


def _by_position(up: np.ndarray, more: np.ndarray, position: np.ndarray, rater: np.ndarray) -> list[dict[str, Any]]:
    """The plain share of thumbs up in each band of positions, for the answers with `more` of the style and the rest."""
    band, bounds = position_bands(position)
    rows = []
    for code, bound in enumerate(bounds):
        halves = {"share_more": (band == code) & more, "share_less": (band == code) & ~more}
        if all(len(np.unique(rater[half])) >= SMALLEST_GROUP for half in halves.values()):
            rows.append({**bound, "n": np.sum(band == code), **{key: up[half].mean() for key, half in halves.items()}})
    return rows
