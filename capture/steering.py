"""Steering a decoder: a hook that changes one layer's output at every position."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .layers import decoder_layers, hidden_states
from .rungs import Steering


@contextmanager
def steered(decoder: Any, steering: Steering | None) -> Iterator[None]:
    """Enter it before hooking the layer to read it. A decoder that is cut before that layer is left alone."""
    layers = decoder_layers(decoder)
    if steering is None or steering.layer >= len(layers):
        yield
        return
    if steering.vector is None:
        raise RuntimeError(f"the direction {steering.direction} has no vector yet")
    layer = layers[steering.layer]
    vector = torch.tensor(steering.vector, dtype=torch.float32, device=next(layer.parameters()).device)
    with layer.register_forward_hook(partial(_steer, vector, steering.strength)):
        yield


def _steer(vector: Tensor, strength: float | None, _layer: object, _inputs: object, output: Any) -> Any:
    """In float32, with one rounding to the model's dtype. Each row's result depends on that row alone."""
    hidden = hidden_states(output)
    vector = vector.to(hidden.device)
    amount = -(hidden * vector).sum(-1, keepdim=True) if strength is None else strength
    changed = (hidden + amount * vector).to(hidden.dtype)
    return changed if isinstance(output, Tensor) else type(output)([changed, *output[1:]])
