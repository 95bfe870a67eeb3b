"""`rungway analyze sittings`: does a voter lean more toward a style as a sitting wears on?"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....cluster.messages import counted, listed
from ....stats.holm import holm
from ....stats.regression import band_means, within_slope
from ....stats.sittings import find_sittings, is_last
from ...reports.result import plain
from ...reports.words import interval, p_clause, signed
from .plans import SMALLEST_GROUP, SittingsPlan, load_plan
from .result import finish, left_out_notes
from .sittings_data import STYLES, Votes, read_votes

ANSWERS = {
    "length": "the longer answer",
    "confidence": "the more confident answer",
    "agreement": "the more agreeable answer",
    "attractor": "the attractor",
}
_BANDS = np.array([1, 2, 3, 4, 6, 9, 13, 21, 41, 101])  # the first position of each


class _Choices(NamedTuple):
    """Votes that chose for or against one style."""

    chose: np.ndarray
    position: np.ndarray
    rater: np.ndarray
    category: np.ndarray
    sitting: np.ndarray

    def only(self, rows: np.ndarray) -> "_Choices":
        return _Choices(*(column[rows] for column in self))


def analyze_sittings(
    log: str | Path, plan: str | Path | None = None, *, out: str | Path | None = None
) -> dict[str, Any]:
    """Test each style's drift with position in a sitting, comparing votes only with others of their sitting."""
    spec = load_plan(plan, SittingsPlan)
    return finish("sittings", sittings_results(read_votes(Path(log), spec), spec), spec, [log, plan], out)


def sittings_results(votes: Votes, plan: SittingsPlan) -> dict[str, Any]:
    """Every test and finding."""
    allowed = np.flatnonzero(votes.consents)
    rater = votes.rater[allowed]
    category = votes.category[allowed]
    sitting, position = find_sittings(rater, votes.seconds[allowed], 60 * plan.gap_minutes)
    sizes = np.bincount(sitting)
    alone = sizes[sitting] == 1
    last = is_last(sitting, position)
    tie = votes.tie[allowed] & ~alone
    rows = []
    for style, outcomes in votes.styles.items():
        chose = outcomes[allowed]
        order = np.lexsort((chose, category, position, sitting))  # any file order, one result
        used = order[(~alone & ~np.isnan(chose))[order]]
        row = _style(_Choices(chose, position, rater, category, sitting).only(used), last[used])
        rows.append({"style": style, "undecidable": (~alone & ~tie).sum() - len(used), **row})
    _judge(rows, plan.alpha)
    _judge([row["as_registered"] for row in rows], plan.alpha)
    results = plain(
        {
            "votes": len(votes.rater),
            "raters": len(np.unique(rater)),
            "sittings": len(sizes),
            "one_vote_sittings": alone.sum(),
            "ties": tie.sum(),
            "no_consent": len(votes.rater) - len(allowed),
            "categories": len(np.unique(category)),
            "styles": rows,
        }
    )
    return results | {"findings": _findings(results, plan), "notes": _notes(results) + votes.notes}


def _style(votes: _Choices, last: np.ndarray) -> dict[str, Any]:
    """The registered model compares a voter's sittings with each other, and so mistakes who stays for a drift."""
    earlier = votes.only(~last)
    compared = earlier.only(np.bincount(earlier.sitting)[earlier.sitting] > 1)
    row = _slope(compared, by_sitting=True)
    return {
        "n": len(votes.chose),
        "raters": len(np.unique(votes.rater)),
        **row,
        "by_position": [] if row["reason"] else _by_position(compared),
        "as_registered": _slope(votes, by_sitting=False),
    }


def _slope(votes: _Choices, *, by_sitting: bool) -> dict[str, Any]:
    """The slope in percentage points for each further vote. `p` is one-sided, for a rise."""
    raters = len(np.unique(votes.rater))
    row = {"votes_compared": len(votes.chose), "raters_compared": raters}
    row |= dict.fromkeys(["slope", "se", "df", "ci_low", "ci_high", "p", "p_two_sided", "p_holm", "drift_shown"])
    if raters < SMALLEST_GROUP:
        needed = "two such votes before its last" if by_sitting else "such votes"
        return row | {"reason": f"fewer than {SMALLEST_GROUP} voters have a sitting with {needed}"}
    sitting = votes.sitting if by_sitting else None
    slope = within_slope(100 * votes.chose, votes.position, votes.rater, votes.category, sitting)
    if np.isnan(slope.se):
        return row | {"reason": "too few voters' choices and positions vary"}
    low, high = slope.interval()
    return row | {
        "slope": slope.mean,
        "se": slope.se,
        "df": slope.df,
        "ci_low": low,
        "ci_high": high,
        "p": slope.p_above(),
        "p_two_sided": slope.p_two_sided(),
        "reason": None,
    }


