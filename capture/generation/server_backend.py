"""An OpenAI-compatible server. Prompts go as token ids, or as messages for a judge whose tokenizer is not here."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from ..errors import Unusable
from ..progress import reporting
from .backend import FAILED, FILTERED, TOO_LONG, Keep, Reply, Request, Then, echo_from_candidates, keep_nothing
from .chat import Chat
from .client import Client, Filtered, TooLong
from .records import Echo, Server


class ServerBackend:
    def __init__(self, server: Server, context: int | None, template_kwargs: Mapping[str, Any]) -> None:
        self._server, self.context = server, context
        self.facts: dict[str, Any] = {"engine": "server", "model": server.model}
        self.facts |= dict.fromkeys(("version", "device", "dtype"))  # the protocol does not tell them
        self._client = Client(server)
        self._chat = Chat(self._client, template_kwargs, self.facts)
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
            why = "for the rate limit of" if self._client.rate_limited else "for"
            return None if self._client.is_overdue else f"waiting {why} {self._server.url}, with {self._left:,} to go"

        return reporting(state)

    def _answer(self, request: Request) -> Reply:
        try:
            return self._chat.ask(request) if request.messages else self._complete(request)
        except TooLong as error:
            return Reply([], TOO_LONG, str(error))
        except Filtered as error:
            if not request.form:  # a conversation cannot go on without its reply
                raise
            return Reply([], FILTERED, str(error))
        except ConnectionError as error:
            if not request.form:
                raise
            if request.name in self._server.leave_unscored:
                self._require_an_answer(request)
                return Reply([], FAILED, str(error))
            fix = f"If only this sample fails, and always, list '{request.name}' in the server's `leave_unscored`"
            raise ConnectionError(f"{error}. {fix}") from error

    def _require_an_answer(self, request: Request) -> None:
        """To another prompt, so that no sample is left unscored because the whole server is down."""
        if request.messages:
            self._chat.require_an_answer(request)
        else:
            self._complete(replace(request, tokens=request.tokens[:1]))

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

    @contextmanager
    def _expecting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Unusable(f"{self._server.url} does not answer with {what}") from None
