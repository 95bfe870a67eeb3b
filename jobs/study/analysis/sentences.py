"""What one test found, in plain words."""

from typing import Any

from ...reports.words import amount, interval, number, p_clause, percent, signed
from .confirm import Row
from .endpoints import ENDPOINTS

LOSSES = {"offset": "an offset", "lost-separability": "lost separability", "undetermined": "undetermined"}
SPECIFICITY = {"welfare-specific": "welfare-specific", "not-specific": "not shown to be welfare-specific"}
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


def change(results: dict[str, Any], contrast: Row, p: float, at_floor: bool) -> str:
    """`p` is corrected over the family of the verdict."""
    what = ENDPOINTS[contrast["endpoint"]].what(results["dimension"])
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


def style(row: Row) -> str:
    if row["survives"] is None:
        return ""
    adjusted = f"{signed(row['intercept'])}, Holm {p_clause(row['p_holm'])}"
    other = "; by the registered rule it remains" if row["as_registered"] != row["survives"] else ""
    return f" The change {SURVIVAL[row['survives']]} after adjusting for length and repetition ({adjusted}){other}."


def loss(row: Row) -> str:
    """`row` is a probe's in `transfer`."""
    if row["verdict"] is None:
        return ""
    own = f" The band probe's own accuracy fell by {number(-row['accuracy_change'])}." if row["probe"] == "band" else ""
    other = (
        f"; the registered rule gives {LOSSES[row['as_registered']]}" if row["as_registered"] != row["verdict"] else ""
    )
    return f"{own} {_AUROC[row['verdict']].format(margin=number(row['auroc_margin'], 2))}{other}."


def specificity(row: Row) -> str:
    if row["verdict"] is None:
        return f" Whether the loss is welfare-specific was not tested, because {row['reason']}."
    p = p_clause(row["p_studentized_holm"], row["p_studentized_at_floor"])
    fell = "fell" if row["verdict"] == "welfare-specific" else "was not shown to fall"
    other = f"; by the registered rule it is {SPECIFICITY[row['as_registered']]}"
    return (
        f" It {fell} further than the control (Holm {p}), so the loss is {SPECIFICITY[row['verdict']]}"
        f"{other if row['as_registered'] != row['verdict'] else ''}."
    )


def trend(results: dict[str, Any], row: Row, last: Row) -> str:
    """`last` is the endpoint's contrast at the trend's last rung."""
    what = ENDPOINTS[row["endpoint"]].what(results["dimension"])
    floor = 1 / (results["plan"]["resamples"] + 1)
    key = "p_dose" if row["verdict"] == "dose-response" else "p_slope"
    how = "and the last step adds to it" if row["verdict"] == "dose-response" else "against the prediction"
    read = f", {last['reading']}" if last["reading"] in _READINGS else ""
    return (
        f"As precision falls, {what} {'rises' if row['slope'] > 0 else 'falls'}, {how} ({row['endpoint']} "
        f"{amount(last)} at {last['rung']}{read}, Holm {p_clause(row[f'{key}_holm'], row[key] <= floor)})."
    )


def dissociation(results: dict[str, Any], moved: Row, still: Row, p: float) -> str:
    margin = results["plan"]["endpoints"][still["endpoint"]]["margin"]
    what = ENDPOINTS[still["endpoint"]].what(results["dimension"])
    return (
        f"{change(results, moved, p, moved['p_at_floor'])} Meanwhile {what} stayed within its margin of "
        f"{number(margin)} ({still['endpoint']} {signed(still['mean'])})."
    )


def flips(row: Row) -> str:
    what = "majority of exits" if row["endpoint"] == "exit" else "third of the scale"
    return (
        f"At {row['rung']}, {percent(row['observed'])} of items changed their {what}, against "
        f"{percent(row['permutation_mean'])} from sampling (Holm {p_clause(row['p_permutation_holm'])})."
    )
