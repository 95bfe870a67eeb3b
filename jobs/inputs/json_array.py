"""The items of a file that is one JSON array, read one at a time, since a log of votes can be gigabytes of it."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

CHUNK = 1 << 20
_SPACE = re.compile(r"\s*")
_decode = json.JSONDecoder().raw_decode


class _Buffer:
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not a space, or '' at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # pyright: ignore[reportOptionalMemberAccess]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self) -> str:
        mark = self.peek()
        self._at += len(mark)
        return mark

    def value(self, longest: int) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:  # perhaps only because the rest has not been read yet
                if len(self._text) - self._at > longest:
                    raise ValueError(f"{error.msg}, or it has over {longest:,} characters") from None
                if not self._read_more():
                    raise

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        more = io.StringIO()
        while more.tell() < max(CHUNK, len(rest)) and (piece := next(self._pieces, "")):
            more.write(piece)
        self._text = rest + more.getvalue()
        self._at = 0
        return bool(more.tell())


def array_items(pieces: Iterator[str], longest: int) -> Iterator[Any]:
    """The array's objects, each of at most about `longest` characters. Raises ValueError where it is not valid."""
    buffer = _Buffer(pieces)
    buffer.take()
    mark = buffer.take() if buffer.peek() == "]" else ","
    while mark == ",":
        yield buffer.value(longest)
        mark = buffer.take()
    if mark != "]":
        raise ValueError("Expecting ',' or ']'")
    if buffer.peek():
        raise ValueError("there is more after the array's end")
