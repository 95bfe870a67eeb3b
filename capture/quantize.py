"""Round-to-nearest fake quantization, in place, to the same bits on CPU and GPU."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .errors import Unusable
from .rungs import Rounding


def round_to_nearest(weight: Tensor, rounding: Rounding) -> Tensor:
    """Symmetric absmax rounding in groups along the last axis. A shorter last group stands alone."""
    width = weight.shape[-1]
    group, qmax = min(rounding.group, width), 2 ** (rounding.bits - 1) - 1
    groups = nn.functional.pad(weight.float(), (0, -width % group)).unflatten(-1, (-1, group))
    absmax = groups.abs().amax(-1, keepdim=True)
    # Dividing by a Python number multiplies by its reciprocal on a GPU, which breaks exact ties differently.
    scale = absmax / torch.full_like(absmax, qmax)
    scale = torch.where(scale > 0, scale, 1)
    rounded = (groups / scale).round_().clamp_(-qmax, qmax).mul_(scale)
    return rounded.flatten(-2)[..., :width].to(weight.dtype)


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
def quantize(layers: nn.Module, rounding: Rounding) -> dict[str, int]:
    """Round the decoder layers' linear weights, and count them."""
    tensors = total = changed = 0
    for weight in linear_weights(layers):
        for matrix in weight if weight.ndim == 3 else [weight]:  # an expert at a time, to bound the memory
            rounded = round_to_nearest(matrix, rounding)
            changed += int((rounded != matrix).sum())
            matrix.copy_(rounded)
        tensors, total = tensors + 1, total + weight.numel()
    if not changed:
        raise Unusable(f"rounding to {rounding.bits} bits changed no weight, so this rung would only copy the model")
    return {"tensors_quantized": tensors, "weights_quantized": total, "weights_changed": changed}
