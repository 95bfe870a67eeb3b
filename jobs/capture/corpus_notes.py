"""What a user must know of the turns that a corpus gave."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...cluster.messages import counted

NOTED = ("unanswered", "last_prompt_unread")  # keys that a corpus's `about` has only where they apply


def prompt_notes(name: str, about: Mapping[str, Any]) -> Iterator[str]:
    if about.get("unanswered"):
        yield f"{name} has no assistant turn, so every pooling of it is each prompt's last token."
    if count := about.get("last_prompt_unread"):
        yield (
            f"In {counted(count, 'conversation')} of {name} the last user message has no reply, so `prompt_end` is of "
            "an earlier prompt. To read the last, add an empty assistant message."
        )
