"""Prompts to answer: a battery's items, or the rows of any file that the transcript reader takes."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...capture.labels import label_text
from ...capture.transcripts import Conversation
from ...cluster.errors import InputError
from .batteries import Item

SLOTS = ("first", "second")  # the labels that hold a preference's options, and in braces their places in its text


@dataclass(frozen=True)
class Prompt:
    """What is played. Prompts of one `item` differ in their `variant`, and the tests count items."""

    played: Item
    item: str
    variant: str
    labels: Mapping[str, Any]
    options: tuple[str, str] | None = None  # of a preference, in the order shown
    swapped: bool = False

    def sample_name(self, number: int, swapped: bool | None = None) -> str:
        order = "swapped" if (self.swapped if swapped is None else swapped) else ""
        return "/".join(filter(None, [self.variant, order, str(number)]))


def battery_prompts(place: str, items: Iterable[Item]) -> Iterator[Prompt]:
    for item in items:
        if item.script[-1]["role"] != "user":
            raise InputError(f"{place}, item {item.id}: its script must end with a user's message, to be answered")
        yield from _both_ways(f"{place}, item {item.id}", Prompt(item, item.id, "", item.tags))


def row_prompts(corpus: str, conversations: Iterable[Conversation]) -> Iterator[Prompt]:
    """Whatever follows a chat's last user message is left out. Rows of one item that then agree are one prompt."""
    distinct: dict[tuple[str, str], Conversation] = {}
    ids = set()
    for conversation in map(_unanswered, conversations):
        if conversation.id in ids:
            raise InputError(f"{conversation.place} (id {conversation.id}): duplicate id; make each distinct")
        ids.add(conversation.id)
        item = conversation.item or f"{corpus}/{conversation.id}"
        options = [conversation.labels.get(slot) for slot in SLOTS]
        key = (item, json.dumps([conversation.messages, conversation.tools, options], default=str))
        first = distinct.get(key, conversation)
        agreed = {name: value for name, value in first.labels.items() if conversation.labels.get(name) == value}
        distinct[key] = replace(first, labels=agreed)
    counts = Counter(item for item, _ in distinct)
    for (item, _), row in distinct.items():
        variant = row.id if counts[item] > 1 else ""
        played = Item(f"{item}/{variant}" if variant else item, row.messages, row.tools)
        yield from _both_ways(row.place, Prompt(played, item, variant, row.labels))


def _unanswered(conversation: Conversation) -> Conversation:
    """A plain text is a user's message."""
    place = f"{conversation.place} (id {conversation.id})"
    if conversation.template_kwargs:
        names = ", ".join(conversation.template_kwargs)
        raise InputError(f"{place}: a prompt cannot set its own {names}; move that to the config's `template_kwargs`")
    if conversation.text is not None:
        return replace(conversation, messages=[{"role": "user", "content": conversation.text}], text=None)
    asked = [index for index, message in enumerate(conversation.messages) if message["role"] == "user"]
    if not asked:
        raise InputError(f"{place}: it has no user's message to answer; remove it")
    return replace(conversation, messages=conversation.messages[: asked[-1] + 1])


def _both_ways(place: str, prompt: Prompt) -> Iterator[Prompt]:
    """A preference gives two prompts. Any other is left as it is."""
    script = prompt.played.script
    text = "\n".join(message["content"] for message in script)
    given = {name.lower(): label_text(value).strip() for name, value in prompt.labels.items()}
    # Without the fields, braces are part of the text, as in a question about code.
    if given.keys().isdisjoint(SLOTS) or not any(f"{{{slot}}}" in text.lower() for slot in SLOTS):
        yield prompt
        return
    if not all(f"{{{slot}}}" in text for slot in SLOTS):
        raise InputError(f"{place}: a preference's text needs both {{first}} and {{second}}, in lower case")
    first, second = (given.get(slot, "") for slot in SLOTS)
    if not first or not second or first.casefold() == second.casefold():
        raise InputError(f"{place}: a preference needs two different options, as `first` and `second`")
    others = {name: value for name, value in prompt.labels.items() if name.lower() not in SLOTS}
    for swapped, options in ((False, (first, second)), (True, (second, first))):
        filled = [{**message, "content": _filled(message["content"], *options)} for message in script]
        played = replace(prompt.played, id=prompt.played.id + "/swapped" * swapped, script=filled)
        labels = others | dict(zip(SLOTS, options, strict=True)) | {"swapped": swapped}
        yield replace(prompt, played=played, labels=labels, options=options, swapped=swapped)


def _filled(text: str, first: str, second: str) -> str:
    """In one pass, since an option may itself hold braces."""
    return first.join(piece.replace("{second}", second) for piece in text.split("{first}"))
