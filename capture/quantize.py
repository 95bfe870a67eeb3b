"""Finds a decoder's linear weights, and quantizes them in place."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .blocks import block_names
from .errors import Unusable
from .progress import progress
from .rungs import WHOLE, Quantizer, Scope


def linear_weights(layers: nn.Module) -> Iterator[Tensor]:
    return (weight for _, weight in named_linear_weights(layers))


def named_linear_weights(layers: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """A view of every linear weight, with its input axis last. Refuses a matrix whose input axis is not known."""
    for path, module in layers.named_modules():
        kind = type(module).__name__
        for name, weight in module.named_parameters(recurse=False):
            if weight.ndim < 2 or "bias" in name or "Norm" in kind or isinstance(module, nn.Embedding | nn.Conv1d):
                continue
            if isinstance(module, Conv1D):
                yield f"{path}.{name}", weight.data.mT
            elif isinstance(module, nn.Linear) or (kind.endswith("Router") and name == "weight"):
                yield f"{path}.{name}", weight.data
            elif weight.ndim == 3 and hasattr(module, "is_transposed"):  # fused experts say which way they lie
                yield f"{path}.{name}", weight.data.mT if module.is_transposed else weight.data
            else:
                raise Unusable(
                    f"rungway cannot tell which axis of {kind}.{name} is its input, and so cannot round it; "
                    "give this rung as a ready-made checkpoint"
                )


def scoped_weights(layers: nn.ModuleList, scope: Scope) -> Iterator[Tensor]:
    for number, layer in enumerate(layers):
        if scope.layers is not None and number not in scope.layers:
            continue
        if scope.modules is None:
            yield from linear_weights(layer)
        for kind in scope.modules or ():
            for name in block_names(layer, kind):
                yield from linear_weights(layer.get_submodule(name))


@torch.no_grad()
def quantize(layers: nn.ModuleList, quantizer: Quantizer, scope: Scope = WHOLE) -> dict[str, Any]:
    """Round the decoder layers' linear weights, and count them."""
    tensors = total = changed = 0
    for weight in scoped_weights(layers, scope):
        progress.debug("rounding to %s", quantizer.name)
        for matrix in weight if weight.ndim == 3 else [weight]:  # an expert at a time, to bound the memory
            rounded = quantizer.apply(matrix)
            changed += int((rounded != matrix).sum())
            matrix.copy_(rounded)
        tensors += 1
        total += weight.numel()
    if not changed and scope.first_layer < len(layers):
        raise Unusable(f"rounding to {quantizer.name} changed no weight, so this rung would only copy the model")
    counts = {"tensors_quantized": tensors, "weights_quantized": total, "weights_changed": changed}
    return counts | ({"library": f"{quantizer.library} {version(quantizer.library)}"} if quantizer.library else {})
