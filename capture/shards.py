"""A shard of a tokenized corpus, stored once and read by every rung."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .packing import TokenSequence
from .token_choices import SINGLE_TOKENS, position_label

SERIES = {"token_projections": 4096, "token_vectors": 256}  # each per-token group, and the tokens in its chunks


@dataclass(frozen=True)
class Tokenized:
    """The replays' spans, in order, are the shard's turns."""

    replays: list[TokenSequence]
    labels: dict[str, list]  # a value for each turn
    series: dict[str, list[int]]  # the replays in each per-token group
    first_rows: dict[str, int]  # where this shard starts in each of those groups

    def files(self, prefix: str) -> dict[str, bytes]:
        shapes = [[len(replay.tokens), replay.spans] for replay in self.replays]
        index = {"replays": shapes, "labels": self.labels, "series": self.series, "first_rows": self.first_rows}
        tokens = np.concatenate([replay.tokens for replay in self.replays]).astype("<i4")
        return {f"{prefix}.json": json.dumps(index).encode(), f"{prefix}.tokens": tokens.tobytes()}

    @staticmethod
    def count_scored(index: bytes) -> int:
        """The span tokens that have a position before them, from a shard's .json."""
        return sum(end - max(start, 1) for _, spans in json.loads(index)["replays"] for start, end in spans)

    @classmethod
    def read(cls, prefix: str, get: Callable[[str], bytes]) -> "Tokenized":
        index = json.loads(get(f"{prefix}.json"))
        lengths, spans = zip(*index.pop("replays"), strict=True)
        tokens = np.split(np.frombuffer(get(f"{prefix}.tokens"), "<i4"), np.cumsum(lengths)[:-1])
        return cls(list(map(TokenSequence, tokens, spans)), **index)

    @property
    def turn_labels(self) -> dict[str, np.ndarray]:
        """The arrays that say which turn each row of a store is."""
        spans = np.array([span for replay in self.replays for span in replay.spans])
        labels = {name: np.asarray(values) for name, values in self.labels.items()}
        return labels | {"span_start": spans[:, 0], "span_end": spans[:, 1]}

    def positions(self, members: Iterable[int]) -> dict[str, list[list[int]]]:
        """Of each single token that was located: for each of these replays, a position for each span."""
        first_turn = np.cumsum([0, *(len(replay.spans) for replay in self.replays)])
        turns = [slice(first_turn[i], first_turn[i + 1]) for i in members]
        located = {name: self.labels.get(position_label(name)) for name in SINGLE_TOKENS}
        return {name: [positions[own] for own in turns] for name, positions in located.items() if positions}

    def series_index(self, group: str) -> dict[str, np.ndarray]:
        """For each of a group's tokens: its turn within the shard, its position, and its id."""
        first_turn = np.cumsum([0, *(len(replay.spans) for replay in self.replays)])
        pieces = [
            (np.full(end - start, first_turn[i] + n), np.arange(start, end), self.replays[i].tokens[start:end])
            for i in self.series[group]
            for n, (start, end) in enumerate(self.replays[i].spans)
        ]
        return dict(
            zip(("turn_index", "position", "token_id"), map(np.concatenate, zip(*pieces, strict=True)), strict=False)
        )
