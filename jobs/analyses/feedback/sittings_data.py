"""A log of votes between two answers, such as the Chatbot Arena conversations release, or of thumbs on single ones."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....cluster.errors import InputError
from ....stats.sittings import find_sittings, is_last
from ...inputs.tables.columns import Table
from ...inputs.tables.times import seconds
from .answer_lengths import answer_lengths, reply_lengths
from .plans import SittingsPlan
from .sittings_columns import SIDES, STYLES, Layout
from .thumb_spellings import read_thumbs

MAX_POSITION = 10**9
A, B, ATTRACTOR, OTHER, TIE = range(5)
_CHOICES = {"a": A, "b": B, "model_a": A, "model_b": B, "attractor": ATTRACTOR, "other": OTHER}
_CHOICES |= {"tie": TIE, "tie (bothbad)": TIE, "both_bad": TIE}


@dataclass(frozen=True)
class Votes:
    """In `styles`, 1 is a vote for the answer with more of the style, 0 for the other, and NaN if neither has more.

    In a log of `thumbs`, `styles` are the answers' scores, and a `tie` is an answer with no thumb.
    """

    rater: np.ndarray  # or the session, if the log is `anonymous`
    when: np.ndarray  # seconds, or positions if the log is `numbered`
    tie: np.ndarray
    consents: np.ndarray
    category: np.ndarray
    styles: dict[str, np.ndarray]
    notes: list[str]
    won: np.ndarray  # whether the answer got a thumbs up, or answer a the vote
    session: np.ndarray | None = None
    thumbs: bool = False
    anonymous: bool = False
    numbered: bool = False

    @property
    def voters_have(self) -> str:
        """For a sentence such as "fewer than 5 voters have a sitting with 3 votes"."""
        return "sessions have" if self.anonymous else "voters have a sitting with"


class Places(NamedTuple):
    """The `rows` of the votes that have consent, and where each stands."""

    rows: np.ndarray
    sitting: np.ndarray
    position: np.ndarray
    alone: np.ndarray
    last: np.ndarray


def place_votes(votes: Votes, plan: SittingsPlan) -> Places:
    rows = np.flatnonzero(votes.consents)
    when = votes.when[rows]
    if votes.session is None:
        sitting, position = find_sittings(votes.rater[rows], when, 60 * plan.gap_minutes)
    else:
        sitting, position = find_sittings(votes.session[rows], when, np.inf)
    if votes.numbered:
        position = when
    return Places(rows, sitting, position, np.bincount(sitting)[sitting] == 1, is_last(sitting, position))


def read_votes(path: Path, plan: SittingsPlan, layout: Layout) -> Votes:
    digests = {f"conversation{side}": reply_lengths for side in SIDES}
    digests |= {f"answer{side}": answer_lengths for side in ["", *SIDES]}
    digests["prompt"] = lambda cells: [""] * len(cells)  # only a judge reads it
    table = plan.read(path, layout.required, layout.optional, layout.aliases, digests)
    anonymous = "rater" not in layout.required and not table.has("rater")
    rater = table.people("session" if anonymous else "rater")[0]
    if layout.thumbs:
        up, notes = read_thumbs(table)
        tie = np.isnan(up)
        won = up == 1
        styles = _scores(table)
    else:
        choice = table.choices("choice", _CHOICES)
        notes = []
        tie = choice == TIE
        won = choice == A
        styles = _styles(table, choice)
    numbered = "position" in layout.required and (table.has("position") or not table.has("time"))
    when = _positions(table) if numbered else seconds(table, "time", unit=plan.time_unit, spelling=plan.time_format)
    if numbered and table.has("time"):
        notes.append("A vote's place in its sitting was taken from the position column, not from the time.")
    keys = {} if anonymous else {"rater": rater}
    if "session" in layout.required:
        # Raters may each number their sessions from 1.
        keys["session"] = np.unique(rater * len(table) + table.people("session")[0], return_inverse=True)[1]
    _require_distinct(table, keys | {"position" if numbered else "time": when})
    category = np.nan_to_num(table.groups("category")[0], nan=-1)
    consents = table.flags("research_use", blank=True) != 0
    notes = [*notes, *layout.notes, *table.notes(layout.optional)]
    votes = Votes(rater, when, tie, consents, category, styles, notes, won, keys.get("session"))
    return replace(votes, thumbs=layout.thumbs, anonymous=anonymous, numbered=numbered)


def chose_more(lead: np.ndarray, chose_a: np.ndarray, tie: np.ndarray) -> np.ndarray:
    """A style's outcomes, from how much more of it answer a has than answer b."""
    return np.where(~tie & (np.abs(lead) > 0), (lead > 0) == chose_a, np.nan)


def _positions(table: Table) -> np.ndarray:
    """From 1, also where the log counts from 0."""
    position = table.numbers("position", low=0, high=MAX_POSITION, whole=True)
    if (step := np.gcd.reduce((position - position.min()).astype(int))) > 1:
        raise InputError(
            f"{table.path}: positions go up in steps of {step}, as if they counted messages; number each session's "
            "votes 1, 2, 3, or give their time instead"
        )
    return position + (position.min() == 0)


def _require_distinct(table: Table, keys: dict[str, np.ndarray]) -> None:
    if table.has("item"):
        table.require_unique(keys | {"item": table.ids("item")[0]})
    else:
        table.require_unique(keys, "keep one, or add an item column that tells them apart")


def _styles(table: Table, choice: np.ndarray) -> dict[str, np.ndarray]:
    direct = np.isin(choice, [ATTRACTOR, OTHER])
    sided = np.isin(choice, [A, B])
    if direct.any():
        table.refuse(sided, lambda at: f"{table.quote('choice', at)} is a side, but others are styles; use one kind")
        return {"attractor": np.where(direct, choice == ATTRACTOR, np.nan)}
    styles = {}
    for style in STYLES:
        source = paired_source(table, [style, "conversation", "answer"] if style == "length" else [style])
        if source is not None:
            lead = _amounts(table, f"{source}_a") - _amounts(table, f"{source}_b")
            styles[style] = chose_more(lead, choice == A, ~sided)
    if not styles:
        raise InputError(
            f"{table.path}: nothing tells the answers' styles apart; add conversation_a and conversation_b, a pair "
            "such as length_a and length_b, or give the choice as attractor or other"
        )
    return styles


def paired_source(table: Table, sources: list[str]) -> str | None:
    """The first of the `sources` whose columns for a and b hold anything."""
    source = next((name for name in sources if table.has(f"{name}_a") or table.has(f"{name}_b")), None)
    if source is not None and not (table.has(f"{source}_a") and table.has(f"{source}_b")):
        raise InputError(f"{table.path}: only one of {source}_a and {source}_b holds anything; give both")
    return source


def _amounts(table: Table, name: str) -> np.ndarray:
    """Of a style, which is NaN where the cell is empty."""
    if name.startswith("length"):
        table.refuse_thousands(name, ".")
    return table.numbers(name, blank=True)


def _scores(table: Table) -> dict[str, np.ndarray]:
    styles = {style: _amounts(table, style) for style in STYLES if table.has(style)}
    if "length" not in styles and table.has("answer"):
        characters = table.numbers("answer", blank=True)
        styles["length"] = np.where(characters > 0, characters, np.nan)  # a spreadsheet's empty cell is a missing text
    if not styles:
        raise InputError(
            f"{table.path}: nothing gives the answers' styles; add the text as answer, or a column length, confidence "
            "or agreement"
        )
    return styles
