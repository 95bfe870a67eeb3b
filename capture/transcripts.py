"""Conversations to replay, whatever file or stage they came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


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

    @property
    def prefix(self) -> str:
        """Where its tokenized shards are stored, and the name of their unit."""
        return f"inputs/{'pairs' if self.pairs else 'corpora'}/{self.name}"
