"""Where each sequence of a pack lies, as attention needs to know it."""

from collections import defaultdict
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor

from .devices import upload

KEYS_AT_ONCE = 2_048  # on a CPU, where each sequence of a batch has its own copy of a shared prefix's keys


class PackLayout:
    """Where each sequence of a pack lies. Rows beyond the last sequence are padding."""

    def __init__(self, paths: list[np.ndarray], fresh: list[int]) -> None:
        self.query_starts = np.cumsum([0, *fresh], dtype=np.int32)
        self.key_starts = np.cumsum([0, *map(len, paths)], dtype=np.int32)
        self.key_rows = cache(partial(upload, np.concatenate(paths)))  # by device
        self.tiles: dict[tuple, Tensor] = {}  # the kernel's work list, which a device's layers share

    @cached_property
    def bounds(self) -> list[tuple[int, int, int, int]]:
        """For each sequence that adds rows: their range, then its range in `key_rows`."""
        queries, keys = self.query_starts.tolist(), self.key_starts.tolist()
        return [x for x in zip(queries, queries[1:], keys, keys[1:], strict=False) if x[0] < x[1]]

    @cached_property
    def alike(self) -> list[tuple[Tensor, Tensor]]:
        """Sequences that add as many rows to paths as long, as (sequence, position): those rows, and those paths."""
        paths, groups = self.key_rows(torch.device("cpu")).long(), defaultdict(list)
        for first, last, key_first, key_last in self.bounds:
            groups[last - first, key_last - key_first].append(paths[key_first:key_last])
        return [
            (rows[:, -fresh:], rows)
            for (fresh, length), group in groups.items()
            for rows in torch.stack(group).split(max(1, KEYS_AT_ONCE // length))
        ]
