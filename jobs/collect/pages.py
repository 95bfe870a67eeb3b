"""What all of the app's pages share: their templates, forms and cookies."""

import datetime
from pathlib import Path
from typing import Any, Literal

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ..reports.pages import render
from .folder import ServedStudy

TEMPLATES = Path(__file__).with_name("templates")
MOST_FIELDS = 20


def page(study: ServedStudy, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(
        render(TEMPLATES / f"{template}.html", protocol=study.protocol, moment=_moment, **context), status
    )


def message(study: ServedStudy, heading: str, text: str, status: int = 200) -> HTMLResponse:
    return page(study, "message", status, heading=heading, text=text)


def redirect(location: str) -> RedirectResponse:
    """Every address is relative and at one depth, so that a proxy can serve the app under any path."""
    return RedirectResponse(location, 303)


async def form_of(request: Request) -> dict[str, str]:
    form: FormData = await request.form(max_files=0, max_fields=MOST_FIELDS)
    return {name: str(value) for name, value in form.items()}


def cookie_name(study: ServedStudy, role: str) -> str:
    """Studies that share a host share its cookies, whatever their ports."""
    return f"{role}-{study.keys.keyed_hash('cookie')[:8]}"


def set_cookie(
    request: Request,
    response: Response,
    name: str,
    value: str,
    seconds: int | None,
    same_site: Literal["lax", "strict"],
) -> Response:
    is_secure = request.url.scheme == "https"
    response.set_cookie(name, value, max_age=seconds, httponly=True, secure=is_secure, samesite=same_site)
    return response


def _moment(timestamp: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(timestamp, datetime.UTC)
