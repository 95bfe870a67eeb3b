"""A half-precision reference computed in float32, without a float32 copy of its weights."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .devices import without_tf32
from .engine import Engine
from .errors import Unusable
from .formats import WEIGHT_ONLY, exact_weights, is_packed, quantization_method, quantizes_activations, unpacked_weight
from .layers import decoder_layers
from .models import load_model, read_config
from .packing import TokenSequence
from .pooling import Captured, CaptureOptions
from .rungs import Rung
from .tensors import stored_tensors

PACK_TOKENS = {"cuda": 4_096, "cpu": 2_048}  # so that a pack and one wide layer take less than a rung's pack does
HALF = (torch.bfloat16, torch.float16)
STORED = {"BF16": "bfloat16", "F16": "float16", "F32": "float32"}


class Float32Engine(Engine):
    """Each layer's weights are widened only while it runs. Given a `device`, they are copied there for as long."""

    def __init__(self, decoder: Any, layers: Sequence[int], device: torch.device | None = None) -> None:
        super().__init__(decoder, layers, dtype=torch.float32, device=device)
        self.pack_tokens = PACK_TOKENS[self.device.type]
        self._target = device
        self._half = decoder.dtype
        self._constants = _constants(decoder)

    def capture(self, replays: Sequence[TokenSequence], options: CaptureOptions | None = None) -> Captured:
        layers = decoder_layers(self.decoder)
        embeddings = self.decoder.get_input_embeddings()
        others = [part for part in self.decoder.children() if part is not layers and part is not embeddings]
        with without_tf32(), ExitStack() as stack:
            for module, buffers in self._constants.items():
                stack.enter_context(mock.patch.dict(module._buffers, buffers))
            for part in (*layers, *others):
                stack.enter_context(mock.patch.object(part, "forward", partial(self._run, part, part.forward)))
            for layer in layers:
                stack.enter_context(layer.register_forward_pre_hook(_require_float32, with_kwargs=True))
            look_up = partial(self._look_up, embeddings, embeddings.forward)
            stack.enter_context(mock.patch.object(embeddings, "forward", look_up))
            return super().capture(replays, options)

    def _run(self, part: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            for module in part.modules():
                if is_packed(module):
                    linear = partial(_unpacked_linear, module, module.forward, self._half)
                    stack.enter_context(mock.patch.object(module, "forward", linear))
                    continue
                wide = {name: self._widened(x) for name, x in module.named_parameters(recurse=False)}
                stack.enter_context(_with_parameters(module, wide))
                stack.enter_context(exact_weights(module))
            return forward(*args, **kwargs)

    def _look_up(self, embeddings: Any, forward: Callable[[Tensor], Tensor], tokens: Tensor) -> Tensor:
        """The table can be larger than a layer, so only the rows that are read are widened."""
        rows = self._widened(embeddings.weight[tokens.flatten().to(embeddings.weight.device)])
        with _with_parameters(embeddings, {"weight": rows}), mock.patch.object(embeddings, "padding_idx", None):
            return forward(torch.arange(len(rows), device=rows.device).view_as(tokens))

    def _widened(self, tensor: Tensor) -> Tensor:
        moved = tensor.to(self._target or tensor.device)
        return moved.float() if moved.dtype in HALF else moved


def can_widen(config: Any) -> bool:
    """Other formats round activations in kernels of their own."""
    method = quantization_method(config)
    return method in (None, "compressed-tensors") or (method in WEIGHT_ONLY and not quantizes_activations(config))


def stored_dtype(folder: Path) -> str:
    """That of most of a checkpoint's weights."""
    sizes: Counter[str] = Counter()
    for _, tensor in stored_tensors(folder):
        sizes[STORED.get(tensor.get_dtype(), "float32")] += prod(tensor.get_shape())
    if sizes:
        return sizes.most_common(1)[0][0]
    return str(read_config(folder).dtype or torch.float32).removeprefix("torch.")


def from_host(folder: Path, rung: Rung, layers: Sequence[int], device: torch.device) -> Float32Engine:
    """The checkpoint's own weights, which stay memory-mapped, so that the device holds one layer at a time."""
    model, _ = load_model(folder, replace(rung, dtype=stored_dtype(folder)), [torch.device("cpu")], max(layers))
    decoder = model.get_decoder()
    for module in decoder.modules():
        for name, buffer in module.named_buffers(recurse=False):
            module._buffers[name] = buffer.to(device)
    return Float32Engine(decoder, layers, device)


@contextmanager
def _with_parameters(module: Any, tensors: Mapping[str, Tensor]) -> Iterator[None]:
    held = {name: module._parameters[name] for name in tensors}
    module._parameters.update(tensors)
    try:
        yield
    finally:
        module._parameters.update(held)


def _unpacked_linear(module: Any, forward: Callable[[Tensor], Tensor], dtype: torch.dtype, rows: Tensor) -> Tensor:
    """A quantizer's kernel multiplies in half precision, whatever it is given."""
    weight = unpacked_weight(module, forward, dtype).float()
    return nn.functional.linear(rows, weight, None if module.bias is None else module.bias.float())


def _constants(decoder: Any) -> dict[nn.Module, dict[str, Tensor]]:
    """Each half-precision buffer as a float32 model has it. Gemma's embedding scale was rounded as it was made."""
    half = {name: buffer for name, buffer in decoder.named_buffers() if buffer.dtype in HALF}
    made = half.keys() - decoder.state_dict().keys()
    fresh = _fresh_buffers(decoder) if made else {}
    constants: dict[nn.Module, dict[str, Tensor]] = {}
    for name, buffer in half.items():
        owner, _, own_name = name.rpartition(".")
        exact = fresh[name] if name in made and name in fresh else buffer
        constants.setdefault(decoder.get_submodule(owner), {})[own_name] = exact.to(buffer.device, torch.float32)
    return constants


def _fresh_buffers(decoder: Any) -> dict[str, Tensor]:
    from accelerate import init_empty_weights

    with init_empty_weights(include_buffers=False):
        return dict(type(decoder)(copy.deepcopy(decoder.config)).named_buffers())


def _require_float32(layer: nn.Module, args: tuple, kwargs: dict) -> None:
    hidden = args[0] if args else kwargs["hidden_states"]
    if hidden.dtype != torch.float32:
        raise Unusable(f"this model rounds the input of a {type(layer).__name__} to {hidden.dtype}")
