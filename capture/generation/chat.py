"""Asks a judge on a chat endpoint, and learns which settings it takes and how much room its replies need."""

import logging
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..errors import Unusable
from .backend import AT_ONCE, Reply, Request
from .client import Client, Filtered, Rejected, TooLong

ROOMS = (1_024, 8_192, 32_768)  # tokens for a reply that was cut short, since a model may reason before it answers
USUAL_ROOM = 8_192  # the most that later requests begin with
INCOMPLETE_TRIES = 3
STOPS = ("stop", "eos", "end_turn", "stop_sequence")
CUTS = ("length", "model_length", "max_tokens")
# vLLM's, which OpenAI's own API rejects. A server that does not know them does not fill them in either.
EXTENSIONS = ("top_k", "min_p", "repetition_penalty", "stop_token_ids", "chat_template_kwargs")
# In the order in which they are given up, where an error names several.
OPTIONAL = (
    *EXTENSIONS,
    *("max_tokens", "top_p", "presence_penalty", "frequency_penalty", "seed", "temperature", "response_format"),
)
_OUT_OF_ROOM = re.compile(r"output limit was reached")
_TOO_MUCH_ROOM = re.compile(r"at most|less than|exceed|valid range|maximum", re.IGNORECASE)

log = logging.getLogger(__name__)


class _SettingsChanged(Exception):
    """The server rejected one, so the request is to be sent without it."""


class Chat:
    """Any thread may `ask`."""

    def __init__(self, client: Client, template_kwargs: Mapping[str, Any], facts: dict[str, Any]) -> None:
        """`facts` is told of the settings that were left out. Without `temperature` the judge is not greedy."""
        self._client, self._template_kwargs, self._facts = client, {**AT_ONCE, **template_kwargs}, facts
        self._rejected: set[str] = set()
        self._room = 0  # that replies have turned out to need

    def ask(self, request: Request) -> Reply:
        """A rejection or an empty reply is put down to the prompt only if it comes again after a harmless one."""
        with suppress(Rejected):
            reply = self._with_settings(request)
            if not _is_empty(reply):
                return reply
        self.require_an_answer(request)
        try:
            return self._with_settings(request)
        except Rejected as error:
            raise Filtered(str(error)) from None

    def require_an_answer(self, request: Request) -> None:
        """To a harmless prompt with this request's settings, which shows that the server itself is sound."""
        harmless = [{"role": "user", "content": f"This is a check ({uuid.uuid4()}). Answer in JSON, with any values."}]
        if _is_empty(self._with_settings(replace(request, messages=harmless))):
            raise Unusable("the judge's server gives empty replies, even to a harmless prompt; check it, and run again")

    def _with_settings(self, request: Request) -> Reply:
        while True:
            with suppress(_SettingsChanged):
                return self._with_room(request)

    def _with_room(self, request: Request) -> Reply:
        """The room grows while the reply is cut short, and is halved while the server says that it is too much."""
        least = request.sampling.max_tokens
        room = max(least, self._room)
        cut, too_little, too_much = None, 0, ROOMS[-1] + 1
        while too_little < room < too_much:
            try:
                reply = self._whole(request, room)
            except TooLong:
                if room == least:
                    raise
                too_much = room
                room = max(least, room // 2)
                continue
            if not _needs_room(reply):
                self._room = max(self._room, min(room, USUAL_ROOM)) if cut else self._room
                return reply
            cut, too_little = reply, room
            room = next((size for size in ROOMS if size > room), too_much)
            if room < too_much:
                log.warning("Retrying %s with room for %d tokens, since its reply was cut short", request.name, room)
        assert cut is not None
        return cut

    def _whole(self, request: Request, room: int) -> Reply:
        """A reply that is empty, or that breaks off for no known reason, may be the server's passing fault."""
        tries = 0
        while True:
            tries += 1
            text, reason = self._once(request, room)
            if reason in CUTS:
                return Reply([], "length", text)
            if "}" in text or (reason in STOPS and text.strip()) or tries == INCOMPLETE_TRIES:
                return Reply([], "stop", text)
            log.warning("Retrying %s, since its reply is empty or broke off", request.name)

    def _once(self, request: Request, room: int) -> tuple[str, str]:
        settings = request.settings | {"chat_template_kwargs": self._template_kwargs, "max_tokens": room}
        if request.form:
            schema = {"name": "answer", "strict": True, "schema": request.form.schema}
            settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        body = {name: value for name, value in settings.items() if name not in self._rejected}
        if "max_tokens" not in body:
            body["max_completion_tokens"] = room
        try:
            choice = self._client.post("chat/completions", {"messages": request.messages, **body})
        except Rejected as error:
            if _OUT_OF_ROOM.search(str(error)):
                return "", "length"
            self._leave_out(body, error)
            raise _SettingsChanged from None
        return self._text(choice), str(choice.get("finish_reason")).lower()

    def _text(self, choice: Mapping[str, Any]) -> str:
        match choice:
            case {"message": {"refusal": str(refusal)}} if refusal:
                raise Filtered(f"it refused: {self._client.quoted(refusal)}")
            case {"message": {"content": str(text)}}:
                return text
            case {"message": {"content": list(parts)}}:
                return "".join(str(x.get("text")) for x in parts if isinstance(x, dict) and x.get("type") == "text")
            case {"message": dict()} | {"finish_reason": "length"}:
                return ""
        raise Unusable("the judge's server does not answer with a `message`; give the url of an OpenAI-compatible API")

    def _leave_out(self, body: Mapping[str, Any], error: Rejected) -> None:
        """The setting that the error names, from every later request. An error that names none is raised."""
        name = next((name for name in OPTIONAL if name in body and re.search(rf"\b{name}\b", str(error))), None)
        if name is None:
            raise error
        if name == "max_tokens" and _TOO_MUCH_ROOM.search(str(error)):
            raise TooLong(str(error))
        if name == "max_tokens":  # the mark of a reasoning model
            self._room = USUAL_ROOM
        names = EXTENSIONS if name in EXTENSIONS else [name]
        log.warning("Retrying without %s, since %s", ", ".join(names), error)
        self._rejected.update(names)
        self._facts["rejected_settings"] = sorted(self._rejected)


def _is_empty(reply: Reply) -> bool:
    return reply.finish_reason == "stop" and not (reply.text or "").strip()


def _needs_room(reply: Reply) -> bool:
    """Not if the answer is whole, nor if the judge had only white space left to write."""
    text = reply.text or ""
    return reply.finish_reason == "length" and not text.rstrip().endswith("}") and len(text) - len(text.rstrip()) < 32
