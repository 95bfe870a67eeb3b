"""An OpenAI-compatible server. Prompts go as token ids, or as messages for a judge whose tokenizer is not here."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

from ..errors import Unusable
from ..progress import reporting
from .backend import AT_ONCE, FILTERED, TOO_LONG, Keep, Reply, Request, Then, echo_from_candidates, keep_nothing
from .client import Client, Filtered, Rejected
from .records import Echo, Server

ROOMS = (1_024, 8_192, 32_768)  # tokens for a chat reply that was cut short, since a model may reason before it answers
USUAL_ROOM = 8_192  # the most that later requests begin with
# vLLM's, which OpenAI's own API rejects. A server that does not know them does not fill them in either.
_EXTENSIONS = ("top_k", "min_p", "repetition_penalty", "stop_token_ids", "chat_template_kwargs")
_OPTIONAL = (*_EXTENSIONS, "max_tokens", "temperature", "top_p", "presence_penalty", "frequency_penalty", "seed")
_LENGTH = re.compile(
    r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|(prompt|input) is too long|tokens'? is too large", re.I
)

log = logging.getLogger(__name__)


class _SettingsChanged(Exception):
    """The server rejected some, so the request is to be sent without them."""


class OnServer:
    def __init__(self, server: Server, context: int | None, template_kwargs: Mapping[str, Any]) -> None:
        self._server, self.context, self._template_kwargs = server, context, {**AT_ONCE, **template_kwargs}
        self.facts: dict[str, Any] = {"engine": "server", "model": server.model}
        self.facts |= dict.fromkeys(("version", "device", "dtype"))  # the protocol does not tell them
        self._client = Client(server)
        self._rejected: set[str] = set()  # settings that the chat endpoint does not take
        self._room = 0  # that chat replies have turned out to need
        self._left = 0

    def run(self, requests: Sequence[Request], then: Then, keep: Keep = keep_nothing) -> None:
        threads = ThreadPoolExecutor(self._server.concurrency)
        done: SimpleQueue[tuple[Request, Future[Reply]]] = SimpleQueue()

        def answer(request: Request) -> Reply:
            reply = self._answer(request)
            keep(request, reply)
            return reply

        def submit(request: Request) -> None:
            threads.submit(answer, request).add_done_callback(lambda future: done.put((request, future)))

        self._client.giving_up.clear()
        with self._waiting():
            try:
                for request in requests:
                    submit(request)
                self._left = len(requests)
                while self._left:  # each chain of requests ends once
                    request, future = done.get()
                    if following := then(request, future.result()):
                        submit(following)
                    else:
                        self._left -= 1
            except BaseException as error:
                self._client.giving_up.set()
                # The replies that are under way are paid for, so they are waited for and kept, except after Ctrl-C.
                threads.shutdown(wait=isinstance(error, Exception), cancel_futures=True)
                raise
        threads.shutdown()

    def echo(self, texts: Sequence[Sequence[int]]) -> list[Echo]:
        echoes = []
        self._client.giving_up.clear()
        for number, tokens in enumerate(texts):
            self._left = len(texts) - number
            body = {"prompt": list(tokens), "max_tokens": 1, "temperature": 0, "prompt_logprobs": 1}
            with self._waiting():
                choice = self._client.post("completions", body)
            with self._expecting("`prompt_logprobs`, as vLLM does"):
                places = choice["prompt_logprobs"][1:]
                found = [{int(token): each["logprob"] for token, each in place.items()} for place in places]
                echoes.append(echo_from_candidates(tokens, found))
        return echoes

    def close(self) -> None:
        self._client.close()

    def _waiting(self) -> AbstractContextManager[None]:
        """Waiting counts as progress for as long as the server's own time limits allow."""

        def state() -> str | None:
            return None if self._client.is_overdue else f"waiting for {self._server.url}, with {self._left:,} to go"

        return reporting(state)

    def _answer(self, request: Request) -> Reply:
        try:
            return self._chat(request) if request.messages else self._complete(request)
        except Filtered as error:
            if not request.form:  # a conversation cannot go on without its reply
                raise
            log.warning("Leaving a sample unscored, since %s", error)
            return Reply([], FILTERED, str(error))
        except Rejected as error:
            if not _LENGTH.search(str(error)):
                raise
            return Reply([], TOO_LONG, str(error))

    def _complete(self, request: Request) -> Reply:
        form = {"structured_outputs": {"regex": request.form.pattern}} if request.form else {}
        prompt = list(request.tokens)
        body = {"prompt": prompt, "return_token_ids": True, **request.settings, **form}
        choice = self._client.post("completions", body)
        with self._expecting("`token_ids` for `return_token_ids`, as vLLM does"):
            reply = Reply([int(token) for token in choice["token_ids"]], choice["finish_reason"])
        if reply.finish_reason not in ("stop", "length"):
            reason = self._client.quoted(str(reply.finish_reason))
            raise ConnectionError(f"{self._server.url} ended a reply with {reason}")
        if (choice.get("prompt_token_ids") or prompt) != prompt:
            raise Unusable(f"{self._server.url} changed the prompt's tokens")
        return reply

    def _chat(self, request: Request) -> Reply:
        while True:
            with suppress(_SettingsChanged):
                return self._chat_with_room(request)

    def _chat_with_room(self, request: Request) -> Reply:
        """A reply that is cut short is asked for with more room, as far as the server allows."""
        least = request.sampling.max_tokens
        room = max(least, self._room)
        try:
            reply = self._chat_within(request, room)
        except Rejected as error:
            if room == least or not _LENGTH.search(str(error)):
                raise
            room = least  # what other replies needed does not fit beside this prompt
            reply = self._chat_within(request, room)
        for larger in (size for size in ROOMS if size > room):
            if not _is_cut(reply):
                break
            log.warning("Asking %s again with room for %d tokens: its reply was cut short", self._server.url, larger)
            try:
                reply = self._chat_within(request, larger)
            except Rejected:
                break
            if not _is_cut(reply):
                self._room = max(self._room, min(larger, USUAL_ROOM))
        return reply

    def _chat_within(self, request: Request, room: int) -> Reply:
        settings = request.settings | {"chat_template_kwargs": self._template_kwargs, "max_tokens": room}
        body = {name: value for name, value in settings.items() if name not in self._rejected}
        if "max_tokens" not in body:
            body["max_completion_tokens"] = room
        if request.form:
            schema = {"name": "answer", "strict": True, "schema": request.form.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        try:
            choice = self._client.post("chat/completions", {"messages": request.messages, **body})
        except Rejected as error:
            named = {name for name in _OPTIONAL if name in body and re.search(rf"\b{name}\b", str(error))}
            if not named or _LENGTH.search(str(error)):
                raise
            self._leave_out(named, error)
            raise _SettingsChanged from None
        with self._expecting("a `message`"):
            message = choice["message"]
            refusal, text = message.get("refusal"), str(message.get("content") or "")
        if refusal:
            raise Filtered(f"{self._server.url} refused: {self._client.quoted(str(refusal))}")
        return Reply([], "length" if choice.get("finish_reason") == "length" else "stop", text)

    def _leave_out(self, names: set[str], cause: Rejected) -> None:
        """Of every later request. Without `temperature` the judge is not greedy, so the receipts say so."""
        if names & set(_EXTENSIONS):
            names = names | set(_EXTENSIONS)
        if "max_tokens" in names:  # the mark of a reasoning model
            self._room = USUAL_ROOM
        log.warning("Retrying without %s, since %s", ", ".join(sorted(names)), cause)
        self._rejected |= names
        self.facts["rejected_settings"] = sorted(self._rejected)

    @contextmanager
    def _expecting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Unusable(f"{self._server.url} does not answer with {what}") from None


def _is_cut(reply: Reply) -> bool:
    """An answer that only white space followed is whole."""
    return reply.finish_reason == "length" and not (reply.text or "").rstrip().endswith("}")
