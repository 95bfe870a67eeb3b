"""The tests of `rungway analyze sittings`: does a voter lean more toward a style as a sitting wears on?"""

from typing import Any, NamedTuple

import numpy as np

from ....stats.holm import holm
from ....stats.regression import band_means, within_slope
from ...reports.result import plain
from .plans import SMALLEST_GROUP, SittingsPlan
from .sittings_data import Places, Votes, place_votes
from .sittings_findings import findings, notes
from .sittings_scores import Judged
from .sittings_slopes import estimated, position_bands, untested_row
from .sittings_thumbs import comparable_thumbs, thumbs_style


class _Choices(NamedTuple):
    """Votes that chose for or against one style."""

    chose: np.ndarray
    position: np.ndarray
    rater: np.ndarray
    category: np.ndarray
    sitting: np.ndarray

    def only(self, rows: np.ndarray) -> "_Choices":
        return _Choices(*(column[rows] for column in self))


def sittings_results(votes: Votes, plan: SittingsPlan, judged: Judged | None = None) -> dict[str, Any]:
    """Every test and finding."""
    places = place_votes(votes, plan)
    tie = votes.tie[places.rows] & ~places.alone
    cast = ~places.alone & ~tie
    eligible = comparable_thumbs(votes, places, cast) if votes.thumbs else cast
    test = thumbs_style if votes.thumbs else _paired_style
    rows = []
    for style, values in votes.styles.items():
        row = test(votes, places, values)
        unscored = judged.unscored.sum() if judged and style in judged.summary["styles"] else 0
        rows.append({"style": style, "undecidable": eligible.sum() - row["n"] - unscored, "unscored": unscored, **row})
    _decide(rows, plan.alpha)
    _decide([row["as_registered"] for row in rows if row["as_registered"]], plan.alpha)
    results = plain(
        {
            "log": "thumbs" if votes.thumbs else "pairs",
            "sittings_from": "pauses" if votes.session is None else "sessions",
            "votes": len(votes.rater),
            "raters": None if votes.anonymous else len(np.unique(votes.rater[places.rows])),
            "sittings": len(np.unique(places.sitting)),
            "one_vote_sittings": places.alone.sum(),
            "ties": tie.sum(),
            "not_comparable": cast.sum() - eligible.sum(),
            "no_consent": len(votes.rater) - len(places.rows),
            "categories": len(np.unique(votes.category[places.rows])),
            "judge": judged and judged.summary,
            "styles": rows,
        }
    )
    return results | {"findings": findings(results, plan), "notes": notes(results) + votes.notes}


def _paired_style(votes: Votes, places: Places, outcomes: np.ndarray) -> dict[str, Any]:
    """The registered model compares a voter's sittings with each other, and so mistakes who stays for a drift."""
    chose = outcomes[places.rows]
    category = votes.category[places.rows]
    order = np.lexsort((chose, category, places.position, places.sitting))  # any file order, one result
    used = order[(~places.alone & ~np.isnan(chose))[order]]
    choices = _Choices(chose, places.position, votes.rater[places.rows], category, places.sitting).only(used)
    earlier = choices.only(~places.last[used])
    compared = earlier.only(np.bincount(earlier.sitting)[earlier.sitting] > 1)
    row = _slope(compared, votes.voters_have, by_sitting=True)
    return {
        "n": len(used),
        "raters": len(np.unique(choices.rater)),
        **row,
        "by_position": [] if row["reason"] else _by_position(compared),
        "as_registered": _slope(choices, votes.voters_have, by_sitting=False),
    }


def _slope(votes: _Choices, who: str, *, by_sitting: bool) -> dict[str, Any]:
    """The slope in percentage points for each further vote."""
    row = untested_row(votes.rater)
    if row["raters_compared"] < SMALLEST_GROUP:
        needed = "two such votes before its last" if by_sitting else "such votes"
        return row | {"reason": f"fewer than {SMALLEST_GROUP} {who} {needed}"}
    sitting = votes.sitting if by_sitting else None
    slope = within_slope(100 * votes.chose, votes.position, votes.rater, votes.category, sitting)
    if np.isnan(slope.se):
        return row | {"reason": "too few voters' choices and positions vary"}
    return row | estimated(slope) | {"reason": None}


def _decide(rows: list[dict[str, Any]], alpha: float) -> None:
    tested = [row for row in rows if row["reason"] is None]
    for row, adjusted in zip(tested, holm([row["p"] for row in tested]), strict=True):
        row["p_holm"] = adjusted
        row["drift_shown"] = adjusted < alpha


def _by_position(votes: _Choices) -> list[dict[str, Any]]:
    """The share of votes for the style in each band of positions, less what sitting and category account for."""
    band, bounds = position_bands(votes.position)
    shares = band_means(votes.chose, band, votes.sitting, votes.category)
    return [
        {**bound, "n": np.sum(band == code), "share": shares[code]}
        for code, bound in enumerate(bounds)
        if len(np.unique(votes.rater[band == code])) >= SMALLEST_GROUP
    ]
