"""Some of the turns of corpora that are already tokenized: a subsample for the floor, or the final turns alone."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from .packing import TokenSequence
from .shards import SERIES, Tokenized

EXCERPT_VERSION = 1  # raise it when a change alters which turns are taken
FEWEST_ITEMS = 8

Read = Callable[[str], bytes]


class Candidate(NamedTuple):
    corpus: str
    id: str
    item: str | None  # None for a conversation that is an item of its own


class _Turn(NamedTuple):
    replay: int  # its place in its shard
    sequence: TokenSequence
    span: tuple[int, int]
    labels: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """`corpora` gives the `about` of each corpus by its prefix. With `most`, conversations are subsampled."""

    corpora: Mapping[str, Mapping[str, Any]]
    final_only: bool
    most: int | None = None
    items: Collection[str] | None = None  # subsample these alone

    def identity(self) -> list[Any]:
        tokens = sorted((prefix, about["digest"]) for prefix, about in self.corpora.items())
        items = None if self.items is None else sorted(self.items)
        return [EXCERPT_VERSION, tokens, self.final_only, self.most, items]

    def survey(self, read: Read) -> dict[str, Any]:
        """Its `about`. `rows` has each corpus's range of turns, and `sources` that of each shard that gives some."""
        chosen = None if self.most is None else self._chosen(self.most, read)
        sources = []
        rows = {}
        turns = 0
        tokens = 0
        for corpus in sorted(self.corpora):
            first = turns
            for number in self._numbers(corpus) if chosen is None or chosen[corpus] else ():
                if taken := self._taken(corpus, number, chosen, read):
                    sources.append([corpus, number, turns, turns + len(taken)])
                    turns += len(taken)
                    tokens += sum({turn.replay: len(turn.sequence.tokens) for turn in taken}.values())
            rows[corpus] = [first, turns]
        # All final turns make as many shards as their corpus has, so that a shard is as much work.
        shard_size = (
            -(-turns // len(sources)) if chosen is None else min(x["shard_size"] for x in self.corpora.values())
        )
        counts = {"turns": turns, "tokens": tokens, "shard_size": shard_size, "series_rows": {}}
        if labels := next(iter(self.corpora.values())).get("labels"):
            counts["labels"] = labels
        return {**counts, "chosen": chosen, "rows": rows, "sources": sources}

    def shard(self, about: Mapping[str, Any], rows: range, read: Read) -> Tokenized:
        cut = Tokenized([], {}, {series: [] for series in SERIES}, dict.fromkeys(SERIES, 0))
        for corpus, number, start, stop in about["sources"]:
            if stop <= rows.start or start >= rows.stop:
                continue
            taken = self._taken(corpus, number, about["chosen"], read)[max(0, rows.start - start) : rows.stop - start]
            for _, members in groupby(taken, lambda turn: turn.replay):
                turns = list(members)
                cut.replays.append(TokenSequence(turns[0].sequence.tokens, [turn.span for turn in turns]))
            for turn in taken:
                for key, value in turn.labels.items():
                    cut.labels.setdefault(key, []).append(value)
        return cut

    def _numbers(self, corpus: str) -> range:
        about = self.corpora[corpus]
        return range(-(-about["turns"] // about["shard_size"]))

    def _chosen(self, most: int, read: Read) -> dict[str, list[str]]:
        candidates = [
            Candidate(corpus, turn.labels["conversation_id"], turn.labels["item"] if turn.labels["sample"] else None)
            for corpus in self.corpora
            for number in self._numbers(corpus)
            for turn in _turns(Tokenized.read(f"{corpus}/{number}", read))
            if turn.labels["final"] and (self.items is None or turn.labels["item"] in self.items)
        ]
        chosen = subsample(candidates, most)
        return {corpus: [x.id for x in chosen if x.corpus == corpus] for corpus in self.corpora}

    def _taken(self, corpus: str, number: int, chosen: Mapping[str, list[str]] | None, read: Read) -> list[_Turn]:
        turns = _turns(Tokenized.read(f"{corpus}/{number}", read))
        ids = None if chosen is None else set(chosen[corpus])
        wanted = (turn for turn in turns if ids is None or turn.labels["conversation_id"] in ids)
        return [turn for turn in wanted if turn.labels["final"] or not self.final_only]


def subsample(candidates: Sequence[Candidate], most: int) -> list[Candidate]:
    """At most `most` conversations, by item, in an order that a hash fixes. Corpora take turns.

    Items that have several samples come first, since an SD needs them. A small corpus gives a quarter of its
    conversations, but at least half of `most`, and FEWEST_ITEMS.
    """
    by_item: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=lambda x: (_draw(x.id), x.corpus)):
        key = (candidate.corpus, candidate.id) if candidate.item is None else ("", candidate.item)
        by_item[key].append(candidate)
    items = [by_item[key] for key in sorted(by_item, key=lambda key: (len(by_item[key]) == 1, _draw("/".join(key))))]
    each = min(max(most // FEWEST_ITEMS, 2), 4)
    enough = max(most // 2, len(candidates) // 4)
    chosen: list[Candidate] = []
    for count, samples in enumerate(_in_turns(items, lambda samples: samples[0].corpus)):
        if len(chosen) >= most or (len(chosen) >= enough and count >= FEWEST_ITEMS):
            break
        chosen += _in_turns(samples, lambda x: x.corpus)[: min(each, most - len(chosen))]
    return chosen


def _draw(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="surrogatepass")).digest()


def _in_turns[Entry](entries: Iterable[Entry], corpus_of: Callable[[Entry], str]) -> list[Entry]:
    """Each corpus's first, then each one's second, and so on."""
    seen: Counter[str] = Counter()
    ranked = []
    for entry in entries:
        ranked.append((seen[corpus_of(entry)], entry))
        seen[corpus_of(entry)] += 1
    return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


def _turns(shard: Tokenized) -> Iterator[_Turn]:
    spans = ((number, replay, span) for number, replay in enumerate(shard.replays) for span in replay.spans)
    for row, (number, replay, span) in enumerate(spans):
        yield _Turn(number, replay, span, {key: values[row] for key, values in shard.labels.items()})
