"""Random streams. Block n of a cell draws from its own generator, whoever computes it and whatever ran before."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence


def stream_key(seed: int, parameters: Mapping[str, Any]) -> int:
    """128 bits that depend on the seed and the cell's parameters, and on nothing else."""
    return int.from_bytes(hashlib.sha256(json.dumps([seed, parameters], sort_keys=True).encode()).digest()[:16])


def block_seeds(key: int, start: int, stop: int) -> np.ndarray:
    """256 bits for each block in a range, as [block, word]. Philox counts, so it can start anywhere."""
    return np.asarray(np.random.Philox(key=key, counter=start).random_raw((stop - start, 4)))


def generators(key: int, start: int, stop: int) -> Iterator[np.random.Generator]:
    """A fresh generator for each block in a range."""
    seeds: Iterator[Any] = map(_Seed, block_seeds(key, start, stop))
    return map(np.random.Generator, map(np.random.PCG64, seeds))


def was_used(rng: np.random.Generator) -> bool:
    """Whether one of those generators has been drawn from or spawned."""
    seed: Any = rng.bit_generator.seed_seq
    return "_mixer" in vars(seed) or rng.bit_generator.state != np.random.PCG64(seed).state


class _Seed(ISpawnableSeedSequence):
    """Bits that are already random. Mixing them again, as `SeedSequence` would, takes ten times as long."""

    def __init__(self, words: np.ndarray) -> None:
        self._words = words

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return self._words if n_words == 4 and dtype is np.uint64 else self._mixer.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._mixer.spawn(n_children)

    @cached_property
    def _mixer(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._words.tolist())
