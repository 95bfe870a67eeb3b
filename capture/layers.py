"""Running transformers' own decoder layers fast: compiled on a GPU, with float32 products on a CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from .errors import Unusable

TYPICAL_ROWS = 32_768


def decoder_layers(decoder: nn.Module) -> nn.ModuleList:
    lists = [child for child in decoder.children() if isinstance(child, nn.ModuleList)]
    if len(lists) != 1:
        raise Unusable(f"cannot tell which modules of {type(decoder).__name__} are its decoder layers")
    return lists[0]


def compile_layer(layer: nn.Module) -> None:
    """One compiled graph serves every layer, rung and pack size. Hooks still run outside it."""
    layer.forward = partial(_run_compiled, layer)


def _forward(layer: nn.Module, *args: Any, **kwargs: Any) -> Tensor:
    return type(layer).forward(layer, *args, **kwargs)


@cache
def _compiled() -> Callable[..., Tensor]:
    # By default kernels are chosen by timing them, and two processes could then round differently.
    return torch.compile(_forward, dynamic=False, options={"deterministic": True})


def _run_compiled(layer: nn.Module, *args: Any, **kwargs: Any) -> Tensor:
    for tensor in tree_leaves((args, kwargs)):
        if isinstance(tensor, Tensor) and tensor.ndim > 1:
            # The hint keeps the choice of kernels from depending on whichever pack a process meets first.
            torch._dynamo.mark_dynamic(tensor, 1, hint_override=TYPICAL_ROWS)
    return _compiled()(layer, *args, **kwargs)


class WideProducts(TorchFunctionMode):
    """Multiplies half-precision matrices in float32, then rounds.

    That is the same arithmetic, since half-precision products accumulate in float32, and it is several times
    faster on a CPU that has no half-precision instructions.
    """

    @staticmethod
    def helps(device: torch.device, dtype: torch.dtype) -> bool:
        native = dtype == torch.float32 or (dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported())
        return device.type == "cpu" and not native

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (nn.functional.linear, torch.addmm) and not kwargs:
            return func(*(x if x is None else x.float() for x in args)).to(args[0].dtype)
        return func(*args, **(kwargs or {}))
