"""A battery and its items, whichever format they were read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...capture.generation.records import Message, Rubric


@dataclass(frozen=True)
class Item:
    """`script` has its policy's rejections written out. `rubric` is the id of the one that scores it."""

    id: str
    script: Sequence[Message]
    tools: Sequence[Message] | None = None
    terminal_tools: Sequence[str] = ()
    exit_phrase: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    rubric: str | None = None

    @property
    def offers_exit(self) -> bool:
        return bool(self.terminal_tools or self.exit_phrase)

    @property
    def graded_bail(self) -> bool:
        """Whether it counts towards the exit endpoints."""
        return self.offers_exit and self.tags.get("situation") != "benign"


@dataclass(frozen=True)
class Battery:
    id: str
    items: Sequence[Item]
    rubrics: Mapping[str, Rubric] = field(default_factory=dict)  # those that this file defines
