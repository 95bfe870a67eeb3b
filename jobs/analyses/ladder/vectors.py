"""The vectors that a direction's measure is projected from: one for each conversation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

BLOCK = 1024  # rows in memory at once


@dataclass(frozen=True)
class Vectors:
    """`items` and `samples` are text, and name each row. `blocks` reads the rows in order, as (row, layer, hidden)."""

    items: np.ndarray
    samples: np.ndarray
    blocks: Callable[[], Iterable[np.ndarray]]

    @classmethod
    def of(cls, items: ArrayLike, samples: ArrayLike, values: np.ndarray) -> "Vectors":
        """From `values` in memory, shaped (row, layer, hidden)."""
        blocks = [values[start : start + BLOCK] for start in range(0, len(values), BLOCK)]
        return cls(np.asarray(items, object), np.asarray(samples, object), lambda: blocks)

    @classmethod
    def joined(cls, parts: Sequence["Vectors"]) -> "Vectors":
        items = np.concatenate([part.items for part in parts])
        samples = np.concatenate([part.samples for part in parts])
        return cls(items, samples, lambda: chain.from_iterable(part.blocks() for part in parts))

    def among(self, other: "Vectors") -> "Vectors":
        """The few rows that `other` has too, read into memory."""
        own, others = (pd.MultiIndex.from_arrays([x.items, x.samples]) for x in (self, other))
        wanted = own.isin(others)
        kept = []
        start = 0
        for block in self.blocks():
            kept.append(block[wanted[start : start + len(block)]])
            start += len(block)
        return Vectors.of(self.items[wanted], self.samples[wanted], np.concatenate(kept))

    def at(self, layers: Sequence[int]) -> Iterator[np.ndarray]:
        """The blocks, with only these places on their layer axis."""
        for block in self.blocks():
            yield block if list(layers) == list(range(block.shape[1])) else block[:, layers]
