"""Whether the probes work at the reference, and whether they lose accuracy on the other rungs, in two lines."""

from collections.abc import Iterator
from typing import Any

from ...cluster.messages import counted, listed
from ..reports.words import interval, number, p_clause, percent

MOST_NAMES = 3

Row = dict[str, Any]

_KINDS = {
    "offset": "Its AUROC held, so the classes are still apart and the boundary is offset.",
    "lost-separability": "Its AUROC fell too, so it separates the classes less well.",
    "undetermined": "Whether it separates the classes less well, or only its boundary is offset, is undetermined.",
}


def probe_findings(results: dict[str, Any]) -> Iterator[str]:
    probes = results.get("probes")
    if not probes:
        return
    reference = results["rungs"][0]["name"]
    working = [row for row in probes if row["works"]]
    best = max(working or probes, key=lambda row: row["auroc"] or 0)
    if not working:
        found = f" (held-out AUROC {number(best['auroc'], 2)})" if best["auroc"] is not None else ""
        others = " No other probe works either." if len(probes) > 1 else ""
        yield f"The probe {_name(best)} has no test of transfer: {best['reason']}{found}.{others}"
        return
    count = f" Of {counted(len(probes), 'probe')}, {len(working)} beat chance." if len(probes) > 1 else ""
    ends = "" if best["auroc_low"] is None else f", 95% interval {interval(best['auroc_low'], best['auroc_high'], 2)}"
    yield (
        f"On {reference}, the probe {_name(best)} is right for {percent(best['accuracy'], 0)} of held-out items, where "
        f"guessing gives {percent(best['baseline'], 0)} (AUROC {number(best['auroc'], 2)}{ends}, "
        f"over {counted(best['items'], 'item')}).{count}"
    )
    if tested := [row for row in results["probe_transfer"] if row["verdict"]]:
        yield _transfer(tested, results["plan"]["alpha"])


def _transfer(tested: list[Row], alpha: float) -> str:
    losses = [row for row in tested if row["verdict"] in _KINDS]
    worst = min(losses or tested, key=lambda row: row["accuracy_change"])
    before = percent(worst["accuracy"] - worst["accuracy_change"], 0)
    change = f"from {before} to {percent(worst['accuracy'], 0)} at {worst['rung']}"
    change += f" (Holm {p_clause(worst['p_holm'], worst['p_at_floor'])})"
    if not losses:
        rungs = listed(dict.fromkeys(row["rung"] for row in tested), MOST_NAMES)
        lowest = f" The largest fall, of {_name(worst)}, is {change}." if worst["accuracy_change"] < 0 else ""
        return f"No probe was shown to lose accuracy or AUROC at {rungs}.{lowest}"
    fall = f"The accuracy of the probe {_name(worst)} fell {change}. {_KINDS[worst['verdict']]}"
    if worst["p_holm"] >= alpha or worst["accuracy_change"] >= 0:
        aurocs = f"from {number(worst['auroc'] - worst['auroc_change'], 2)} to {number(worst['auroc'], 2)}"
        fall = f"The AUROC of the probe {_name(worst)} fell {aurocs} at {worst['rung']}."
    others = [f"{_name(row)} at {row['rung']}" for row in losses if row is not worst]
    also = f" There was also a loss for {listed(others, MOST_NAMES)}." if others else ""
    return fall + also


def _name(row: Row) -> str:
    return f"{row['probe']} (layer {row['layer']})"
