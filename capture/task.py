"""What a worker is told about a unit of capture."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .rungs import Rung
from .store import Layout

ENGINE_VERSION = 1  # raise it when a change alters what any stored number means


@dataclass(frozen=True)
class Task:
    rung: Rung
    weights: str  # their digest
    inputs: str  # where the tokenized shards are
    layout: Layout
    directions: Mapping[int, np.ndarray]  # by their place on the store's direction axis
    pools: bool  # false when only adding directions to pooled vectors that are already stored
    compiled: bool
