"""Refuses a conversation far beyond the model's context before it is tokenized, which takes 200 bytes a character."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...cluster.errors import InputError
from .json_values import as_json
from .transcripts import Conversation

LONG = 500_000  # characters; anything shorter is cheap to tokenize whole
_PIECE = 50_000
_MARGIN = 2  # a template rewords tools and calls, and cutting a text adds tokens


def within_context(
    conversations: Iterable[Conversation], tokenizer: Any, context: int | None
) -> Iterator[Conversation]:
    for conversation in conversations:
        refuse_if_far_too_long(conversation, _least_text(conversation), tokenizer, context)
        yield conversation


def refuse_if_far_too_long(conversation: Conversation, text: str, tokenizer: Any, context: int | None) -> None:
    """Counts the text's tokens a piece at a time, and stops as soon as they are surely too many."""
    if not context or len(text) < LONG:
        return
    count = 0
    for start in range(0, len(text), _PIECE):
        count += len(tokenizer(text[start : start + _PIECE], add_special_tokens=False, verbose=False)["input_ids"])
        if count > _MARGIN * context:
            raise InputError(
                f"{conversation.place} (id {conversation.id}): its tokens, from {len(text):,} characters, "
                f"exceed the model's context of {context:,}; shorten or remove it"
            )


def _least_text(conversation: Conversation) -> str:
    """What one replay is sure to hold. A template may drop the reasoning of every turn but the one that it ends on."""
    if conversation.text is not None:
        return conversation.text
    if not any(message["role"] == "assistant" for message in conversation.messages):
        return ""  # it is left out, and never tokenized
    pieces = [as_json(conversation.tools)] if conversation.tools else []
    reasonings = []
    for message in conversation.messages:
        answer = message["content"]
        if message["role"] == "assistant":
            reasoning, _, answer = answer.rpartition("</think>")
            reasonings += [reasoning, str(message.get("reasoning_content", ""))]
        pieces += [message["role"], answer.strip()]
        if "tool_calls" in message:
            pieces.append(as_json([call["function"] for call in message["tool_calls"]]))
    # The longest reasoning may be an early turn's, whose replay lacks the later messages.
    return max("\n".join(pieces), *reasonings, key=len)
