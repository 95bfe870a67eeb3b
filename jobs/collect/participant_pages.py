"""The routes that a participant uses. Who they are follows from their cookie alone."""

import secrets
from collections.abc import Iterator
from functools import partial
from sqlite3 import Row
from typing import Any

from pydantic import ValidationError
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from . import participants
from .folder import ServedStudy
from .group_commit import GroupCommit
from .keys import tidy_code
from .pages import cookie_name, form_of, message, page, redirect, set_cookie
from .sample_size import decide_sample_size, is_decision_due
from .screens import completion, screen_page
from .steps import ASKING, DAY, Submission, current_step, shown_answers, visit
from .timing import ANSWERED

MOST_ID_CHARACTERS = 200
COOKIE_SECONDS = 365 * DAY


class ParticipantPages:
    def __init__(self, study: ServedStudy) -> None:
        self._study = study
        self._cookie = cookie_name(study, "participant")
        self._commits = GroupCommit(study.database)

    def routes(self) -> list[Route]:
        return [
            Route("/", self.home),
            Route("/answer", self.answer, methods=["GET", "POST"]),
            Route("/join", self.join, methods=["GET", "POST"]),
            Route("/declined", self.declined),
            Route("/return", self.come_back, methods=["GET", "POST"]),
            Route("/stop", self.stop, methods=["GET", "POST"]),
            Route("/leave", self.leave, methods=["POST"]),
            Route("/records", self.records),
            Route("/delete", self.delete, methods=["GET", "POST"]),
        ]

    def participant(self, request: Request) -> Row | None:
        code = request.cookies.get(self._cookie)
        return participants.by_code(self._study, code) if code else None

    async def home(self, request: Request) -> Response:
        platform_id = self._linked_id(request)
        if platform_id is None:
            return await self._commits.run(partial(self._current, request))
        participant = self.participant(request)
        if participant and participant["id_hash"] == self._study.keys.id_hash(platform_id):
            return redirect("./")
        nonce = secrets.token_hex(16)
        response = self._refusal(platform_id) or page(self._study, "consent", platform_id=platform_id, nonce=nonce)
        return self._signed_out(response) if participant else response  # somebody else is at this browser now

    async def join(self, request: Request) -> Response:
        """The code follows from the form, so that the same form can be sent again if its reply was lost."""
        if request.method != "POST":
            return redirect("./")
        study = self._study
        form = await form_of(request)
        platform_id = form.get("id", "")
        if form.get("consent") != "yes":
            return redirect("declined")
        if not _is_id(platform_id) or len(form.get("nonce", "")) < 32:
            return self._stranger(400)
        if not form.get("hour"):
            return message(study, "This study needs JavaScript", "Please turn it on, and open your link again.", 400)
        code = study.keys.return_code(f"{form['nonce']} {study.keys.id_hash(platform_id)}")
        return await self._commits.run(partial(self._enrolled, request, platform_id, code))

    async def declined(self, _request: Request) -> Response:
        return message(self._study, "Thank you for your time", "Nothing about you was stored. You can close this page.")

    async def come_back(self, request: Request) -> Response:
        if request.method != "POST":
            return page(self._study, "return", problem=None, has_enrolled=False)
        code = (await form_of(request)).get("code", "")
        if participants.by_code(self._study, code):
            return self._signed_in(request, tidy_code(code))
        return page(self._study, "return", 403, problem="That code is not known. Please check it.", has_enrolled=False)

    async def answer(self, request: Request) -> Response:
        """The reply is the next page, and is sent only once the answer is on disk."""
        if request.method != "POST":
            return redirect("./")
        try:
            form = Submission.model_validate(await form_of(request))
        except ValidationError:
            return message(self._study, "That answer could not be read", "Please reload the page.", 400)
        return await self._commits.run(partial(self._current, request, form))

    async def stop(self, request: Request) -> Response:
        is_confirmed, participant = await self._confirmation(request)
        if participant is None or self._has_ended(participant):
            return redirect("./")
        if not is_confirmed:
            return page(self._study, "stop", who=participant["pseudonym"])
        participants.stop(self._study, participant["pseudonym"])
        return redirect("./")

    async def delete(self, request: Request) -> Response:
        is_confirmed, participant = await self._confirmation(request)
        if participant is None:
            return redirect("./")
        if not is_confirmed:
            return page(self._study, "delete", who=participant["pseudonym"])
        participants.delete(self._study, participant["pseudonym"], "participant")
        response = message(
            self._study, "Your records are deleted", "The researcher is told to remove them from any copy."
        )
        return self._signed_out(response)

    async def leave(self, _request: Request) -> Response:
        response = message(self._study, "This browser has forgotten you", "To come back, you need your return code.")
        return self._signed_out(response)

    async def records(self, request: Request) -> Response:
        """Not before the end, since seeing the first session's answers would change the second's."""
        participant = self.participant(request)
        if participant is None or not self._has_ended(participant):
            return redirect("./")
        return page(self._study, "records", rows=list(self._answers(participant)), participant=participant)

    def _enrolled(self, request: Request, platform_id: str, code: str) -> Response:
        if not participants.by_code(self._study, code):
            if refusal := self._refusal(platform_id):
                return refusal
            participants.enrol(self._study, platform_id, code)
        return self._signed_in(request, code)

    def _current(self, request: Request, form: Submission | None = None) -> Response:
        study = self._study
        participant = self.participant(request)
        if participant is None:
            return self._stranger(403 if form else 200)
        if participant["stopped_at"]:
            return page(study, "stopped")
        screen = visit(study, participant, form)
        if screen.step is None:
            return self._finished(participant)
        typed = form.text if form and screen.problem else ""
        return screen_page(study, screen, request.cookies[self._cookie], typed)

    def _finished(self, participant: Row) -> Response:
        response = page(self._study, "finished", completion=completion(self._study, 2))
        if self._study.folder and is_decision_due(self._study.database, self._study.protocol.analysis):
            response.background = BackgroundTask(decide_sample_size, self._study.folder)
        return response

    def _stranger(self, status: int = 200) -> Response:
        return page(self._study, "welcome", status)

    def _linked_id(self, request: Request) -> str | None:
        name = self._study.protocol.id_parameter.casefold()
        given = (value for key, value in request.query_params.multi_items() if key.casefold() == name)
        return next(filter(_is_id, given), None)

    def _refusal(self, platform_id: str) -> Response | None:
        study = self._study
        if participants.has_enrolled(study, platform_id):
            return page(study, "return", problem=None, has_enrolled=True)
        if not any(participants.free_places(study).values()):
            return message(study, "This study is full", "Thank you for your interest. Nothing about you was stored.")
        return None

    def _signed_in(self, request: Request, code: str) -> Response:
        """The cookie must come with a link from the recruiting platform, so it cannot be strict."""
        seconds = None if self._study.protocol.is_demo else COOKIE_SECONDS
        return set_cookie(request, redirect("./"), self._cookie, code, seconds, "lax")

    def _signed_out(self, response: Response) -> Response:
        response.delete_cookie(self._cookie)
        return response

    async def _confirmation(self, request: Request) -> tuple[bool, Row | None]:
        """A form names whom it was made for, since somebody else may have signed in on this browser since."""
        form = await form_of(request)
        participant = self.participant(request)
        is_posted = request.method == "POST"
        return bool(is_posted and participant and form.get("who") == participant["pseudonym"]), participant

    def _has_ended(self, participant: Row) -> bool:
        return bool(participant["stopped_at"]) or current_step(self._study, participant["pseudonym"]) is None

    def _answers(self, participant: Row) -> Iterator[dict[str, Any]]:
        query = "SELECT * FROM steps WHERE pseudonym = ? AND outcome IS NOT NULL ORDER BY id"
        for step in self._study.database.execute(query, (participant["pseudonym"],)):
            if step["kind"].endswith("recall"):
                question, options = f"The number to keep in mind was {step['subject']}.", []
            elif step["kind"] in ASKING:
                question, options = shown_answers(self._study.protocol, step)
            else:
                continue
            chosen = options[step["choice"] - 1] if step["choice"] else None
            yield {"step": step, "question": question, "chosen": chosen, "is_answered": step["outcome"] == ANSWERED}


def _is_id(text: str) -> bool:
    """A platform's placeholder, such as {{%PROLIFIC_PID%}}, is none: everybody would share it."""
    return 0 < len(text.strip()) <= MOST_ID_CHARACTERS and "{" not in text
