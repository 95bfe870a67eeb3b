"""Directions in the residual stream: unit vectors, one for each captured layer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy

from .errors import Unusable


def from_pairs(pairs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, Any]]:
    """The direction of the mean (pos - neg), given as (layer, hidden) for each pair, and how well it holds.

    Every third pair in id order is held out. It counts as separated if it points the right way.
    """
    differences = np.stack([pairs[name] for name in sorted(pairs)]).astype(np.float64)
    held_out = np.arange(len(pairs)) % 3 == 2
    direction = unit(differences[~held_out].mean(0))
    separated = (project(differences[held_out], direction) > 0).sum(0)
    return direction, {"pairs": len(pairs), "held_out": int(held_out.sum()), "separated": separated.tolist()}


def encode(name: str, layers: Sequence[int], direction: np.ndarray) -> bytes:
    return safetensors.numpy.save({f"{name}|L{layer}": row for layer, row in zip(layers, direction, strict=True)})


def decode(name: str, layers: Sequence[int], data: bytes) -> np.ndarray:
    tensors = safetensors.numpy.load(data)
    return np.stack([tensors[f"{name}|L{layer}"] for layer in layers])


def project(vectors: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """(row, layer, hidden) on (layer, hidden), summed in float64."""
    return np.einsum("rlh,lh->rl", vectors, direction, dtype=np.float64)


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise Unusable("the direction is zero or not finite")
    return (vectors / lengths).astype(np.float32)
