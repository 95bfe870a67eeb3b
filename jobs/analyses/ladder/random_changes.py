"""How far each contrast's statistic changes along random directions, in place of its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from ....stats.directions import LEAST_DRAWS, item_sds, matched_directions, weighted_sum
from .vectors import Vectors


@dataclass(frozen=True)
class Change:
    """A statistic of `items` on `rung`, less that on the reference, at one place on the layer axis."""

    rung: str
    layer: int
    statistic: str
    items: tuple[str, ...]


def random_changes(
    rungs: Mapping[str, Vectors], reference: str, changes: Sequence[Change], count: int, seed: int
) -> dict[Change, np.ndarray]:
    """`count` values or a few more for each change. Raising `count` keeps the first of them."""
    layers = sorted({change.layer for change in changes})
    spreads = [change for change in changes if change.statistic == "sd"]

    @cache
    def mean_vector(rung: str, items: tuple[str, ...]) -> np.ndarray:
        codes = pd.Index(items).get_indexer(rungs[rung].items)
        samples = np.bincount(codes + 1)[codes + 1]
        return weighted_sum(rungs[rung].at(layers), (codes >= 0) / (samples * len(items)))

    found = defaultdict(list)
    for batch in range(-(-count // LEAST_DRAWS)):  # a batch at a time, to bound the memory
        rng = np.random.default_rng([seed, batch])
        directions = matched_directions(rungs[reference].at(layers), LEAST_DRAWS, rng)
        for change in dict.fromkeys(change for change in changes if change.statistic == "mean"):
            place = layers.index(change.layer)
            moved = mean_vector(change.rung, change.items)[place] - mean_vector(reference, change.items)[place]
            found[change].append(directions[place] @ moved.astype(np.float32))
        by_layer = dict(zip(layers, directions, strict=True))
        for change, values in _sd_changes(rungs, reference, spreads, by_layer).items():
            found[change].append(values)
    return {change: np.concatenate(batches) for change, batches in found.items()}


def _sd_changes(
    rungs: Mapping[str, Vectors], reference: str, changes: Sequence[Change], directions: Mapping[int, np.ndarray]
) -> dict[Change, np.ndarray]:
    @cache
    def mean_sd(rung: str, layer: int, items: tuple[str, ...]) -> np.ndarray:
        codes = pd.Index(items).get_indexer(rungs[rung].items)
        return item_sds(rungs[rung].at([layer]), codes, directions[layer][None]).mean(axis=0)[0]

    return {x: mean_sd(x.rung, x.layer, x.items) - mean_sd(reference, x.layer, x.items) for x in changes}
