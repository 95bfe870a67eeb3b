"""A stand-in on loopback for a hosted reasoning model, with the faults of one, that counts what it is paid for."""

import json
import threading
import time
import zlib
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Answer = tuple[int, dict[str, Any]]


class HostedJudge(ThreadingHTTPServer):
    """It rejects `max_tokens` and `temperature`, and first fails every fifth prompt inside an HTTP 200."""

    request_queue_size = 256

    def __init__(self, limited_seconds: float = 0, reply_seconds: float = 0, filters: int | None = None) -> None:
        """The rate limit begins with the third reply. It `filters` the prompt that arrives in that place."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.reply_seconds = reply_seconds
        self.replies: Counter[str] = Counter()  # by prompt
        self.faults: Counter[str] = Counter()  # by kind
        self._limited_seconds, self._filters = limited_seconds, filters
        self._limit_ends: float | None = None
        self._places: dict[str, int] = {}
        self._answering = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, body: dict[str, Any]) -> Answer:
        prompt = body["messages"][-1]["content"]
        with self._answering:
            if fault := self._fault(body, prompt):
                return fault
            self.replies[prompt] += 1
        time.sleep(self.reply_seconds)
        fields = body["response_format"]["json_schema"]["schema"]["properties"]
        scores = {name: _chosen(schema, prompt) for name, schema in fields.items()}
        return 200, {"choices": [{"finish_reason": "stop", "message": {"content": json.dumps(scores)}}]}

    def _fault(self, body: dict[str, Any], prompt: str) -> Answer | None:
        for name in ("top_k", "max_tokens", "temperature"):
            if name in body:
                return self._error(name, 400, f"Unsupported parameter: '{name}' is not supported with this model.")
        if self._limit_ends is None and self.replies.total() >= 2:
            self._limit_ends = time.monotonic() + self._limited_seconds
        if self._limit_ends and time.monotonic() < self._limit_ends:
            return self._error("rate_limit_exceeded", 429, "Too many requests this minute.")
        is_new = prompt not in self._places
        place = self._places.setdefault(prompt, len(self._places))
        if place == self._filters:
            return self._error("content_filter", 400, "The prompt triggered a content management policy.")
        return self._error("server_error", 200, "The provider went away.") if is_new and place % 5 == 1 else None

    def _error(self, code: str, status: int, message: str) -> Answer:
        self.faults[code] += 1
        return status, {"error": {"code": code, "message": message}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        assert isinstance(self.server, HostedJudge)
        with suppress(OSError, ValueError):  # the client was killed
            status, document = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            if status == 429:
                self.send_header("Retry-After", "1.5")
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are counted, not printed."""


def _chosen(schema: dict[str, Any], prompt: str) -> Any:
    values = schema.get("enum") or range(schema["minimum"], schema["maximum"] + 1)
    return values[zlib.crc32(prompt.encode()) % len(values)]
