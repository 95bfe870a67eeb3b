"""Running transformers' own decoder layers fast: compiled on a GPU, with float32 products on a CPU."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .errors import Unusable


def decoder_layers(decoder: nn.Module) -> nn.ModuleList:
    lists = [child for child in decoder.children() if isinstance(child, nn.ModuleList)]
    if len(lists) != 1:
        raise Unusable(f"cannot tell which modules of {type(decoder).__name__} are its decoder layers")
    return lists[0]


def spread(decoder: nn.Module, devices: Sequence[torch.device]) -> None:
    """Put an equal run of layers on each device, and everything else on the first."""
    layers = decoder_layers(decoder)
    held = list(layers)
    del layers[:]
    decoder.to(devices[0])
    for number, layer in enumerate(held):
        device = devices[number * len(devices) // len(held)]
        layers.append(layer.to(device))
        if device != devices[0]:
            layer.register_forward_pre_hook(partial(_bring_inputs, device), with_kwargs=True)


def _bring_inputs(device: torch.device, _layer: nn.Module, args: tuple, kwargs: dict) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device), (args, kwargs))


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
            torch._dynamo.mark_dynamic(tensor, 1)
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
