"""Between a battery's items, the dialogues that are generated from them, and the corpora that capture replays."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ...capture.generation.records import HASHED_SEEDS, Dialogue, Sample
from ...capture.transcripts import Conversation, Transcripts
from ..inputs.batteries import Item

MOST_SAMPLES = 10_000_000  # in one collection on one rung


def dialogues_of(items: Iterable[Item], samples: int, seed: int, seed_scheme: str = HASHED_SEEDS) -> list[Dialogue]:
    return [
        Dialogue(item.id, n, seed, item.script, item.tools, item.terminal_tools, item.exit_phrase, seed_scheme)
        for item in items
        for n in range(samples)
    ]


def by_phrase(item: Item, phrase: str | None) -> Item:
    """For a model whose template has no tools: the item without its tools, and a phrase in place of its exit."""
    if not phrase or not item.tools:
        return item
    told = "No tools are available here."
    told += f" To end the conversation, write {phrase}" if item.terminal_tools else ""
    first, *rest = item.script
    opening = (
        [{**first, "content": f"{first['content']}\n\n{told}"}]
        if first["role"] == "system"
        else [{"role": "system", "content": told}, first]
    )
    exit_phrase = phrase if item.terminal_tools else item.exit_phrase
    return replace(item, script=[*opening, *rest], tools=None, terminal_tools=(), exit_phrase=exit_phrase)


def corpus_of(name: str, content: str, samples: Callable[[], Iterable[Sample]]) -> Transcripts:
    def read() -> Iterator[Conversation]:
        return (Conversation(name, x.id, x.item, str(x.sample), x.messages, x.tools, None) for x in samples())

    return Transcripts(name, name, content, read)
