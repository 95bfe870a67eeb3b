"""The characters that a voter was shown, for a batch of a log's answers or conversations."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .answer_texts import ASSISTANTS, checked_conversation, shown_text


def answer_lengths(cells: Any) -> Any:
    if isinstance(cells, pa.Array):
        if not pa.types.is_nested(cells.type):
            return pc.call_function("utf8_length", [cells.cast(pa.string())])
        cells = cells.to_pylist()
    return pa.array([None if cell is None else len(shown_text(cell)) for cell in cells], pa.int64())


def reply_lengths(cells: Any) -> Any:
    """Of all that the assistant wrote in each conversation."""
    if isinstance(cells, pa.Array):
        turn = getattr(cells.type, "value_type", None)
        if turn is not None and pa.types.is_struct(turn) and {"role", "content"} <= {field.name for field in turn}:
            return _columnar_reply_lengths(cells)
        cells = cells.to_pylist()
    return pa.array([None if chat is None else _reply_length(chat) for chat in cells], pa.int64())


def _columnar_reply_lengths(chats: Any) -> pa.Array:
    turns = chats.flatten()
    roles = pc.call_function("utf8_lower", [turns.field("role").cast(pa.string())])
    replies = pc.call_function("is_in", [roles], pc.SetLookupOptions(pa.array(ASSISTANTS)))
    sizes = answer_lengths(turns.field("content").filter(replies)).fill_null(0)
    owner = np.repeat(np.arange(len(chats)), np.asarray(chats.value_lengths().fill_null(0)))
    totals = np.bincount(owner[np.asarray(replies)], np.asarray(sizes), len(chats))
    return pa.array(totals, mask=np.asarray(chats.is_null()))


def _reply_length(chat: Any) -> int:
    replies = [turn for turn in checked_conversation(chat) if str(turn["role"]).lower() in ASSISTANTS]
    if replies and not any("content" in turn for turn in chat):
        raise ValueError("expected each message's text under content")
    return sum(len(shown_text(turn.get("content"))) for turn in replies)
