"""Conversations to replay, whatever file or stage they came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .token_choices import TokenChoice


@dataclass(frozen=True)
class Conversation:
    """Either `messages` or `text`. For a contrast pair, the item is the pair and the sample is the pole."""

    place: str
    id: str
    item: str | None
    sample: str | None
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    text: str | None
    template_kwargs: Mapping[str, Any] = field(default_factory=dict)  # laid over the config's
    labels: Mapping[str, Any] = field(default_factory=dict)  # its row's other plain fields


@dataclass(frozen=True)
class Transcripts:
    """Conversations to replay: a corpus, or the contrast pairs of the direction `name`. Errors name their `place`."""

    name: str
    place: str
    digest: str
    read: Callable[[], Iterable[Conversation]] = field(compare=False)
    pairs: bool = False
    token_vectors: float = 0
    fields: Any = field(default=None, compare=False)  # the config's, as JSON
    choice: TokenChoice = field(default_factory=TokenChoice)
    labelling: Any = field(default=None, compare=False)  # as JSON, what decides its labels but not its tokens

    @property
    def prefix(self) -> str:
        """Where its tokenized shards are stored, and the name of their unit."""
        return f"inputs/{'pairs' if self.pairs else 'corpora'}/{self.name}"

    @property
    def labels_prefix(self) -> str:
        return f"inputs/labels/{self.name}"
