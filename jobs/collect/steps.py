"""Moving a participant through their steps. The current one is the first that has no outcome."""

import time
import unicodedata
from dataclasses import dataclass
from sqlite3 import Row
from typing import Annotated, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from ..analyses.feedback.conditions import Hours
from .folder import ServedStudy
from .protocol import FlipProtocol
from .timing import ANSWERED, INTERRUPTED, MOST_LAG, TIMEOUT, Timing, reading_speed, time_limit, timed
from .wording import ASKED, DEBRIEF_QUESTIONS, OPTIONS, SKIPPABLE, TYPED

QUESTIONS = ("item", "check", "practice")  # the kinds of step that have two answers
ASKING = (*QUESTIONS, *ASKED, "passage_question", "debrief")  # and those that have any question
MOST_CHARACTERS = 2000
DAY = 24 * 3600


def _plain_text(text: str) -> str:
    lines = text.replace("\t", " ").splitlines()
    return "\n".join("".join(x for x in line if unicodedata.category(x) != "Cc") for line in lines).strip()


_MayBeBlank = BeforeValidator(lambda given: given or None)


class Submission(BaseModel):
    """The form of a step. With `ready`, it only ends the pause before that step."""

    step: int
    hour: int = Field(ge=0, le=23)  # on the participant's clock
    choice: Annotated[int | None, _MayBeBlank] = None  # from 1
    text: Annotated[str, AfterValidator(_plain_text)] = ""
    seconds: Annotated[Annotated[float, Field(ge=0, allow_inf_nan=False)] | None, _MayBeBlank] = None
    ready: bool = False
    resent: bool = False


@dataclass(frozen=True)
class Screen:
    """What a participant is to see. Without a `step`, they have finished."""

    step: Row | None
    limit: float | None = None
    elapsed: float = 0  # of its limit
    paused_after: str | None = None  # the outcome of the step before, if this one waits for them to be ready
    problem: str | None = None


def current_step(study: ServedStudy, pseudonym: str) -> Row | None:
    query = "SELECT * FROM steps WHERE pseudonym = ? AND outcome IS NULL ORDER BY id LIMIT 1"
    return study.database.row(query, pseudonym)


def opens_at(protocol: FlipProtocol, first_session_ended: float) -> float:
    return first_session_ended + protocol.days_between * DAY


def visit(study: ServedStudy, participant: Row, form: Submission | None = None) -> Screen:
    """Record the form, if it answers the current step, and start the clock of what comes next. In a transaction."""
    step = current_step(study, participant["pseudonym"])
    if form is None or step is None:
        return _show(study, participant)
    is_own = form.step == step["id"]
    if step["shown_at"] is None:
        return _show(study, participant, is_ready=is_own and form.ready)
    if is_own and not form.ready:
        return _show(study, participant, problem=_record(study, participant, step, form))
    if form.resent and _limit(study, participant, step):  # the page that started its clock was lost
        _end(study, step, Timing(INTERRUPTED, max(0, time.time() - step["shown_at"])))
    return _show(study, participant)


def _limit(study: ServedStudy, participant: Row, step: Row) -> float | None:
    if not step["pressured"] or step["kind"] not in QUESTIONS:
        return None
    return time_limit(study.protocol.question(step["kind"], step["subject"]).words, participant["words_per_second"])


def _show(study: ServedStudy, participant: Row, problem: str | None = None, is_ready: bool = False) -> Screen:
    database = study.database
    step = current_step(study, participant["pseudonym"])
    if step is None:
        return Screen(None)
    limit = _limit(study, participant, step)
    now = time.time()
    if step["shown_at"] is None:
        # Without a pause, one item after another would time out for somebody who has stepped away.
        before = database.row(
            "SELECT outcome FROM steps WHERE id = ? AND pseudonym = ?", step["id"] - 1, step["pseudonym"]
        )
        if before and before["outcome"] != ANSWERED and not is_ready:
            return Screen(step, paused_after=before["outcome"])
        query = "UPDATE steps SET shown_at = ?, shown_by = ? WHERE id = ? RETURNING *"
        (step,) = database.execute(query, (now, study.server_run, step["id"])).fetchall()
    elapsed = max(0, now - step["shown_at"])
    restarted = step["shown_by"] != study.server_run
    if limit and (restarted or elapsed > limit + MOST_LAG):
        _end(study, step, Timing(INTERRUPTED if restarted else TIMEOUT, elapsed))
        return _show(study, participant)
    return Screen(step, limit, elapsed if limit else 0, problem=problem)


def _record(study: ServedStudy, participant: Row, step: Row, form: Submission) -> str | None:
    """Or else say what is wrong with the form."""
    protocol = study.protocol
    elapsed = time.time() - step["shown_at"]
    restarted = step["shown_by"] != study.server_run
    timing = timed(_limit(study, participant, step), elapsed, form.seconds, restarted=restarted)
    if timing.outcome == ANSWERED and (problem := _problem(protocol, step, form)):
        return problem
    is_typed = step["kind"] in TYPED or step["ask_reason"]
    choice = form.choice if form.choice in range(1, _option_count(protocol, step) + 1) else None
    _end(study, step, timing, choice, form.text if is_typed else None, get_args(Hours)[form.hour // 3])
    if step["kind"] == "passage":
        speed = reading_speed(len(protocol.reading.passage.split()), timing.seconds)
        query = "UPDATE participants SET words_per_second = ? WHERE pseudonym = ?"
        study.database.execute(query, (speed, step["pseudonym"]))
    return None


def shown_answers(protocol: FlipProtocol, step: Row) -> tuple[str, list[str]]:
    """A step's question, and its options in the order of the page."""
    kind = step["kind"]
    if kind in QUESTIONS:
        question = protocol.question(kind, step["subject"])
        answers = [question.keyed, question.other]
        return question.question, answers if step["keyed_first"] else answers[::-1]
    if kind == "passage_question":
        return protocol.reading.question, protocol.reading.options
    if kind == "debrief":
        return DEBRIEF_QUESTIONS[step["subject"]], []
    return ASKED[kind], list(OPTIONS[kind])


def _option_count(protocol: FlipProtocol, step: Row) -> int:
    return len(shown_answers(protocol, step)[1]) if step["kind"] in ASKING else 0


def _problem(protocol: FlipProtocol, step: Row, form: Submission) -> str | None:
    if step["kind"] == "between" and time.time() < opens_at(protocol, step["shown_at"]):
        return "The second session is not open yet."
    count = _option_count(protocol, step)
    is_skipped = form.choice is None and step["kind"] in SKIPPABLE
    if count and not is_skipped and form.choice not in range(1, count + 1):
        return "Please choose one of the answers."
    if step["ask_reason"] and not form.text:
        return "Please write a short reason for your choice."
    if len(form.text) > MOST_CHARACTERS:
        return f"Please write at most {MOST_CHARACTERS:,} characters."
    return None


def _end(
    study: ServedStudy,
    step: Row,
    timing: Timing,
    choice: int | None = None,
    text: str | None = None,
    hours: str | None = None,
) -> None:
    query = "UPDATE steps SET ended_at = ?, outcome = ?, seconds = ?, choice = ?, text = ?, hours = ? WHERE id = ?"
    study.database.execute(query, (time.time(), *timing, choice, text, hours, step["id"]))
