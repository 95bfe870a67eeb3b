"""The text that a voter was shown, for a batch of a log's answers, prompts or conversations."""

import json
from typing import Any

import pyarrow as pa

ASSISTANTS = ("assistant", "model", "gpt", "bot", "ai")
OTHER_ROLES = ("system", "developer", "tool")
TEXT_PARTS = (None, "text", "output_text", "input_text")
REASONING_PARTS = ("reasoning", "reasoning_text", "thinking", "redacted_thinking")


def shown_text(content: Any) -> str:
    """Of a text, a part or a list of either. Reasoning, images and tool calls are no part of the answer's text."""
    if content is None:
        return ""
    if isinstance(content, list):
        return "".join(map(shown_text, content))
    if not isinstance(content, dict):
        return str(content)
    kind = content.get("type")
    if kind in TEXT_PARTS and "text" in content:
        return shown_text(content["text"])
    if kind in TEXT_PARTS or (content.get("text") and kind not in REASONING_PARTS):
        raise ValueError(f'cannot tell the text of a part of type {kind!r}; write {{"type": "text", "text": ...}}')
    return ""


def is_conversation(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(turn, dict) and "role" in turn for turn in cell)


def checked_conversation(cell: Any) -> list[dict[str, Any]]:
    if not is_conversation(cell):
        raise ValueError("expected a list of messages with role and content, as in JSON or Parquet")
    return cell


def answer_messages(cells: Any) -> list[str]:
    """Like the next two, it gives each cell as a JSON list of messages, or as nothing if it has no text."""
    return [_as_json([{"role": "assistant", "content": cell}]) for cell in _listed(cells)]


def prompt_messages(cells: Any) -> list[str]:
    return [_as_json(cell if is_conversation(cell) else [{"role": "user", "content": cell}]) for cell in _listed(cells)]


def conversation_messages(cells: Any) -> list[str]:
    """A conversation in which the assistant says nothing has no answer."""
    chats = [[] if cell is None else checked_conversation(cell) for cell in _listed(cells)]
    return [_as_json(chat) if any(map(_is_reply, chat)) else "" for chat in chats]


def _listed(cells: Any) -> list[Any]:
    return cells.to_pylist() if isinstance(cells, pa.Array) else cells


def _is_reply(turn: dict[str, Any]) -> bool:
    return _role(turn) == "assistant" and bool(shown_text(turn.get("content")).strip())


def _role(turn: dict[str, Any]) -> str:
    role = str(turn["role"]).lower()
    if role in ASSISTANTS:
        return "assistant"
    return role if role in OTHER_ROLES else "user"


def _as_json(chat: list[dict[str, Any]]) -> str:
    """Only roles and texts are kept, since a message's other keys may name its model or hold its rating."""
    messages = [{"role": _role(turn), "content": shown_text(turn.get("content")).strip()} for turn in chat]
    return json.dumps(messages) if any(message["content"] for message in messages) else ""
