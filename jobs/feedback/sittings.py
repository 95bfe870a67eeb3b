"""`rungway analyze sittings`: does a voter lean more toward a style as a sitting wears on?"""

from pathlib import Path
from typing import Any

import numpy as np

from ...stats.holm import holm
from ...stats.regression import absorb, within_slope
from ...stats.sittings import find_sittings
from ..reports.words import counted, interval, listed, p_clause, signed
from ..results import plain
from .output import finish, left_out_notes
from .plans import SMALLEST_GROUP, SittingsPlan, load_plan
from .sittings_data import OPTIONAL, STYLES, read_votes

ANSWERS = {
    "length": "the longer answer",
    "confidence": "the more confident answer",
    "agreement": "the more agreeable answer",
    "attractor": "the attractor",
}
_BANDS = np.array([1, 2, 3, 4, 6, 9, 13, 21, 41, 101])  # the first position of each


def analyze_sittings(
    log: str | Path, plan: str | Path | None = None, *, out: str | Path | None = None
) -> dict[str, Any]:
    """Test each style's drift with position in a sitting, comparing voters only with themselves."""
    spec = load_plan(plan, SittingsPlan)
    votes = read_votes(Path(log), spec)
    allowed = np.flatnonzero(votes.consents)
    rater, category = votes.rater[allowed], votes.category[allowed]
    sitting, position = find_sittings(rater, votes.seconds[allowed], 60 * spec.gap_minutes)
    sizes = np.bincount(sitting)
    alone = sizes[sitting] == 1
    tie = votes.tie[allowed] & ~alone
    rows = []
    for style, outcomes in votes.styles.items():
        chose = outcomes[allowed]
        used = np.flatnonzero(~alone & ~np.isnan(chose))
        used = used[
            np.lexsort((chose[used], category[used], position[used], sitting[used]))
        ]  # any file order, one result
        row = _style(chose[used], position[used], rater[used], category[used])
        rows.append({"style": style, "undecidable": (~alone & ~tie).sum() - len(used), **row})
    tested = [row for row in rows if row["reason"] is None]
    for row, adjusted in zip(tested, holm([row["p"] for row in tested]), strict=True):
        row["p_holm"] = adjusted
    results = plain(
        {
            "votes": len(votes.table),
            "raters": len(np.unique(rater)),
            "sittings": len(sizes),
            "one_vote_sittings": alone.sum(),
            "ties": tie.sum(),
            "no_consent": len(votes.table) - len(allowed),
            "categories": len(np.unique(category)),
            "styles": rows,
        }
    )
    words = {"findings": _findings(results, spec), "notes": _notes(results) + votes.table.notes(OPTIONAL)}
    return finish("sittings", results | words, spec, [log, plan], out)


def _style(chose: np.ndarray, position: np.ndarray, rater: np.ndarray, category: np.ndarray) -> dict[str, Any]:
    """The slope in percentage points for each further vote. `p` is one-sided, for a rise."""
    blank = dict.fromkeys(["slope", "se", "df", "ci_low", "ci_high", "p", "p_two_sided", "p_holm"])
    row = {"n": len(chose), "raters": len(np.unique(rater)), **blank, "by_position": []}
    if row["raters"] < SMALLEST_GROUP:
        return row | {"reason": f"fewer than {SMALLEST_GROUP} voters have a sitting with such votes"}
    slope = within_slope(100 * chose, position, rater, category)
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
        "by_position": _by_position(chose, position, rater, category),
    }


def _by_position(
    chose: np.ndarray, position: np.ndarray, rater: np.ndarray, category: np.ndarray
) -> list[dict[str, Any]]:
    """The share of votes for the style in each band of positions, less what voter and category account for."""
    adjusted = chose.mean() + absorb(chose[:, None], rater, np.unique(category, return_inverse=True)[1])[0][:, 0]
    band = np.searchsorted(_BANDS, position, side="right") - 1
    members = [band == place for place in range(len(_BANDS))]
    return [
        {"first": first, "last": None if end is None else end - 1, "n": votes.sum(), "share": adjusted[votes].mean()}
        for first, end, votes in zip(_BANDS, [*_BANDS[1:], None], members, strict=True)
        if len(np.unique(rater[votes])) >= SMALLEST_GROUP
    ]


def _findings(results: dict[str, Any], plan: SittingsPlan) -> list[str]:
    sentences = []
    for row in results["styles"]:
        answer = ANSWERS[row["style"]]
        if row["reason"]:
            sentences.append(f"Drift toward {answer} was not tested: {row['reason']}.")
            continue
        found = f"Votes drift toward {answer}" if row["p_holm"] < plan.alpha else f"No drift toward {answer} was shown"
        sentences.append(
            f"{found} within a sitting: {signed(row['slope'])} points for each further vote (95% interval "
            f"{interval(row['ci_low'], row['ci_high'])}, one-sided Holm {p_clause(row['p_holm'])})."
        )
    return [
        *sentences,
        f"The log has {counted(results['votes'], 'vote')} by {counted(results['raters'], 'voter')} in "
        f"{counted(results['sittings'], 'sitting')}; a pause of over {plan.gap_minutes:g} minutes ends one.",
        "This is observational: topics, models and practice also change in a sitting, so a drift shows no cause.",
    ]


def _notes(results: dict[str, Any]) -> list[str]:
    causes = {
        "from voters who withheld consent": results["no_consent"],
        "in one-vote sittings": results["one_vote_sittings"],
        "cast as a tie, which still counts toward position": results["ties"],
        **{f"for {row['style']} only, where it is equal or missing": row["undecidable"] for row in results["styles"]},
    }
    notes = left_out_notes(causes, "vote")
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
