"""Finds a decoder's linear weights, and quantizes them in place."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .errors import Unusable
from .rungs import Quantizer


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
                    f"RTN cannot tell which axis of {kind}.{name} (in layer {path}) is its input; "
                    "give this rung as a ready-made checkpoint"
                )


@torch.no_grad()
def quantize(layers: nn.Module, quantizer: Quantizer) -> dict[str, int]:
    """Round the decoder layers' linear weights, and count them."""
    tensors = total = changed = 0
    for weight in linear_weights(layers):
        for matrix in weight if weight.ndim == 3 else [weight]:  # an expert at a time, to bound the memory
            rounded = quantizer.apply(matrix)
            changed += int((rounded != matrix).sum())
            matrix.copy_(rounded)
        tensors, total = tensors + 1, total + weight.numel()
    if not changed:
        raise Unusable(f"rounding to {quantizer.bits} bits changed no weight, so this rung would only copy the model")
    return {"tensors_quantized": tensors, "weights_quantized": total, "weights_changed": changed}
