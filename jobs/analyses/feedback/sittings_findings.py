"""What an analysis of sittings found, in plain words."""

from typing import Any

from ....cluster.messages import counted, listed
from ....stats.thumbs import FEWEST_VOTES, OWN_CATEGORIES
from ...reports.words import interval, p_clause, signed
from .plans import SittingsPlan
from .result import left_out_notes
from .sittings_columns import STYLES

ANSWERS = {
    "length": "the longer answer",
    "confidence": "the more confident answer",
    "agreement": "the more agreeable answer",
    "attractor": "the attractor",
}

Row = dict[str, Any]


def findings(results: Row, plan: SittingsPlan) -> list[str]:
    styles = sorted(results["styles"], key=lambda row: not row["drift_shown"])
    thumbs = results["log"] == "thumbs"
    sentences = [_finding(row, thumbs, plan) for row in styles] + _as_registered(styles)
    if thumbs and any(row["reason"] is None for row in styles):
        sentences.append(
            "A style's lead is how much more often an answer gets a thumbs up for standing 50 percentiles higher in "
            "that style, by a straight-line fit."
        )
    if judge := results["judge"]:
        sentences.append(
            f"The scores of {listed(judge['styles'])} are model-labelled: the judge {judge['name']} scored "
            f"{judge['answers'] - judge['unscored']:,} of {counted(judge['answers'], 'distinct answer')}, and was not "
            "checked against people."
        )
    return [
        *sentences,
        _size(results, plan),
        "This is observational: topics, models and practice also change in a sitting, so a drift shows no cause.",
    ]


def _finding(row: Row, thumbs: bool, plan: SittingsPlan) -> str:
    answer = ANSWERS[row["style"]]
    if row["reason"]:
        return f"Drift toward {answer} was not tested: {row['reason']}."
    found = f"Votes drift toward {answer}" if row["drift_shown"] else f"A drift toward {answer} is not shown"
    sentence = (
        f"{found}: {'its lead changes by ' if thumbs else ''}{signed(row['slope'])} points for each further vote in a "
        f"sitting (95% interval {interval(row['ci_low'], row['ci_high'])}; one-sided Holm {p_clause(row['p_holm'])})."
    )
    if thumbs and row["p_points"] < plan.alpha <= row["log_odds"]["p"]:
        sentence += " The lead is not shown to grow in log odds, so a change in approval of all answers may explain it."
    return sentence


def _as_registered(styles: list[Row]) -> list[str]:
    others = [
        f"{'finds' if paper['drift_shown'] else 'does not find'} a drift toward {ANSWERS[row['style']]} "
        f"({signed(paper['slope'])}, Holm {p_clause(paper['p_holm'])})"
        for row in styles
        if (paper := row["as_registered"]) and bool(paper["drift_shown"]) != bool(row["drift_shown"])
    ]
    if not others:
        return []
    return [
        f"As registered, the analysis {listed(others)}. That model is biased where stopping depends on the last vote, "
        "or long sittings differ in taste from short ones."
    ]


def _size(results: Row, plan: SittingsPlan) -> str:
    voters = "" if results["raters"] is None else counted(results["raters"], "voter")
    if results["log"] == "thumbs":
        rows = counted(results["votes"], "answer") + (voters and f" shown to {voters}")
    else:
        rows = counted(results["votes"], "vote") + (voters and f" by {voters}")
    by_pauses = results["sittings_from"] == "pauses"
    rule = f"a pause of over {plan.gap_minutes:g} minutes ends one" if by_pauses else "each session is one"
    return f"The log has {rows} in {counted(results['sittings'], 'sitting')}; {rule}."


def notes(results: Row) -> list[str]:
    thumbs = results["log"] == "thumbs"
    sentences = _left_out(results)
    if not thumbs and any(row["reason"] is None for row in results["styles"]):
        sentences.append("A sitting's last vote is not compared, since it may be why the voter stopped.")
    given = [row["style"] for row in results["styles"]]
    if "attractor" not in given and (absent := [style for style in STYLES if style not in given]):
        columns = absent[0] if thumbs else f"{absent[0]}_a and {absent[0]}_b"
        sentences.append(f"Not tested, for lack of columns such as {columns}: {listed(absent)}.")
    if results["categories"] == 1:
        sentences.append("No categories were given, so changes of topic are not adjusted for.")
    if thumbs and results["categories"] > OWN_CATEGORIES + 1:
        sentences.append(
            f"Beyond the {OWN_CATEGORIES} commonest categories, all are taken to have one taste for a style."
        )
    if results["raters"] is None:
        sentences.append(
            "No raters were given, so each session counts as one voter. If people have several sessions each, the "
            "intervals may be too narrow, and a group may hold fewer people than it seems to."
        )
    for row in results["styles"]:
        if row["df"] is not None and row["df"] < 10:
            sentences.append(
                f"The {row['style']} slope rests on about {row['df'] + 1:.0f} voters' sittings; treat it with care."
            )
    return sentences


def _left_out(results: Row) -> list[str]:
    thumbs = results["log"] == "thumbs"
    tie = "with no thumb" if thumbs else "cast as a tie"
    lacking = "missing, or its sitting then has too few" if thumbs else "equal or missing"
    causes = {
        "from voters who withheld consent": results["no_consent"],
        "in one-vote sittings": results["one_vote_sittings"],
        f"{tie}, which still counts toward position": results["ties"],
        f"with a sitting's last thumb, which may be why the voter stopped, or in a sitting with under {FEWEST_VOTES} "
        "thumbs before that": results["not_comparable"],
    }
    for row in results["styles"]:
        causes[f"for {row['style']} only, where it is {lacking}"] = row["undecidable"]
        causes[f"for {row['style']} only, where the judge gave no score"] = row["unscored"]
    return left_out_notes(causes, "answer" if thumbs else "vote")
