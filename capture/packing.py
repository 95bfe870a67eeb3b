"""Lays token sequences end to end, computing each shared prefix once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

KEYS_PER_TOKEN = 16  # bounds a pack's index arrays when many short sequences share one long prefix


class TokenSequence(NamedTuple):
    """One sequence for the model to read, and the half-open token ranges to capture in it."""

    tokens: np.ndarray
    spans: Sequence[tuple[int, int]]


def scored_positions(replay: TokenSequence) -> np.ndarray:
    """Those of its span tokens that have a position before them, from which the model predicts them."""
    return np.concatenate([np.arange(max(start, 1), end) for start, end in replay.spans])


@dataclass(frozen=True)
class Pack:
    """One forward pass. A sequence's path is the row of each of its tokens, which may be an earlier sequence's."""

    members: list[int]  # which replays
    tokens: np.ndarray  # flat for a packed pass; (sequence, position) for a padded one
    paths: list[np.ndarray]
    fresh: list[int]  # how many rows each sequence adds: the tail of its path


def packs(replays: Sequence[TokenSequence], members: Sequence[int], limit: int) -> Iterator[Pack]:
    """Packs of at most `limit` rows, or of one longer sequence. In sorted order, neighbours share the most."""
    waiting = sorted(members, key=lambda i: replays[i].tokens.tobytes())
    first = 0
    while first < len(waiting):
        pieces, paths, rows, keys = [], [], 0, 0
        previous = path = np.empty(0, np.int32)
        for member in waiting[first : first + limit]:
            tokens = replays[member].tokens
            shared = _shared_prefix(previous, tokens)
            fresh = len(tokens) - shared
            if paths and (rows + fresh > limit or keys + len(tokens) > KEYS_PER_TOKEN * limit):
                break
            path = np.concatenate([path[:shared], np.arange(rows, rows + fresh, dtype=np.int32)])
            pieces.append(tokens[shared:])
            paths.append(path)
            previous, rows, keys = tokens, rows + fresh, keys + len(tokens)
        yield Pack(waiting[first : first + len(paths)], np.concatenate(pieces), paths, list(map(len, pieces)))
        first += len(paths)


def padded_batches(replays: Sequence[TokenSequence], members: Sequence[int], limit: int) -> Iterator[Pack]:
    """Right-padded batches of similar lengths, for models whose attention cannot be packed."""
    waiting = sorted(members, key=lambda i: -len(replays[i].tokens))
    first = 0
    while first < len(waiting):
        width = len(replays[waiting[first]].tokens)
        batch = waiting[first : first + max(1, limit // width)]
        lengths = [len(replays[member].tokens) for member in batch]
        tokens = np.stack([np.pad(replays[i].tokens, (0, width - n)) for i, n in zip(batch, lengths, strict=True)])
        yield Pack(batch, tokens, [np.arange(n, dtype=np.int32) + i * width for i, n in enumerate(lengths)], lengths)
        first += len(batch)


def _shared_prefix(a: np.ndarray, b: np.ndarray) -> int:
    length = min(len(a), len(b))
    differs = np.flatnonzero(a[:length] != b[:length])
    return int(differs[0]) if len(differs) else length
