"""What a worker is told about a unit of capture."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .rungs import Rung
from .store import StoreLayout

ENGINE_VERSION = 1  # raise it when a change alters what any stored number means
PLACEBO_VERSION = 1  # likewise for a placebo's signs or weights


@dataclass(frozen=True)
class Placebo:
    """The reference plus the errors of the task's rung, with the signs that `number` draws."""

    number: int  # from 1
    reference: Rung
    weights: str  # the digest of the reference's


@dataclass(frozen=True)
class CaptureTask:
    rung: Rung
    weights: str  # their digest
    inputs: str  # where the tokenized shards are
    layout: StoreLayout
    directions: Mapping[int, np.ndarray]  # by their place on the store's direction axis
    pools: bool  # false when only adding directions to pooled vectors that are already stored
    compiled: bool
    float32: bool = False  # compute the rung in float32, in no more memory than it takes in its own dtype
    placebo: Placebo | None = None
