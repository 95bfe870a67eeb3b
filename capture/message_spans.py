"""Finds the messages that are not the assistant's in the prompts that hold them, and where a message's text ends."""

import re
from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import NamedTuple

from .errors import Unusable
from .losses import check_prompts
from .rendering import MARK, QUESTION, Message, Renderer, common_length
from .templates import FEW_TURNS, Rendered
from .turns import Turn

_OPEN = MARK.format("open")
_CLOSE = MARK.format("close")
_WHOLE_MARKERS = re.compile(r".*[\s>\]]", re.DOTALL)


class _Excerpt(NamedTuple):
    """Some of the messages before a reply, whose own prompt ends as that reply's does."""

    messages: Sequence[Message]
    prompt: str
    whole_length: int  # of the reply's prompt


def with_messages(
    renderer: Renderer, messages: Sequence[Message], wanted: Sequence[int], texts: Sequence[Rendered]
) -> tuple[list[Rendered], dict[int, int]]:
    """`texts` and more, with a turn for each wanted message; and where the text of each of those ends.

    The model read a message in the prompt of the next reply, whether or not that reply was ever written.
    """
    replies = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    if wanted and (not replies or wanted[-1] > replies[-1]):
        replies.append(len(messages))
    if wanted:
        check_prompts(renderer, messages, replies)
    hosts = [Rendered(text.text, list(text.turns)) for text in texts]
    text_ends = {}
    excerpts, longest = _stitched(renderer, messages, replies) if len(wanted) > FEW_TURNS else ({}, "")
    for index in reversed(wanted):  # the longest prompt first, since it may hold the others
        reply = replies[bisect(replies, index)]
        if reply in excerpts:
            earlier, shown, length = excerpts[reply]
            prompt = longest[:length]
        else:
            earlier = messages[:reply]
            prompt = shown = renderer.text(earlier, prompt=True)
        place = index - reply + len(earlier)
        start, text_end = (at + len(prompt) - len(shown) for at in _text_range(renderer, earlier, place, shown, index))
        host = next((host for host in hosts if host.text.startswith(prompt)), None)
        if host is None:
            host = Rendered(prompt, [])
            hosts.append(host)
        marker = _marker(renderer, earlier[: place + 1], prompt[text_end:])
        host.turns.append(Turn(index, start, text_end + len(marker)))
        text_ends[index] = text_end
    hosts.sort(key=lambda host: len(host.text))
    return [Rendered(host.text, sorted(host.turns)) for host in hosts], text_ends


def reply_text_end(renderer: Renderer, text: str, turn: Turn) -> int:
    """Where the end-of-turn marker of an assistant's turn begins."""
    written = text[turn.start : turn.end]
    marker = renderer.reply_ending
    if marker and written.endswith(marker):
        return turn.end - len(marker)
    # A tool call may have a marker of its own, and so may a reply that is not the last.
    specials = [token.content for token in renderer.tokenizer.added_tokens_decoder.values() if token.special]
    while found := next((x for x in specials if written.rstrip().endswith(x)), None):
        written = written.rstrip().removesuffix(found)
    return turn.start + len(written)


def _stitched(
    renderer: Renderer, messages: Sequence[Message], replies: Sequence[int]
) -> tuple[dict[int, _Excerpt], str]:
    """Each later reply's excerpt, and the last prompt. Rendering every prompt whole takes quadratic time.

    An excerpt is one exchange, right after the first prompt. There are none unless they spell out the last prompt,
    and the one half as far, a quarter as far and so on.
    """
    opening = messages[: replies[0]]
    parts = [[*opening, *messages[previous:reply]] for previous, reply in pairwise(replies)]
    try:
        first = renderer.text(opening, prompt=True)
        prompts = [renderer.text(part, prompt=True) for part in parts]
        checked = [len(parts) >> halvings for halvings in range(len(parts).bit_length())]
        wholes = {number: renderer.text(messages[: replies[number]], prompt=True) for number in checked}
    except Unusable:  # the template insists on an order of roles that an excerpt breaks
        return {}, ""
    pieces = [first, *(prompt.removeprefix(first) for prompt in prompts)]
    longest = "".join(pieces)
    lengths = list(accumulate(map(len, pieces)))
    grows = all(prompt.startswith(first) for prompt in prompts)
    if not grows or any(whole != longest[: lengths[number]] for number, whole in wholes.items()):
        return {}, ""
    return dict(zip(replies[1:], map(_Excerpt, parts, prompts, lengths[1:]), strict=True)), longest


def _text_range(
    renderer: Renderer, messages: Sequence[Message], index: int, prompt: str, number: int
) -> tuple[int, int]:
    """From what stands before and after it, since the template may trim or quote the text itself.

    `number` is its index in the whole conversation.
    """
    message = messages[index]
    marked = {**message, "content": _OPEN + message["content"] + _CLOSE}
    probe = renderer.text([*messages[:index], marked, *messages[index + 1 :]], prompt=True)
    before, _, rest = probe.partition(_OPEN)
    _, found, after = rest.partition(_CLOSE)
    if not (found and prompt.startswith(before) and prompt[len(before) :].endswith(after)):
        raise Unusable(
            f"the chat template writes {message['role']} message {number} in a way that depends on its text, "
            "so its span cannot be found; remove it, or name another `chat_template`"
        )
    return len(before), len(prompt) - len(after)


def _marker(renderer: Renderer, messages: Sequence[Message], following: str) -> str:
    """What the template writes after the last message's text, as far as the prompt has it too."""
    ending = None
    with suppress(Unusable):  # some templates refuse a system message that stands alone
        ending = _ending(renderer, messages)
    if ending is None:
        ending = _ending(renderer, [QUESTION]) or ""
    if following.startswith(ending):
        return ending
    shared = _WHOLE_MARKERS.match(ending[: common_length(ending, following)])
    return shared[0] if shared else ""


def _ending(renderer: Renderer, messages: Sequence[Message]) -> str | None:
    *earlier, last = messages
    _, found, ending = renderer.text([*earlier, {**last, "content": last["content"] + _CLOSE}]).partition(_CLOSE)
    return ending if found else None
