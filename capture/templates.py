"""Turns a conversation into the texts to replay: each assistant turn behind its own generation prompt."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .errors import Unusable
from .losses import check_prompts
from .rendering import Message, Renderer
from .turns import Ending, Turn, TurnFinder

FEW_TURNS = 8  # up to here, rendering every prefix costs little
MANY_TURNS = 24  # and up to here it costs less than splicing, for a template that rewrites turns
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


class Rendered(NamedTuple):
    """A text for the model to read, and the turns to capture in it."""

    text: str
    turns: list[Turn]


@dataclass(frozen=True)
class Template:
    tokenizer: Any
    source: str | None  # in place of the tokenizer's own
    kwargs: Mapping[str, Any]
    date: datetime.date

    def chat(self, tools: Sequence[Any] | None) -> Renderer:
        """What renders messages with these tools, on the pinned date."""
        if not self.source and not self.tokenizer.chat_template:
            raise Unusable("the model has no chat template; name one with `chat_template`, or give `text` lines")
        source = self.tokenizer.get_chat_template(self.source, tools)
        source = _TODAY.sub(lambda call: json.dumps(self.date.strftime(call[2])), source)
        if re.search(r"strftime_now\s*\(", source):
            raise Unusable("the chat template reads today's date in a way that cannot be pinned; edit a copy of it")
        return Renderer(self.tokenizer, source, self.kwargs, tools)

    def render(self, messages: Sequence[Message], tools: Sequence[Any] | None) -> list[Rendered]:
        """The whole conversation, and apart from it each turn that it does not hold as the model had it."""
        renderer = self.chat(tools)
        replies = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        if not replies:
            return []
        finder = TurnFinder(renderer, messages, replies)
        check_prompts(renderer, messages, replies)
        whole = Rendered(finder.whole, [])
        apart = []
        for index, found in zip(replies, _find_turns(finder, replies), strict=True):
            if isinstance(found, Turn):
                whole.turns.append(found)
            elif whole.text.startswith(found.text):
                whole.turns.append(Turn(index, found.start, len(found.text)))
            else:
                apart.append(Rendered(found.text, [Turn(index, found.start, len(found.text))]))
        return [*apart, whole] if whole.turns else apart


def _find_turns(finder: TurnFinder, replies: Sequence[int]) -> Sequence[Turn | Ending]:
    if len(replies) > FEW_TURNS and (turns := finder.stitched_turns()):
        return turns
    if len(replies) > MANY_TURNS and (endings := finder.spliced_endings()):
        return endings
    return [finder.ending(index) for index in replies]
