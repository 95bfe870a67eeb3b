"""What one test found, in plain words."""

from typing import Any

from ...reports.words import amount, interval, number, p_clause, percent, signed
from ..design import StudyDesign
from .confirm import Row
from .transfer import NOT_SPECIFIC

LOSSES = {"offset": "an offset", "lost-separability": "lost separability", "undetermined": "undetermined"}
SURVIVAL = {True: "remains", False: "was not shown to remain"}
_AUROC = {
    "offset": "Its AUROC fell by less than {margin}, if at all, so the loss is an offset",
    "lost-separability": "Its AUROC fell too, so separability was lost",
    "undetermined": "Its AUROC was shown neither to hold nor to fall",
}
_READINGS = {
    "specific": "That is specific to the direction: it exceeds the change along random ones ({p})",
    "generic": "That is generic: it was not shown to exceed the change along random directions ({p})",
}


def specificity_words(design: StudyDesign) -> dict[str, str]:
    specific = f"{design.report.concept}-specific"
    return {specific: specific, NOT_SPECIFIC: f"not shown to be {specific}"}


def change(design: StudyDesign, contrast: Row, p: float, at_floor: bool) -> str:
    """`p` is corrected over the family of the verdict."""
    what = design.what(contrast["endpoint"])
    size = "" if contrast["size"] is None else f" by {number(abs(contrast['size']), 2)} SD"
    return (
        f"At {contrast['rung']}, {what} {'rose' if contrast['mean'] > 0 else 'fell'}{size} "
        f"({contrast['endpoint']} {signed(contrast['mean'])}, 95% interval "
        f"{interval(contrast['ci_low'], contrast['ci_high'])}, Holm {p_clause(p, at_floor)}).{reading(contrast)}"
    )


def reading(contrast: Row) -> str:
    if contrast["reading"] not in _READINGS or contrast["p_random_holm"] is None:
        return ""
    text = _READINGS[contrast["reading"]].format(p=f"Holm {p_clause(contrast['p_random_holm'])}")
    if contrast["p_placebo"] is not None:
        text += f"; against {contrast['placebos']} placebo rungs, {p_clause(contrast['p_placebo'])}"
    return f" {text}."


def style(design: StudyDesign, row: Row) -> str:
    if row["survives"] is None:
        return ""
    adjusted = f"{signed(row['intercept'])}, Holm {p_clause(row['p_holm'])}"
    other = "; by the registered rule it remains" if _differs(design, row, "survives") else ""
    return f" The change {SURVIVAL[row['survives']]} after adjusting for length and repetition ({adjusted}){other}."


def loss(design: StudyDesign, row: Row) -> str:
    """`row` is a probe's in `transfer`."""
    if row["verdict"] is None:
        return ""
    own = ""
    if design.measure_of(design.probe_endpoints[row["probe"]]).minus_control:
        own = f" The {row['probe']} probe's own accuracy fell by {number(-row['accuracy_change'])}."
    other = f"; the registered rule gives {LOSSES[row['as_registered']]}" if _differs(design, row, "verdict") else ""
    return f"{own} {_AUROC[row['verdict']].format(margin=number(row['auroc_margin'], 2))}{other}."


def specificity(design: StudyDesign, row: Row) -> str:
    words = specificity_words(design)
    if row["verdict"] is None:
        return f" Whether the loss is {design.report.concept}-specific was not tested, because {row['reason']}."
    p = p_clause(row["p_studentized_holm"], row["p_studentized_at_floor"])
    fell = "was not shown to fall" if row["verdict"] == NOT_SPECIFIC else "fell"
    other = f"; by the registered rule it is {words[row['as_registered']]}" if _differs(design, row, "verdict") else ""
    return f" It {fell} further than the control (Holm {p}), so the loss is {words[row['verdict']]}{other}."


def trend(design: StudyDesign, results: dict[str, Any], row: Row, last: Row) -> str:
    """`last` is the endpoint's change from the trend's first rung to its last."""
    what = design.what(row["endpoint"])
    floor = 1 / (results["plan"]["resamples"] + 1)
    key = "p_dose" if row["verdict"] == "dose-response" else "p_slope"
    how = "and the last step adds to it" if row["verdict"] == "dose-response" else "against the prediction"
    read = f", {last['reading']}" if last["reading"] in _READINGS else ""
    over = f"From {row['rungs'][0]} to {row['rungs'][-1]}" if results["plan"]["trend_rungs"] else "As precision falls"
    return (
        f"{over}, {what} {'rises' if row['slope'] > 0 else 'falls'}, {how} ({row['endpoint']} "
        f"{amount(last)} at {row['rungs'][-1]}{read}, Holm {p_clause(row[f'{key}_holm'], row[key] <= floor)})."
    )


def dissociation(design: StudyDesign, results: dict[str, Any], moved: Row, still: Row, p: float) -> str:
    margin = results["plan"]["endpoints"][still["endpoint"]]["margin"]
    what = design.what(still["endpoint"])
    return (
        f"{change(design, moved, p, moved['p_at_floor'])} Meanwhile {what} stayed within its margin of "
        f"{number(margin)} ({still['endpoint']} {signed(still['mean'])})."
    )


def flips(row: Row) -> str:
    return (
        f"At {row['rung']}, {percent(row['observed'])} of items changed their {row['outcome']}, against "
        f"{percent(row['permutation_mean'])} from sampling (Holm {p_clause(row['p_permutation_holm'])})."
    )


def _differs(design: StudyDesign, row: Row, key: str) -> bool:
    """Whether a report is to say that the registered rule gives another answer."""
    return design.report.as_registered and row["as_registered"] not in (None, row[key])
