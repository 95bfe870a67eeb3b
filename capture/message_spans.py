"""Finds the messages that are not the assistant's in the prompts that hold them, and where a message's text ends."""

import re
from collections.abc import Sequence
from contextlib import suppress

from .errors import Unusable
from .losses import check_prompts
from .rendering import MARK, QUESTION, Message, Renderer, common_length
from .templates import Rendered
from .turns import Turn

_OPEN = MARK.format("open")
_CLOSE = MARK.format("close")
_WHOLE_MARKERS = re.compile(r".*[\s>\]]", re.DOTALL)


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
    for index in reversed(wanted):  # the longest prompt first, since it may hold the others
        earlier = messages[: next(reply for reply in replies if reply > index)]
        prompt = renderer.text(earlier, prompt=True)
        start, text_end = _text_range(renderer, earlier, index, prompt)
        host = next((host for host in hosts if host.text.startswith(prompt)), None)
        if host is None:
            host = Rendered(prompt, [])
            hosts.append(host)
        marker = _marker(renderer, messages[: index + 1], prompt[text_end:])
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


def _text_range(renderer: Renderer, messages: Sequence[Message], index: int, prompt: str) -> tuple[int, int]:
    """From what stands before and after it, since the template may trim or quote the text itself."""
    message = messages[index]
    marked = {**message, "content": _OPEN + message["content"] + _CLOSE}
    probe = renderer.text([*messages[:index], marked, *messages[index + 1 :]], prompt=True)
    before, _, rest = probe.partition(_OPEN)
    _, found, after = rest.partition(_CLOSE)
    if not (found and prompt.startswith(before) and prompt[len(before) :].endswith(after)):
        raise Unusable(
            f"the chat template writes {message['role']} message {index} in a way that depends on its text, "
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
