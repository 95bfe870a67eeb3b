"""Running transformers' own decoder layers fast: compiled on a GPU, with float32 products on a CPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .errors import Unusable

BLOCK_ROWS = 1_024  # for each thread
FEWEST_CPU_ROWS = 16  # a product of fewer takes another routine, and a row's rounding would depend on its pack


def without_head(decoder: Any) -> Any:
    """Llama 4 gives its whole self as its decoder."""
    has_layers = any(isinstance(child, nn.ModuleList) for child in decoder.children())
    inner = getattr(decoder, "model", None)
    return without_head(inner) if not has_layers and isinstance(inner, nn.Module) else decoder


def decoder_layers(decoder: nn.Module) -> nn.ModuleList:
    lists = [child for child in without_head(decoder).children() if isinstance(child, nn.ModuleList)]
    if len(lists) != 1:
        raise Unusable(f"cannot tell which modules of {type(decoder).__name__} are its decoder layers")
    return lists[0]


def text_device(model: Any) -> torch.device:
    """Where token ids go. A multimodal model's own `device` is its vision tower's."""
    return model.get_input_embeddings().weight.device


def hidden_states(output: Any) -> Tensor:
    """Of a decoder layer's output, which in some families is a tuple."""
    return output[0] if isinstance(output, tuple | list) else output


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
            if layer is held[-1]:  # for the final norm
                layer.register_forward_hook(partial(_bring_output, devices[0]))


def _bring_output(device: torch.device, _layer: nn.Module, _args: tuple, output: Any) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device), output)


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


@contextmanager
def in_blocks(mlp: nn.Module, rows: Tensor | None) -> Iterator[None]:
    """Have an MLP take a block of rows at a time, so that its wide intermediates stay in a CPU's cache.

    Given `rows`, it computes just those, and leaves the others zero.
    """
    whole = mlp.forward

    def blockwise(hidden: Tensor) -> Tensor:
        blocks = hidden.tensor_split(-(-hidden.shape[1] // (BLOCK_ROWS * torch.get_num_threads())), 1)
        return torch.cat(list(map(whole, blocks)), 1) if len(blocks) > 1 else whole(hidden)

    def forward(hidden: Tensor) -> Tensor:
        if rows is None:
            return blockwise(hidden)
        enough = rows.repeat(-(-FEWEST_CPU_ROWS // len(rows)))
        return torch.zeros_like(hidden).index_copy_(1, rows, blockwise(hidden[:, enough])[:, : len(rows)])

    with mock.patch.object(mlp, "forward", forward):
        yield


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
        product = func in (nn.functional.linear, torch.addmm) and not kwargs
        # A weight of another dtype is a quantizer's, and casting it would drop its scale.
        if product and all(x is None or x.dtype == args[0].dtype for x in args):
            return func(*(x if x is None else x.float() for x in args)).to(args[0].dtype)
        return func(*args, **(kwargs or {}))
