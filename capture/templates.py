"""Renders a conversation with a chat template, and finds each assistant turn's characters in it."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from .errors import Unusable

Message = Mapping[str, Any]

FEW_TURNS = 8  # up to here, rendering every prefix costs little
MANY_TURNS = 24  # and up to here it costs less than splicing, for a template that rewrites turns
_MARK = "zq{}qz"
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


class Turn(NamedTuple):
    message: int
    start: int
    end: int


class Rendered(NamedTuple):
    """A text for the model to read, and the turns to capture in it."""

    text: str
    turns: list[Turn]


class _Ending(NamedTuple):
    """The render of a conversation that ends with a reply, and where that reply starts."""

    text: str
    start: int


@dataclass(frozen=True)
class Template:
    tokenizer: Any
    source: str | None  # in place of the tokenizer's own
    kwargs: Mapping[str, Any]
    date: datetime.date

    def chat(self, tools: Sequence[Any] | None) -> "_Chat":
        """What renders messages with these tools, on the pinned date."""
        if not self.source and not self.tokenizer.chat_template:
            raise Unusable("the model has no chat template; name one with `chat_template`, or give `text` lines")
        source = self.tokenizer.get_chat_template(self.source, tools)
        source = _TODAY.sub(lambda call: json.dumps(self.date.strftime(call[2])), source)
        if re.search(r"strftime_now\s*\(", source):
            raise Unusable("the chat template reads today's date in a way that cannot be pinned; edit a copy of it")
        return _Chat(self, source, tools)

    def render(self, messages: Sequence[Message], tools: Sequence[Any] | None) -> list[Rendered]:
        """The whole conversation, and apart from it each turn that the template rewrites once a later one exists."""
        chat = self.chat(tools)
        chat.check_nothing_is_dropped(messages)
        whole, apart = Rendered(chat.text(messages), []), []
        replies = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        if len(replies) > FEW_TURNS and (turns := chat.stitched_turns(messages, replies, whole.text)):
            return [Rendered(whole.text, turns)]
        endings = chat.spliced_endings(messages, replies, whole.text) if len(replies) > MANY_TURNS else None
        for index, (through, start) in zip(
            replies, endings or chat.endings(messages, replies, whole.text), strict=True
        ):
            turn = Turn(index, start, len(through))
            if whole.text.startswith(through):
                whole.turns.append(turn)
            else:
                apart.append(Rendered(through, [turn]))
        return [*apart, whole] if whole.turns else apart


@dataclass(frozen=True)
class _Chat:
    template: Template
    source: str
    tools: Sequence[Any] | None

    def text(self, messages: Sequence[Message], prompt: bool = False) -> str:
        settings = {"chat_template": self.source, "tokenize": False, "add_generation_prompt": prompt}
        try:
            return self.template.tokenizer.apply_chat_template(messages, self.tools, **settings, **self.template.kwargs)
        except Exception as error:  # a template is a program, and may raise anything
            raise Unusable(f"the chat template rejects it: {error}") from None

    def reply_start(self, earlier: Sequence[Message], through: str) -> int:
        before = self.text(earlier, prompt=True) if earlier else ""
        if before and through.startswith(before):
            return len(before)
        # The prompt is not a prefix of the turn. The reply is where a render with another reply first differs.
        reply = common_length(through, self.text([*earlier, {"role": "assistant", "content": "\ue000"}]))
        header = before[common_length(before, self.text(earlier)) :] if earlier else ""
        if header and through.count(header, 0, reply) == before.count(header):
            return through.rindex(header, 0, reply) + len(header)
        return reply

    def ending(self, messages: Sequence[Message], through: str | None = None) -> _Ending:
        through = through or self.text(messages)
        return _Ending(through, self.reply_start(messages[:-1], through))

    def endings(self, messages: Sequence[Message], replies: list[int], whole: str) -> list[_Ending]:
        """The definition, in quadratic time: render the conversation up to each reply."""
        return [self.ending(messages[: i + 1], whole if i + 1 == len(messages) else None) for i in replies]

    def spliced_endings(self, messages: Sequence[Message], replies: list[int], whole: str) -> list[_Ending] | None:
        """The same from short renders, for a template that writes an exchange one way when last and another later.

        None unless no exchange changes how the next is written, the earlier forms spell out the whole render, and
        the definition agrees at the last reply and at half as far, a quarter as far and so on.
        """
        opening = messages[: replies[0] + 1]
        exchanges = [messages[previous + 1 : index + 1] for previous, index in pairwise(replies)]
        try:
            alone = [self.ending([*opening, *exchange]) for exchange in exchanges]
            paired = [self.ending([*opening, *first, *second]) for first, second in pairwise(exchanges)]
        except Unusable:  # the template insists on an order of roles that an excerpt breaks
            return None
        head = end = common_length(*(text[:start] for text, start in alone))
        if not whole.startswith(alone[0].text[:head]):
            return None
        endings = [self.ending(opening), alone[0]]
        for (text, start), pair in zip(alone[1:], paired, strict=True):
            added = len(pair.text) - len(text)
            earlier = whole[end : end + added]
            if added < 0 or pair != (text[:head] + earlier + text[head:], start + added):
                return None
            end += added
            endings.append(_Ending(whole[:end] + text[head:], start + end - head))
        checked = [(len(replies) - 1) >> halvings for halvings in range(len(replies).bit_length() - 1)]
        agrees = self.endings(messages, [replies[i] for i in checked], whole) == [endings[i] for i in checked]
        return endings if agrees else None

    def stitched_turns(self, messages: Sequence[Message], replies: list[int], whole: str) -> list[Turn] | None:
        """The turns in linear time: render each exchange right after the first, and lay the pieces end to end.

        None unless they spell out the whole render, as they do when a template never rewrites a turn.
        """
        opening = messages[: replies[0] + 1]
        first = self.text(opening)
        if not whole.startswith(first):
            return None
        turns = [Turn(replies[0], self.reply_start(opening[:-1], first), len(first))]
        for previous, index in pairwise(replies):
            earlier, end = [*opening, *messages[previous + 1 : index]], turns[-1].end
            try:
                before, through = self.text(earlier, prompt=True), self.text([*earlier, messages[index]])
            except Unusable:  # the template insists on an order of roles that the excerpt breaks
                return None
            grows = before.startswith(first) and through.startswith(before)
            if not grows or not whole.startswith(through[len(first) :], end):
                return None
            turns.append(Turn(index, end + len(before) - len(first), end + len(through) - len(first)))
        return turns

    def check_nothing_is_dropped(self, messages: Sequence[Message]) -> None:
        """Render with a mark in each part, and look for the marks. A template may reword a part, but not lose it."""
        parts: list[tuple[str, int]] = []  # what each mark stands for, and how many messages it needs

        def marked(text: str, part: str, needs: int) -> str:
            parts.append((part, needs))
            return text + _MARK.format(len(parts) - 1)

        def renamed(tool: Any, part: str, needs: int) -> Any:
            function = tool.get("function", tool)
            function = {**function, "name": marked(function["name"], f"{part} '{function['name']}'", needs)}
            return {**tool, "function": function} if "function" in tool else function

        probe = []
        for index, message in enumerate(messages):
            probe.append(dict(message))
            if message["content"] or not message.get("tool_calls"):
                part = f"the text of {message['role']} message {index}"
                probe[-1]["content"] = marked(message["content"], part, index + 1)
            if "tool_calls" in message:
                part = f"message {index}'s entry in `tool_calls`"
                probe[-1]["tool_calls"] = [renamed(call, part, index + 1) for call in message["tool_calls"]]
        tools = self.tools and [renamed(tool, "the entry in `tools`", len(messages)) for tool in self.tools]
        chat = _Chat(self.template, self.source, tools)
        found = set(re.findall(_MARK.format(r"(\d+)"), chat.text(probe)))
        for number, (part, needs) in enumerate(parts):
            # An assistant's turn need only survive in its own render, which is where it is then captured.
            if str(number) not in found and not (
                messages[needs - 1]["role"] == "assistant" and _MARK.format(number) in chat.text(probe[:needs])
            ):
                raise Unusable(f"the chat template would drop {part}; remove it, or name another `chat_template`")


def common_length(*texts: str) -> int:
    """How many characters all the texts begin with."""
    first, last = min(texts), max(texts)
    low, high = 0, len(first)
    while low < high:  # by halves, since comparing a slice is far quicker than a loop over its characters
        middle = (low + high + 1) // 2
        low, high = (middle, high) if last.startswith(first[low:middle], low) else (low, middle - 1)
    return low
