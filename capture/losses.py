"""Finds what a chat template leaves out of a prompt or of a reply. It may reword a part, but not lose it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .errors import Unusable
from .reasoning import FIELD, after_prompt, has_tags, opening_of, reasoning_of, without_reasoning
from .rendering import MARK, QUESTION, Message, Renderer, function_of, with_function

TEXT = "the text of assistant message {index}"
REASONING = "the reasoning of assistant message {index}"

_NUMBERED_MARK = re.compile(MARK.format(r"(\d+)"))
_WORD = re.compile(r"[A-Za-z0-9]+")  # what no way of quoting a string changes


def refusal(part: str) -> Unusable:
    return Unusable(f"the chat template would drop {part}; remove it, or name another `chat_template`")


class _Marks:
    """Numbered marks to put in the parts of a conversation, and then to look for in its render."""

    def __init__(self) -> None:
        self.parts: list[str] = []

    def new(self, part: str) -> str:
        self.parts.append(part)
        return MARK.format(len(self.parts) - 1)

    def first_missing(self, text: str, numbers: range) -> str | None:
        found = set(_NUMBERED_MARK.findall(text))
        return next((self.parts[number] for number in numbers if str(number) not in found), None)


def check_prompts(renderer: Renderer, messages: Sequence[Message], replies: Sequence[int]) -> None:
    """Refuses a conversation whose prompts would lack a tool, or a message that is not the assistant's.

    What a prompt holds can depend on the role that it follows, so the last prompt after each role is read.
    """
    marks = _Marks()
    tools = []
    for tool in renderer.tools or ():
        name = function_of(tool)["name"]
        tools.append(with_function(tool, name=name + marks.new(f"the entry in `tools` '{name}'")))
    marked = replace(renderer, tools=tools or renderer.tools)
    probe = []
    counts = [len(marks.parts)]  # of the marks before each message
    for index, message in enumerate(messages):
        if message["role"] != "assistant":
            part = f"the text of {message['role']} message {index}"
            message = {**message, "content": marks.new(part) + message["content"] + marks.new(part)}
        probe.append(message)
        counts.append(len(marks.parts))
    last_after = {messages[index - 1]["role"]: index for index in replies if index}
    for index in sorted(last_after.values()):
        if part := marks.first_missing(marked.text(probe[:index], prompt=True), range(counts[index])):
            raise refusal(f"{part} from the prompt of message {index}")
    unseen = range(counts[replies[-1]] if last_after else 0, counts[-1])
    if unseen and (part := marks.first_missing(marked.text(probe), unseen)):
        raise refusal(part)


def always_dropped(renderer: Renderer, reply: Message) -> str | None:
    """A part that the template drops from any reply with the same parts, where `{index}` stands for its number.

    Marks settle this, since a short text could be found in the render by chance.
    """
    marks = _Marks()
    probe = without_reasoning(reply)
    if reasoning_of(reply):
        probe[FIELD] = marks.new(REASONING)
    if reply["content"].strip():
        probe["content"] = marks.new(TEXT)
    calls = []
    for call in reply.get("tool_calls") or ():
        function = function_of(call)
        name = function["name"] + marks.new(_call_part(function))
        arguments = function.get("arguments") and {"key": marks.new(_arguments_part(function))}
        calls.append(with_function(call, name=name, arguments=arguments or {}))
    if calls:
        probe["tool_calls"] = calls
    try:
        return marks.first_missing(renderer.text([QUESTION, probe]), range(len(marks.parts)))
    except Unusable:  # the template wants more of the conversation, so only the reply's own text can tell
        return None


def lost_part(prompt: str, reply: Message, written: str) -> str | None:
    """A part of the reply that `written` lacks, whitespace apart, where `{index}` stands for its number."""
    reasoning = reasoning_of(reply).strip()
    text = after_prompt(prompt, reply["content"]).strip()
    if not reasoning and opening_of(prompt) and has_tags(reply["content"]):
        # The text goes on with the block that the prompt opened, so the template may put none before it.
        if not _squeezed(written).startswith(_squeezed(text)):
            return TEXT
    elif not _in_order([reasoning, text], written):
        if _squeezed(reasoning) not in _squeezed(written):
            return REASONING
        if not _in_order([_squeezed(reasoning), _squeezed(text)], _squeezed(written)):
            return TEXT
    functions = [function_of(call) for call in reply.get("tool_calls") or ()]
    position = 0
    for function in functions:
        position = written.find(function["name"], position) + 1
        if not position:
            return _call_part(function)
        if not _holds_arguments(function.get("arguments"), written):
            return _arguments_part(function)
    return None


def _holds_arguments(arguments: Any, written: str) -> bool:
    if isinstance(arguments, str):  # a malformed call, which must not be quoted as if it were a JSON string
        quoted = json.dumps(arguments, ensure_ascii=False)
        return not arguments or (arguments.strip() in written and quoted not in written)
    values = list(_values(arguments))
    if _in_order(_WORD.findall(" ".join(values)), written):
        return True
    return all(_in_order(_WORD.findall(value), written) for value in values)  # some templates sort the keys


def _values(value: Any) -> Iterator[str]:
    """The keys, strings and numbers. Templates spell true, false and null in their own ways."""
    if isinstance(value, dict):
        yield from _values(list(value.items()))
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from _values(entry)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _in_order(pieces: Sequence[str], text: str) -> bool:
    position = 0
    for piece in pieces:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _call_part(function: Message) -> str:
    return f"message {{index}}'s entry in `tool_calls` '{function['name']}'"


def _arguments_part(function: Message) -> str:
    return f"the arguments of {_call_part(function)}"
