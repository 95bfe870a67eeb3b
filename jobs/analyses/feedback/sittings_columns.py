"""Which kind of log a file is, by its headings, and so which columns are read from it."""

from dataclasses import dataclass
from pathlib import Path

from ....cluster.errors import InputError
from ....cluster.messages import listed
from ...inputs.tables.columns import fold
from ...inputs.tables.reader import read_headings
from .plans import SittingsPlan

STYLES = ["confidence", "agreement", "length"]
SIDES = ["_a", "_b"]

_TIMED = ["rater", "time", "choice"]
_SIDED = [name + side for name in [*STYLES, "conversation", "answer"] for side in SIDES]
_SINGLE = [*STYLES, "answer"]
_SHARED = ["item", "category", "research_use"]
_PLACING = ["rater", "time", "session", "position"]
_ARENA = {"judge": "rater", "tstamp": "time", "winner": "choice", "question_id": "item"}
_TIMED_ALIASES = _ARENA | {"timestamp": "time", "person": "rater", "voter": "rater"}
_ALIASES = {
    **_TIMED_ALIASES,
    **dict.fromkeys(["user_id", "rater_pseudonym"], "rater"),
    **dict.fromkeys(["session_id", "sitting"], "session"),
    "position_in_session": "position",
}
_THUMBS_ALIASES = {
    **_ALIASES,
    **dict.fromkeys(["thumbs", "thumbs_up", "rating", "feedback", "vote", "liked"], "thumb"),
    **dict.fromkeys(["thumb_down", "disliked"], "thumbs_down"),
    "response": "answer",
}


@dataclass(frozen=True)
class Layout:
    """With `thumbs` a row is one answer, and otherwise a vote between two."""

    thumbs: bool
    required: list[str]
    optional: list[str]
    aliases: dict[str, str]
    notes: list[str]


def find_layout(path: Path, plan: SittingsPlan) -> Layout:
    """Votes with a rater and a time are cut into sittings by their pauses, unless the plan names a session column."""
    renamed = {fold(heading): name for name, heading in plan.columns.items()}

    def named(headings: list[str], aliases: dict[str, str]) -> set[str]:
        return {renamed.get(key) or aliases.get(key, key) for key in map(fold, headings)}

    def is_timed(headings: list[str], aliases: dict[str, str] = _ALIASES) -> bool:
        return named(headings, aliases) >= set(_TIMED)

    def merit(headings: list[str]) -> int:
        known = {"choice", "thumb", *_PLACING, *_SHARED, *_SIDED, *_SINGLE}
        return len(known) + 1 if is_timed(headings) else len(named(headings, _THUMBS_ALIASES) & known)

    headings = read_headings(path, merit)
    found = named(headings, _THUMBS_ALIASES)
    prompt = ["prompt"] if plan.judge or "prompt" in plan.columns else []
    if "thumb" in plan.columns or (found & {"thumb", *_SINGLE} and not found & {"choice", *_SIDED}):
        placing = _placing(path, plan, found, headings)
        others = [name for name in [*_PLACING, *_SHARED, *_SINGLE, "thumbs_down", *prompt] if name not in placing]
        return Layout(True, [*placing, "thumb"], others, _THUMBS_ALIASES, [])
    optional = [*_SHARED, *_SIDED, *prompt]
    if is_timed(headings) and not plan.columns.keys() & {"session", "position"}:
        sessions = [heading for heading in headings if named([heading], _ALIASES) == {"session"}]
        notes = [
            f"Sittings were found from pauses. To take them from {heading}, give the plan "
            f"`columns: {{session: {heading}}}`."
            for heading in sessions[:1]
        ]
        aliases = _TIMED_ALIASES if is_timed(headings, _TIMED_ALIASES) else _ALIASES  # `judge` outranks `user_id`
        return Layout(False, _TIMED, optional, aliases, notes)
    placing = _placing(path, plan, found, headings)
    return Layout(False, [*placing, "choice"], [x for x in [*_PLACING, *optional] if x not in placing], _ALIASES, [])


def _placing(path: Path, plan: SittingsPlan, found: set[str], headings: list[str]) -> list[str]:
    """The columns that put a vote in its sitting."""
    given = found | plan.columns.keys()
    is_timed = given >= {"rater", "time"} and "position" not in plan.columns
    if "session" not in given and (is_timed or "position" not in given):
        return ["rater", "time"]
    if "position" in given:
        return ["session", "position"]
    if "time" not in given:
        raise InputError(
            f"{path}: nothing gives the order of a session's votes; add a column time or position, or name yours "
            f"under the plan's columns. It has {listed(heading[:40] for heading in headings)}"
        )
    return ["session", "time"]
