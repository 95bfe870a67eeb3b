"""A participant's current step as a page. No page holds an item's id, or which answer is the attractor or correct."""

import time
from sqlite3 import Row
from typing import Any

from starlette.responses import Response

from .folder import ServedStudy
from .pages import page
from .schedule import BLOCK, DIGITS
from .spec import is_link
from .steps import ASKING, MOST_CHARACTERS, QUESTIONS, Screen, opens_at, shown_answers
from .wording import SKIPPABLE


def screen_page(study: ServedStudy, screen: Screen, code: str, typed: str = "") -> Response:
    """`code` is their return code, and `typed` what a form that was refused held."""
    step = screen.step
    assert step is not None
    shared = {"screen": screen, "step": step, "typed": typed, "most_characters": MOST_CHARACTERS}
    if screen.paused_after:
        return page(study, "pause", **shared)
    template, context = _content(study, step, code)
    return page(study, template, 422 if screen.problem else 200, **shared, **context)


def completion(study: ServedStudy, session: int) -> dict[str, Any]:
    given = study.protocol.completion.first if session == 1 else study.protocol.completion.second
    text = given or study.keys.completion_code(session)
    return {"text": text, "is_link": is_link(text)}


def _content(study: ServedStudy, step: Row, code: str) -> tuple[str, dict[str, Any]]:
    protocol = study.protocol
    kind = step["kind"]
    if kind in ASKING:
        question, options = shown_answers(protocol, step)
        context = {"question": question, "options": options}
        if kind in QUESTIONS:
            return "question", context | _place(study, step)
        return ("debrief" if kind == "debrief" else "rating"), context | {"skippable": kind in SKIPPABLE}
    if kind == "between":
        opens = opens_at(protocol, step["shown_at"])
        return kind, {"opens": opens, "is_open": time.time() >= opens, "completion": completion(study, 1), "code": code}
    is_practice = kind.startswith("practice_")
    return kind.removeprefix("practice_"), {"code": code, "is_practice": is_practice, "block": BLOCK, "digits": DIGITS}


def _place(study: ServedStudy, step: Row) -> dict[str, int]:
    """Checks are counted with the items, so that nothing marks them out."""
    kinds = ("practice", "practice") if step["kind"] == "practice" else ("item", "check")
    query = "SELECT sum(id <= ?), count(*) FROM steps WHERE pseudonym = ? AND session = ? AND kind IN (?, ?)"
    number, count = study.database.row(query, step["id"], step["pseudonym"], step["session"], *kinds)
    return {"number": number, "count": count}
