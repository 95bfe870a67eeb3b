"""What a worker is told about a unit of capture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .rungs import Rung, Scope, Steering
from .store import ScanLayout, StoreLayout

ENGINE_VERSION = 1  # raise it when a change alters what any stored number means
PLACEBO_VERSION = 1  # likewise for a placebo's signs or weights
OUTPUTS_VERSION = 1  # and for outputs and scans
SCAN_PACK_TOKENS = 8_192  # since a scan keeps a pack's states after every layer


@dataclass(frozen=True)
class Placebo:
    """The reference plus the errors of the task's rung, with the signs that `number` draws."""

    number: int  # from 1
    reference: Rung
    weights: str  # the digest of the reference's


@dataclass(frozen=True)
class Outputs:
    """What the task's rung is compared with at the output. The reference is compared with itself."""

    reference: Rung
    weights: str  # the digest of the reference's
    states: str  # where the reference's task stores its final states


@dataclass(frozen=True)
class CaptureTask:
    rung: Rung
    weights: str  # their digest
    inputs: str  # where the tokenized shards are
    layout: StoreLayout
    directions: Mapping[int, np.ndarray]  # by their place on the store's direction axis
    pools: bool  # false when only adding to a store whose pooled vectors are there
    compiled: bool
    float32: bool = False  # compute the rung in float32, in no more memory than it takes in its own dtype
    placebo: Placebo | None = None
    sites: Sequence[str] = ()  # those that this task writes, besides the residual stream
    outputs: Outputs | None = None
    steering: Steering | None = None  # the rung's, with its vector


@dataclass(frozen=True)
class ScanTask:
    reference: Rung
    reference_weights: str
    rung: Rung
    weights: str
    parts: Mapping[int | str, Scope]
    inputs: str
    layout: ScanLayout
