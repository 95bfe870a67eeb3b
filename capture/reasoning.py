"""A reply's reasoning: the fields that hold it, and the <think> tags that a prompt or a reply may write."""

import re
from collections.abc import Mapping
from typing import Any

OPEN = "<think>"
CLOSE = "</think>"
FIELD = "reasoning_content"
FIELDS = (FIELD, "thinking", "reasoning", "thought", "thoughts", "reasoning_text")

_OPENING = re.compile(rf"\s*{OPEN}")
_EMPTY_BLOCK = re.compile(rf"\s*{OPEN}\s*{CLOSE}\s*")
_TAIL = 64  # characters: a tag, and the whitespace that a template puts after it


def reasoning_of(message: Mapping[str, Any]) -> str:
    for field in FIELDS:
        value = message.get(field)
        if isinstance(value, str) and value.strip():
            return value
    return ""


def without_reasoning(message: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in message.items() if key not in FIELDS}


def in_tags(reasoning: str) -> str:
    return f"{OPEN}\n{reasoning.strip()}\n{CLOSE}\n\n"


def has_tags(text: str) -> bool:
    """Whether a reply's text holds its own reasoning. The opening tag may have been the prompt's."""
    return CLOSE in text or bool(_OPENING.match(text))


def opening_of(prompt: str) -> str:
    """The tag and whitespace with which a prompt opens the reasoning, or nothing."""
    _, tag, after = prompt[-_TAIL:].rpartition(OPEN)
    return tag + after if tag and not after.strip() else ""


def without_empty_block(text: str) -> str:
    block = _EMPTY_BLOCK.match(text)
    return text[block.end() :] if block else text


def after_prompt(prompt: str, reply: str) -> str:
    """The reply less what the prompt has written for it: an opening tag, or a whole empty block."""
    if prompt[-_TAIL:].rstrip().endswith(CLOSE):
        return without_empty_block(reply)
    opening = opening_of(prompt)
    if opening and (tag := _OPENING.match(reply)):
        return reply[tag.end() :].removeprefix(opening.removeprefix(OPEN))
    return reply
