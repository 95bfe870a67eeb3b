"""An OpenAI-compatible server. Prompts go as token ids, or as messages for a judge whose tokenizer is not here."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import urllib3
from urllib3.util import parse_url

from ..errors import Unusable
from .backend import AT_ONCE, TOO_LONG, Reply, Request, Then, echo_from_candidates
from .records import Echo, Server

BACKOFF = 1.0  # seconds, doubled at each retry
_PASSING = (429, *range(500, 600))
# vLLM's, which OpenAI's own API rejects.
_EXTENSIONS = ("top_k", "min_p", "repetition_penalty", "stop_token_ids", "chat_template_kwargs")
_LENGTH = re.compile(r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|(prompt|input) is too long", re.I)


class _Rejected(Unusable):
    """The server found fault with a request's content."""


class OnServer:
    def __init__(self, server: Server, context: int | None, template_kwargs: Mapping[str, Any]) -> None:
        self._server, self.context, self._template_kwargs = server, context, {**AT_ONCE, **template_kwargs}
        self.facts: dict[str, Any] = {"engine": "server", "model": server.model}
        self.facts |= dict.fromkeys(("version", "device", "dtype"))  # the protocol does not tell them
        address = parse_url(server.url)
        if address.scheme not in ("http", "https") or address.auth:
            raise Unusable("a server's url starts with http:// or https://, and its key belongs in `key_variable`")
        self._key = os.environ.get(server.key_variable, "").strip() if server.key_variable else ""
        if server.key_variable and not re.fullmatch(r"[!-~]+", self._key):
            raise Unusable(f"the variable {server.key_variable} holds no usable key where the engine runs")
        retries = urllib3.Retry(
            total=server.retries,
            other=0,
            allowed_methods=None,
            status_forcelist=_PASSING,
            raise_on_status=False,
            backoff_factor=BACKOFF,
            backoff_jitter=BACKOFF,
            backoff_max=60,
            retry_after_max=120,
        )
        self._pool = urllib3.PoolManager(
            maxsize=server.concurrency,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            retries=retries,
            timeout=urllib3.Timeout(connect=min(30, server.timeout), read=server.timeout),
        )
        self._unknown: tuple[str, ...] = ()

    def run(self, requests: Sequence[Request], then: Then) -> None:
        threads = ThreadPoolExecutor(self._server.concurrency)
        done: SimpleQueue[tuple[Request, Future[Reply]]] = SimpleQueue()

        def submit(request: Request) -> None:
            threads.submit(self._answer, request).add_done_callback(lambda future: done.put((request, future)))

        try:
            for request in requests:
                submit(request)
            for _ in requests:  # each chain of requests ends once
                while True:
                    request, future = done.get()
                    if not (following := then(request, future.result())):
                        break
                    submit(following)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def echo(self, texts: Sequence[Sequence[int]]) -> list[Echo]:
        echoes = []
        for tokens in texts:
            body = {"prompt": list(tokens), "max_tokens": 1, "temperature": 0, "prompt_logprobs": 1}
            choice = self._post("completions", body)
            with self._expecting("`prompt_logprobs`, as vLLM does"):
                places = choice["prompt_logprobs"][1:]
                found = [{int(token): each["logprob"] for token, each in place.items()} for place in places]
                echoes.append(echo_from_candidates(tokens, found))
        return echoes

    def close(self) -> None:
        self._pool.clear()

    def _answer(self, request: Request) -> Reply:
        try:
            return self._chat(request) if request.messages else self._complete(request)
        except _Rejected as error:
            if _LENGTH.search(str(error)):
                return Reply([], TOO_LONG, str(error))
            raise Unusable(str(error)) from None

    def _complete(self, request: Request) -> Reply:
        form = {"structured_outputs": {"regex": request.form.pattern}} if request.form else {}
        prompt = list(request.tokens)
        choice = self._post("completions", {"prompt": prompt, "return_token_ids": True, **request.settings, **form})
        with self._expecting("`token_ids` for `return_token_ids`, as vLLM does"):
            reply = Reply([int(token) for token in choice["token_ids"]], choice["finish_reason"])
        if reply.finish_reason not in ("stop", "length"):
            raise ConnectionError(f"{self._server.url} ended a reply with {self._quoted(str(reply.finish_reason))}")
        if (choice.get("prompt_token_ids") or prompt) != prompt:
            raise Unusable(f"{self._server.url} changed the prompt's tokens")
        return reply

    def _chat(self, request: Request) -> Reply:
        settings = request.settings | {"chat_template_kwargs": self._template_kwargs}
        body = {name: value for name, value in settings.items() if name not in self._unknown}
        if request.form:
            schema = {"name": "answer", "strict": True, "schema": request.form.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        try:
            choice = self._post("chat/completions", {"messages": request.messages, **body})
        except _Rejected as error:
            if not any(name in body and name in str(error) for name in _EXTENSIONS):
                raise
            self._unknown = _EXTENSIONS  # a server that does not know them does not fill them in either
            return self._chat(request)
        with self._expecting("a `message`"):
            return Reply([], "stop", str(choice["message"].get("content") or ""))

    def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """The response's one choice. A redirect is an error, so the key goes only where the user sent it."""
        url = f"{self._server.url.rstrip('/')}/{path}"
        try:
            response = self._pool.request("POST", url, json={"model": self._server.model, **body}, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            reason = self._quoted(str(getattr(error, "reason", error)))
            raise ConnectionError(f"{url} gave no answer in {self._server.retries + 1} tries: {reason}") from None
        if (status := response.status) != 200:
            kind = ConnectionError if status in _PASSING else _Rejected if status in (400, 413, 422) else Unusable
            hint = " (a redirect, which is never followed; give the final url)" * (300 <= status < 400)
            raise kind(f"{url} answered {status}{hint}: {self._quoted(response.data.decode(errors='replace'))}")
        with self._expecting("JSON with `choices`"):
            return dict(response.json()["choices"][0])

    def _quoted(self, text: str) -> str:
        return (text.replace(self._key, "[key]") if self._key else text)[:400]

    @contextmanager
    def _expecting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Unusable(f"{self._server.url} does not answer with {what}") from None
