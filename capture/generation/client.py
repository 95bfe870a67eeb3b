"""Requests to an OpenAI-compatible server: what each failure means, and when it is tried again.

The `openai` client's own retries count a rate limit as a failure, and take an error inside an HTTP 200 for a reply.
"""

import logging
import os
import random
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from ..errors import Unusable
from .records import Server

BACKOFF = 1.0  # seconds, doubled at each retry
LONGEST_BACKOFF = 30
LONGEST_PAUSE = 120  # whatever Retry-After says
RATE_LIMITS = (429, 529)
PASSING = (408, 409, 425, *range(500, 600))
FAULTY_REQUEST = (400, 413, 422)
OWN_HEADERS = ("accept", "accept-encoding", "connection", "content-length", "content-type", "host", "user-agent")
FILTERED_FINISHES = ("content_filter", "refusal", "safety", "prohibited_content", "recitation", "blocklist", "spii")
FAILED_FINISHES = ("error", "abort", "insufficient_system_resource")

# Providers agree on no codes for these, so their words are matched too.
_FILTER = re.compile(
    r"content[ _-]?(filter|policy|management policy|moderation|exists risk)|ResponsibleAIPolicyViolation"
    r"|data_inspection_failed|PROHIBITED_CONTENT|invalid_prompt",
    re.IGNORECASE,
)
_LENGTH = re.compile(
    r"context[ _](length|size|window|limit)|max(imum)?[ _]model[ _]len|(prompt|input) is too long|request too large"
    r"|tokens['`]? is too large|exceeds the maximum number of tokens|tokens['`]?: \d+ > \d+",
    re.IGNORECASE,
)
_FLAGGED = re.compile(r"flagged|moderation", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit|credit balance", re.IGNORECASE)

log = logging.getLogger(__name__)


class Rejected(Unusable):
    """The server found fault with a request, and it is not known whether with its prompt."""


class TooLong(Unusable):
    """The prompt, or the room that was asked for its reply, is more than the server takes."""


class Filtered(Unusable):
    """A content filter stopped this prompt or its reply."""


class _Passing(Exception):
    """A failure that another try may not meet."""

    def __init__(self, cause: str, rate_limit: bool = False, pause: float | None = None) -> None:
        super().__init__(cause)
        self.rate_limit = rate_limit
        self.pause = pause


class Client:
    """Any thread may `post`."""

    def __init__(self, server: Server) -> None:
        address = urlsplit(server.url)
        if address.scheme not in ("http", "https") or "@" in address.netloc:
            raise Unusable("a server's url starts with http:// or https://, and its key belongs in `key_variable`")
        self._server = server
        self._key = os.environ.get(server.key_variable, "").strip() if server.key_variable else ""
        if server.key_variable and not re.fullmatch(r"[!-~]+", self._key):
            raise Unusable(
                f"the variable {server.key_variable} holds no usable key where the engine runs; "
                "export it before rungway starts or, on a cluster, before Ray does"
            )
        limits = httpx2.Limits(max_connections=server.concurrency, max_keepalive_connections=server.concurrency)
        hooks = {"request": [self._set_headers]}
        self._openai = openai.OpenAI(
            base_url=server.url,
            api_key="set for each request",
            max_retries=0,
            timeout=openai.Timeout(server.timeout, connect=min(30, server.timeout)),
            # No redirect is followed, so the key goes only where the user sent it.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, limits=limits, event_hooks=hooks),
        )
        self.rate_limited = False  # whether the latest try met a rate limit
        self._replied = time.monotonic()
        self._tried = time.monotonic()
        self.giving_up = threading.Event()  # while set, nothing is tried again

    @property
    def is_overdue(self) -> bool:
        """Whether no try has begun or ended for longer than one may take, as when a server trickles white space."""
        return time.monotonic() - self._tried > self._server.timeout + LONGEST_PAUSE

    def post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """The response's one choice. A rate limit is waited out unless no request at all has had a reply for long."""
        url, began = f"{self._server.url.rstrip('/')}/{path}", time.monotonic()
        tries = failures = 0
        while True:
            tries += 1
            self._tried = time.monotonic()
            try:
                choice = self._try(url, {"model": self._server.model, **body})
            except _Passing as failure:
                self.rate_limited = failure.rate_limit
                failures += not failure.rate_limit
                waited = time.monotonic() - max(began, self._replied)
                limited_too_long = failure.rate_limit and waited >= self._server.rate_limit_wait
                if failures > self._server.retries or limited_too_long or not self._paused(url, tries, failure):
                    raise ConnectionError(f"{url} gave no reply in {tries} tries; the last {failure}") from None
            else:
                self.rate_limited = False
                self._replied = self._tried = time.monotonic()
                return choice

    def close(self) -> None:
        self._openai.close()

    def quoted(self, text: str) -> str:
        for spelling in (self._key, self._key.replace("/", r"\/")) if self._key else ():
            text = text.replace(spelling, "[key]")
        return " ".join(text.split())[:400]

    def _set_headers(self, request: httpx2.Request) -> None:
        """The client adds some from OPENAI_ variables, which were not meant for whatever server a config names."""
        for name in set(request.headers) - set(OWN_HEADERS):
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _paused(self, url: str, tries: int, failure: _Passing) -> bool:
        backoff = min(BACKOFF * 2 ** min(tries - 1, 30), LONGEST_BACKOFF) * random.uniform(1, 1.25)
        # A server that keeps naming a short pause gets a growing one.
        pause = backoff if failure.pause is None else min(max(failure.pause, backoff / 4), LONGEST_PAUSE)
        if not self.giving_up.is_set():
            log.warning("Retrying %s in %.1f s; try %d %s", url, pause, tries, failure)
        return not self.giving_up.wait(pause)

    def _try(self, url: str, body: Mapping[str, Any]) -> dict[str, Any]:
        try:
            response = self._openai.post(url, body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            raise self._failure(url, error.response, error.status_code) from None
        except openai.APIConnectionError as error:
            raise _Passing(f"had no answer: {self.quoted(str(error.__cause__ or '') or str(error))}") from None
        document = None
        with suppress(ValueError, RecursionError):
            document = response.json()
        match document:
            case {"error": error} if error:
                raise self._failure(url, response, _status_within(error))
            case {"choices": [{"error": error}, *_]} if error:
                raise self._failure(url, response, _status_within(error))
            case {"choices": [{"finish_reason": str(reason)}, *_]} if reason.lower().startswith(FILTERED_FINISHES):
                raise Filtered(f"{url} ended the reply with {self.quoted(reason)}")
            case {"choices": [dict(choice), *_]} if choice.get("finish_reason") not in FAILED_FINISHES:
                return choice
        raise self._failure(url, response, 502)

    def _failure(self, url: str, response: httpx2.Response, status: int) -> Exception:
        """`status` is the response's own, or that of the error inside it."""
        without = " without a reply" if response.is_success else ""
        cause = f"answered {response.status_code}{without}: {self.quoted(response.text)}"
        pause = _retry_after(response.headers)
        said = "" if '"detail"' in response.text and status == 422 else response.text  # FastAPI repeats the request
        if _NO_CREDIT.search(said):
            return Unusable(f"{url} {cause}; add credit to the account, and run again")
        if status in (*FAULTY_REQUEST, 429) and _LENGTH.search(said):
            return TooLong(f"{url} {cause}")
        if status in RATE_LIMITS or status in PASSING:
            return _Passing(cause, status in RATE_LIMITS or (status == 503 and pause is not None), pause)
        if status == 400 and _FILTER.search(said):
            return Filtered(f"{url} {cause}")
        if status in (403, 451) and (_FILTER.search(said) or _FLAGGED.search(said)):  # the prompt, or the account
            return Rejected(f"{url} {cause}")
        if response.is_redirect:
            return Unusable(f"{url} {cause} (a redirect, which is never followed; give the final url)")
        return (Rejected if status in FAULTY_REQUEST else Unusable)(f"{url} {cause}")


def _status_within(error: Any) -> int:
    """Gateways send their headers before the model has answered, and then put its status in the body."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if _FILTER.search(str(error)) or _LENGTH.search(str(error)):
        return 400
    return 429 if re.search(r"rate[ _-]?limit", str(error), re.IGNORECASE) else 502


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d*)?", given):
        return float(given)
    with suppress(ValueError):
        return parsedate_to_datetime(given).timestamp() - time.time()
    return None
