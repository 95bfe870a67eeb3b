"""Applies a chat template, giving it reasoning and tool calls in the form that it reads."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .errors import Unusable
from .reasoning import FIELD, FIELDS, reasoning_of

Message = Mapping[str, Any]

MARK = "zq{}qz"  # stands in for a text, to see where a template puts it
QUESTION = {"role": "user", "content": MARK.format("question")}
_ARGUMENTS = {MARK.format("key"): MARK.format("value")}
# Mistral's templates insist on ids of nine letters and digits.
_CALL = {"id": "call00000", "type": "function", "function": {"name": "f", "arguments": _ARGUMENTS}}
CALLING_REPLY = {"role": "assistant", "content": "", "tool_calls": [_CALL]}


@dataclass(frozen=True)
class Renderer:
    tokenizer: Any
    source: str
    kwargs: Mapping[str, Any]
    tools: Sequence[Any] | None

    def text(self, messages: Sequence[Message], prompt: bool = False) -> str:
        return self._apply([self._adapted(message) for message in messages], prompt)

    @cached_property
    def reply_ending(self) -> str:
        """What the template writes after the text of a last reply."""
        mark = MARK.format("reply")
        _, found, ending = self.text([QUESTION, {"role": "assistant", "content": mark}]).rpartition(mark)
        return ending if found else ""

    def _apply(self, messages: Sequence[Message], prompt: bool = False) -> str:
        settings = {"chat_template": self.source, "tokenize": False, "add_generation_prompt": prompt}
        try:
            return self.tokenizer.apply_chat_template(messages, self.tools, **settings, **self.kwargs)
        except Exception as error:  # a template is a program, and may raise anything
            raise Unusable(f"the chat template rejects it: {error}") from None

    def _adapted(self, message: Message) -> Message:
        if len(message) == 2:  # a role and a text
            return message
        if reasoning := reasoning_of(message):
            message = {**message, **dict.fromkeys(self._reasoning_fields, reasoning)}
        if message.get("tool_calls") and self._wants_json_text:
            message = {**message, "tool_calls": [_with_json_text(call) for call in message["tool_calls"]]}
        return message

    @cached_property
    def _reasoning_fields(self) -> list[str]:
        if FIELD in self.source:
            return [FIELD]
        return [field for field in FIELDS if re.search(rf"""[.'"]{field}\b""", self.source)]

    @cached_property
    def _wants_json_text(self) -> bool:
        """Whether the template copies a call's arguments as text. Given an object, it raises or prints its repr."""

        def rendered(call: Message) -> str:
            try:
                return self._apply([QUESTION, {**CALLING_REPLY, "tool_calls": [call]}])
            except Unusable:
                return ""

        from_object = rendered(_CALL)
        if MARK.format("value") in from_object and repr(_ARGUMENTS) not in from_object:
            return False
        return json.dumps(_ARGUMENTS) in rendered(_with_json_text(_CALL))


def function_of(entry: Message) -> Message:
    """The part of a tool or a call that holds its name."""
    return entry.get("function", entry)


def with_function(entry: Message, **changes: Any) -> Message:
    function = {**function_of(entry), **changes}
    return {**entry, "function": function} if "function" in entry else function


def _with_json_text(call: Message) -> Message:
    arguments = function_of(call).get("arguments", {})
    if isinstance(arguments, str):
        return call
    return with_function(call, arguments=json.dumps(arguments, ensure_ascii=False, default=str))


def common_length(*texts: str) -> int:
    """How many characters all the texts begin with."""
    first, last = min(texts), max(texts)
    low, high = 0, len(first)
    while low < high:  # by halves, since comparing a slice is far quicker than a loop over its characters
        middle = (low + high + 1) // 2
        low, high = (middle, high) if last.startswith(first[low:middle], low) else (low, middle - 1)
    return low
