"""Gives each assistant turn of a conversation behind its own generation prompt, in linear time where that is safe."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .errors import Unusable
from .rendering import Message, Renderer, common_length
from .replies import ReplyWriter


class Turn(NamedTuple):
    message: int
    start: int
    end: int


class Ending(NamedTuple):
    """A generation prompt followed by its reply, and where that reply starts."""

    text: str
    start: int


class TurnFinder:
    """`whole` is the render of the conversation, and `replies` are the indices of its assistant messages."""

    def __init__(self, renderer: Renderer, messages: Sequence[Message], replies: Sequence[int]) -> None:
        self._renderer = renderer
        self._writer = ReplyWriter(renderer)
        self._messages = messages
        self._replies = replies
        self._opening = messages[: replies[0] + 1]
        self.whole = renderer.text(messages)

    def ending(self, index: int) -> Ending:
        """The definition, which takes quadratic time for all replies: render the conversation up to this one."""
        through = self.whole if index + 1 == len(self._messages) else None
        return self._last_ending(self._messages[: index + 1], through)

    def spliced_endings(self) -> list[Ending] | None:
        """The endings from short renders, for a template that writes an exchange one way when last and another later.

        None unless no exchange changes how the next is written, the earlier forms spell out the whole render, and
        the definition agrees at the last reply and at half as far, a quarter as far and so on.
        """
        opening, replies, whole = self._opening, self._replies, self.whole
        exchanges = [self._messages[previous + 1 : index + 1] for previous, index in pairwise(replies)]
        try:
            alone = [self._last_ending([*opening, *exchange]) for exchange in exchanges]
            paired = [self._last_ending([*opening, *first, *second]) for first, second in pairwise(exchanges)]
        except Unusable:  # an excerpt breaks the template's order of roles, or the definition will name the message
            return None
        head = common_length(whole, *(text[:start] for text, start in alone + paired))
        end = head
        endings = [self.ending(replies[0]), alone[0]]
        for (text, start), pair in zip(alone[1:], paired, strict=True):
            added = len(pair.text) - len(text)
            earlier = whole[end : end + added]
            if added < 0 or pair != (text[:head] + earlier + text[head:], start + added):
                return None
            end += added
            endings.append(Ending(whole[:end] + text[head:], start + end - head))
        checked = [(len(replies) - 1) >> halvings for halvings in range(len(replies).bit_length() - 1)]
        return endings if all(self.ending(replies[i]) == endings[i] for i in checked) else None

    def stitched_turns(self) -> list[Turn | Ending] | None:
        """Render each exchange right after the first, and lay the pieces end to end.

        None unless they spell out the whole render, as they do when a template never rewrites a turn. A reply that
        the whole render holds only a part of is given as an ending of its own.
        """
        messages, replies, whole = self._messages, self._replies, self.whole
        first = self._renderer.text(self._opening)
        if not whole.startswith(first):
            return None
        turns = []
        end = len(first)
        for previous, index in pairwise(replies):
            earlier = [*self._opening, *messages[previous + 1 : index]]
            try:
                prompt = self._renderer.text(earlier, prompt=True)
                through = self._renderer.text([*earlier, messages[index]])
            except Unusable:  # the template insists on an order of roles that the excerpt breaks
                return None
            grows = prompt.startswith(first) and through.startswith(prompt)
            if not grows or not whole.startswith(through[len(first) :], end):
                return None
            turns.append((Turn(index, end + len(prompt) - len(first), end + len(through) - len(first)), prompt))
            end += len(through) - len(first)
        if self._renderer.text(messages[: replies[-1]], prompt=True) != whole[: turns[-1][0].start]:
            return None
        return [self._last_ending(self._opening, first), *(self._completed(turn, prompt) for turn, prompt in turns)]

    def _completed(self, turn: Turn, short_prompt: str) -> Turn | Ending:
        reply = self._messages[turn.message]
        if self._writer.is_whole(short_prompt, reply, self.whole[turn.start : turn.end]):
            return turn
        return Ending(self.whole[: turn.start] + self._writer.write(short_prompt, reply, turn.message), turn.start)

    def _last_ending(self, messages: Sequence[Message], through: str | None = None) -> Ending:
        *earlier, reply = messages
        through = through or self._renderer.text(messages)
        if earlier:
            prompt = self._renderer.text(earlier, prompt=True)
            start = len(prompt)
        else:
            prompt = self._writer.prompt_of_first_message()
            start = common_length(prompt, through)
        if through.startswith(prompt[:start]) and self._writer.is_whole(prompt[:start], reply, through[start:]):
            return Ending(through, start)
        return Ending(prompt + self._writer.write(prompt, reply, len(earlier)), len(prompt))
