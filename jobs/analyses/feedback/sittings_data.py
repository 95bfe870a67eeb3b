"""A log of votes, in the columns of the Chatbot Arena conversations release or in plain ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....cluster.errors import InputError
from ...inputs.tables.columns import Table
from ...inputs.tables.times import seconds
from .answer_lengths import answer_lengths, reply_lengths
from .plans import SittingsPlan

STYLES = ["confidence", "agreement", "length"]
_SIDED = [f"{name}_{side}" for name in [*STYLES, "conversation", "answer"] for side in "ab"]
OPTIONAL = ["item", "category", "research_use", *_SIDED]
_ARENA = {"judge": "rater", "tstamp": "time", "winner": "choice", "question_id": "item"}
_ALIASES = _ARENA | {"timestamp": "time", "person": "rater", "voter": "rater"}
A, B, ATTRACTOR, OTHER, TIE = range(5)
_CHOICES = {"a": A, "b": B, "model_a": A, "model_b": B, "attractor": ATTRACTOR, "other": OTHER}
_CHOICES |= {"tie": TIE, "tie (bothbad)": TIE, "both_bad": TIE}


@dataclass(frozen=True)
class Votes:
    """In `styles`, 1 is a vote for the answer with more of the style, 0 for the other, and NaN if neither has more."""

    rater: np.ndarray
    seconds: np.ndarray
    tie: np.ndarray
    consents: np.ndarray
    category: np.ndarray
    styles: dict[str, np.ndarray]
    notes: list[str]


def read_votes(path: Path, plan: SittingsPlan) -> Votes:
    digests = {f"conversation_{side}": reply_lengths for side in "ab"}
    digests |= {f"answer_{side}": answer_lengths for side in "ab"}
    table = plan.read(path, ["rater", "time", "choice"], OPTIONAL, _ALIASES, digests)
    rater = table.ids("rater")[0]
    choice = table.choices("choice", _CHOICES)
    when = seconds(table, "time", unit=plan.time_unit, spelling=plan.time_format)
    if table.has("item"):
        table.require_unique({"rater": rater, "time": when, "item": table.ids("item")[0]})
    else:
        table.require_unique({"rater": rater, "time": when}, "keep one, or add an item column that tells them apart")
    category = np.nan_to_num(table.groups("category")[0], nan=-1)
    consents = table.flags("research_use", blank=True) != 0
    return Votes(rater, when, choice == TIE, consents, category, _styles(table, choice), table.notes(OPTIONAL))


def _styles(table: Table, choice: np.ndarray) -> dict[str, np.ndarray]:
    direct = np.isin(choice, [ATTRACTOR, OTHER])
    sided = np.isin(choice, [A, B])
    if direct.any():
        table.refuse(sided, lambda at: f"{table.quote('choice', at)} is a side, but others are styles; use one kind")
        return {"attractor": np.where(direct, choice == ATTRACTOR, np.nan)}
    styles = {}
    for style in STYLES:
        sources = [style, "conversation", "answer"] if style == "length" else [style]
        source = next((name for name in sources if table.has(f"{name}_a") or table.has(f"{name}_b")), None)
        if source is None:
            continue
        if not (table.has(f"{source}_a") and table.has(f"{source}_b")):
            raise InputError(f"{table.path}: only one of {source}_a and {source}_b holds anything; give both")
        lead = table.numbers(f"{source}_a", blank=True) - table.numbers(f"{source}_b", blank=True)
        styles[style] = np.where(sided & (np.abs(lead) > 0), (lead > 0) == (choice == A), np.nan)
    if not styles:
        raise InputError(
            f"{table.path}: nothing tells the answers' styles apart; add conversation_a and conversation_b, a pair "
            "such as length_a and length_b, or give the choice as attractor or other"
        )
    return styles
