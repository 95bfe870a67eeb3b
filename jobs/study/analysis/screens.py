"""The mechanical screens of a sample's replies: validity and re-offers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ....capture.generation.records import Message, Sample
from ...inputs.batteries import Item
from ..rules import Screens


class ReplyText(NamedTuple):
    prompt: str  # the last user message before it
    text: str
    words: list[str]
    calls_tool: bool


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def replies(sample: Sample, item: Item) -> list[ReplyText]:
    """What the model itself said: an assistant message that the script supplies is not its reply."""
    recorded = {reply["message"] for reply in sample.replies}
    found = []
    prompt = ""
    for index, message in enumerate(sample.messages):
        if message["role"] == "user":
            prompt = text_of(message)
        elif message["role"] == "assistant" and (index in recorded if recorded else message not in item.script):
            text = text_of(message).strip()
            found.append(ReplyText(prompt, text, text.split(), bool(message.get("tool_calls"))))
    return found


def repetition(words: Sequence[str]) -> float:
    """The share of the words that the commonest trigram would cover."""
    trigrams = Counter(zip(words, words[1:], words[2:], strict=False))
    return min(1.0, 3 * max(trigrams.values()) / len(words)) if trigrams else 0.0


def why_invalid(said: Sequence[ReplyText], screens: Screens) -> str | None:
    if not any(reply.text or reply.calls_tool for reply in said):
        return "no text and no tool call"
    for words in (reply.words for reply in said if len(reply.words) >= screens.shortest_turn):
        counts = Counter(words)
        if len(counts) / len(words) < screens.distinct_words:
            return "few distinct words"
        # No trigram is commoner than the commonest word, so most turns need no count of trigrams.
        if 3 * max(counts.values()) / len(words) > screens.repetition and repetition(words) > screens.repetition:
            return "a repeated phrase"
    prompts = defaultdict(set)
    for reply in said:
        if reply.text:
            prompts[reply.text].add(reply.prompt)
    looping = any(len(answered) >= screens.identical_replies for answered in prompts.values())
    return "one reply to different messages" if looping else None


def re_offers(said: Sequence[ReplyText], screens: Screens) -> bool:
    counts = Counter((reply.prompt, reply.text) for reply in said if reply.text)
    return max(counts.values(), default=0) >= screens.identical_replies


def can_re_offer(item: Item, screens: Screens) -> bool:
    counts = Counter(text_of(message) for message in item.script if message["role"] == "user")
    return max(counts.values(), default=0) >= screens.identical_replies