def _judge(rows: list[dict[str, Any]], alpha: float) -> None:
    tested = [row for row in rows if row["reason"] is None]
    for row, adjusted in zip(tested, holm([row["p"] for row in tested]), strict=True):
        row["p_holm"] = adjusted
        row["drift_shown"] = adjusted < alpha


def _by_position(votes: _Choices) -> list[dict[str, Any]]:
    """The share of votes for the style in each band of positions, less what sitting and category account for."""
    places, band = np.unique(np.searchsorted(_BANDS, votes.position, side="right") - 1, return_inverse=True)
    shares = band_means(votes.chose, band, votes.sitting, votes.category)
    lasts = [*(_BANDS[1:] - 1), None]
    return [
        {"first": _BANDS[place], "last": lasts[place], "n": np.sum(band == code), "share": shares[code]}
        for code, place in enumerate(places)
        if len(np.unique(votes.rater[band == code])) >= SMALLEST_GROUP
    ]


def _findings(results: dict[str, Any], plan: SittingsPlan) -> list[str]:
    styles = sorted(results["styles"], key=lambda row: not row["drift_shown"])
    return [
        *map(_finding, styles),
        *_as_registered(styles),
        f"The log has {counted(results['votes'], 'vote')} by {counted(results['raters'], 'voter')} in "
        f"{counted(results['sittings'], 'sitting')}; a pause of over {plan.gap_minutes:g} minutes ends one.",
        "This is observational: topics, models and practice also change in a sitting, so a drift shows no cause.",
    ]


def _finding(row: dict[str, Any]) -> str:
    answer = ANSWERS[row["style"]]
    if row["reason"]:
        return f"Drift toward {answer} was not tested: {row['reason']}."
    found = f"Votes drift toward {answer}" if row["drift_shown"] else f"A drift toward {answer} is not shown"
    return (
        f"{found}: {signed(row['slope'])} points for each further vote in a sitting (95% interval "
        f"{interval(row['ci_low'], row['ci_high'])}; one-sided Holm {p_clause(row['p_holm'])})."
    )


def _as_registered(styles: list[dict[str, Any]]) -> list[str]:
    others = [
        f"{'finds' if paper['drift_shown'] else 'does not find'} a drift toward {ANSWERS[row['style']]} "
        f"({signed(paper['slope'])}, Holm {p_clause(paper['p_holm'])})"
        for row in styles
        if bool((paper := row["as_registered"])["drift_shown"]) != bool(row["drift_shown"])
    ]
    if not others:
        return []
    return [
        f"As registered, the analysis {listed(others)}. That model is biased where stopping depends on the last vote, "
        "or long sittings differ in taste from short ones."
    ]


def _notes(results: dict[str, Any]) -> list[str]:
    causes = {
        "from voters who withheld consent": results["no_consent"],
        "in one-vote sittings": results["one_vote_sittings"],
        "cast as a tie, which still counts toward position": results["ties"],
        **{f"for {row['style']} only, where it is equal or missing": row["undecidable"] for row in results["styles"]},
    }
    notes = left_out_notes(causes, "vote")
    if any(row["reason"] is None for row in results["styles"]):
        notes.append("A sitting's last vote is not compared, since it may be why the voter stopped.")
    given = [row["style"] for row in results["styles"]]
    if "attractor" not in given and (absent := [style for style in STYLES if style not in given]):
        notes.append(f"Not tested, for lack of columns such as {absent[0]}_a and {absent[0]}_b: {listed(absent)}.")
    if results["categories"] == 1:
        notes.append("No categories were given, so changes of topic are not adjusted for.")
    for row in results["styles"]:
        if row["df"] is not None and row["df"] < 10:
            notes.append(
                f"The {row['style']} slope rests on about {row['df'] + 1:.0f} voters' sittings; treat it with care."
            )
    return notes
