"""Keeps each reply as it ends, so that a call that is made again asks only for those that it lacks."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from .backend import FAILED, TOO_LONG, Backend, Reply, Request, Then


class ReplyStore(Protocol):
    def stored(self) -> Mapping[str, Any]: ...

    def add(self, key: str, value: Any) -> Future:
        """From any thread. The future ends when the value is durable."""
        ...


class KeptReplies:
    """A backend's `run`, through a store."""

    def __init__(self, backend: Backend, store: ReplyStore) -> None:
        self._backend, self._store = backend, store
        self.context, self.facts = backend.context, backend.facts
        # A shard's receipt names one engine and device, so another's replies are not taken.
        self._engine = [backend.facts[name] for name in ("engine", "version", "device", "dtype")]

    def run(self, requests: Sequence[Request], then: Then) -> None:
        stored = self._store.stored()

        def first_unanswered(request: Request | None) -> Request | None:
            while request and stored and (kept := stored.get(self._key(request))):
                self.facts |= {name: fact for name, fact in kept["facts"].items() if name not in self.facts}
                request = then(request, Reply(**kept["reply"]))
            return request

        unanswered = list(filter(None, map(first_unanswered, requests)))
        self._backend.run(unanswered, lambda request, reply: first_unanswered(then(request, reply)), self._keep)

    def _keep(self, request: Request, reply: Reply) -> None:
        if reply.finish_reason in (TOO_LONG, FAILED):  # it cost nothing, and a mended server may answer
            return
        durable = self._store.add(self._key(request), {"reply": vars(reply), "facts": dict(self.facts)})
        if self.facts["engine"] == "server":  # it was paid for, and only its own thread waits
            durable.result()

    def _key(self, request: Request) -> str:
        form = request.form and request.form.pattern
        asked = [self._engine, request.key, list(request.tokens), request.messages, request.settings, form]
        return hashlib.sha256(json.dumps(asked).encode()).hexdigest()
