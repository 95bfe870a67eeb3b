"""What every request passes first: a limit on its rate, and a check that a form comes from this site."""

from collections.abc import Callable

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 32 * 1024  # of a request's body
EACH_PARTICIPANT = RateLimitItemPerMinute(600)
EACH_ADDRESS = RateLimitItemPerMinute(1200)  # of requests from nobody who is known; a whole class may share one

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guards:
    """Addresses are held only in memory, for a minute."""

    def __init__(self, app: ASGIApp, who: Callable[[Request], str | None]) -> None:
        """`who` names the participant or researcher that a request proves itself to be."""
        self._app = app
        self._who = who
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        if who := self._who(request):
            is_within = self._limiter.hit(EACH_PARTICIPANT, who)
        else:
            is_within = self._limiter.hit(EACH_ADDRESS, request.client.host if request.client else "")
        if not is_within:
            return PlainTextResponse("Too many requests. Please wait a minute.", 429, {"retry-after": "60"})
        if request.method == "POST" and _is_from_elsewhere(request):
            return PlainTextResponse("This form was sent from another site.", 403)
        return None


def _is_from_elsewhere(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and to loopback."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
