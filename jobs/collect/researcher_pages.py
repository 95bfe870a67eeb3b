"""The researcher's routes, behind the study's token. None of them shows a choice."""

import hmac
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from . import participants
from .export_files import edited_exports
from .folder import ServedStudy, stored_study
from .pages import cookie_name, form_of, page, redirect, set_cookie
from .progress import DROPPED_OUT, STATUSES
from .sample_size import sample_status
from .screens import completion
from .tables import read_tables
from .wording import DEBRIEF_QUESTIONS

SHOWN_EVENTS = 200

Endpoint = Callable[[Request], Awaitable[Response]]


class ResearcherPages:
    def __init__(self, study: ServedStudy, folder: Path) -> None:
        self._study = study
        self._folder = folder
        self._cookie = cookie_name(study, "researcher")
        self._proof = study.keys.keyed_hash("researcher", study.keys.token)

    def routes(self) -> list[Route]:
        return [
            Route("/researcher-sign-in", self.sign_in, methods=["POST"]),
            Route("/researcher", self._behind_token(self.overview)),
            Route("/researcher-person", self._behind_token(self.person), methods=["POST"]),
        ]

    def is_signed_in(self, request: Request) -> bool:
        return _equal(request.cookies.get(self._cookie, ""), self._proof)

    async def sign_in(self, request: Request) -> Response:
        token = (await form_of(request)).get("token", "")
        if not _equal(token.strip(), self._study.keys.token):
            return page(self._study, "sign_in", 403, problem="That is not this study's token.")
        return set_cookie(request, redirect("researcher"), self._cookie, self._proof, None, "strict")

    async def overview(self, _request: Request) -> Response:
        return await run_in_threadpool(self._overview)  # so that no participant's clock waits for it

    async def person(self, request: Request) -> Response:
        """Finds one by pseudonym or by platform id, and does the form's `action`."""
        study = self._study
        form = await form_of(request)
        who = form.get("who", "").strip()
        participant = participants.by_pseudonym(study, who) or participants.by_platform_id(study, who)
        if participant is None:
            return page(study, "person", 404, pseudonym=None, code=None)
        pseudonym = participant["pseudonym"]
        action = form.get("action")
        if action in ("flag", "unflag"):
            participants.flag(study, pseudonym, action == "flag")
            return redirect(f"researcher#{pseudonym}")
        if action == "delete" and form.get("confirmed"):
            participants.delete(study, pseudonym, "researcher")
            return redirect("researcher#log")
        code = participants.issue_code(study, pseudonym) if action == "new-code" else None
        return page(study, "person", pseudonym=pseudonym, code=code)

    def _behind_token(self, endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            if not self.is_signed_in(request):
                return page(self._study, "sign_in", 403, problem=None)
            return await endpoint(request)

        return guarded

    def _overview(self) -> Response:
        with stored_study(self._folder) as (database, protocol):
            tables = read_tables(database, protocol)
            sample = sample_status(database, tables, protocol.analysis)
            edited = edited_exports(database, self._folder)
            log = database.execute("SELECT * FROM log ORDER BY rowid DESC LIMIT ?", (SHOWN_EVENTS,)).fetchall()
        people = tables.participants()
        debriefed = people.dropna(subset="purpose").fillna(dict.fromkeys(DEBRIEF_QUESTIONS, ""))
        return page(
            self._study,
            "researcher",
            rows=tables.progress,
            counts=Counter((row.status, row.arm) for row in tables.progress),
            statuses=STATUSES,
            dropped_out=DROPPED_OUT,
            sample=sample,
            debriefs=debriefed.to_dict("records"),
            questions=DEBRIEF_QUESTIONS,
            completions=[completion(self._study, session) for session in (1, 2)],
            log=log,
            edited=edited,
        )


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
