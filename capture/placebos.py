"""Placebo rungs: the reference plus a rung's error in each weight, with that error's sign drawn again."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .checkpoints import checked_folder
from .devices import release_memory, upload
from .errors import Unusable
from .formats import WEIGHT_ONLY, is_packed, quantization, quantization_method, quantizes_activations, unpacked_weight
from .layers import decoder_layers
from .models import load_model, read_config
from .quantize import named_linear_weights
from .rtn import Rtn
from .rungs import WHOLE, Rung
from .task import Placebo
from .tensors import stored_tensors

BLOCK = {"cuda": 2**24, "cpu": 2**17}  # weights at once: few kernels on a GPU, and within the cache on a CPU
WORD = 64  # signs in each draw. A block is a multiple of as many rows, so the signs do not depend on its size
MOST_DISTORTION = 0.3  # of the errors' root mean square, which moves their size by under 5%
MOST_NORM_CHANGE = 0.1
SAME_NORMS = 0.005  # a change no larger is that of rounding to half precision
NORM = re.compile(r"(norm|\bln)[^.]*\.weight$")


class WeightErrors:
    """Makes one rung's placebos. RTN is done again for each; any other rung's weights wait in the host's memory."""

    def __init__(self, rung: Rung, digest: str, reference: Rung, devices: Sequence[torch.device], deepest: int) -> None:
        self._devices = devices
        self._deepest = deepest
        self._quantizer = rung.quantizer
        self._dtype = rung.dtype
        self._weights: dict[str, Tensor] | None = None
        is_rtn = isinstance(rung.quantizer, Rtn) and rung.scope == WHOLE
        if rung.source != reference.source or reference.quantizer or not is_rtn:
            self._read(checked_folder(rung.source, digest), rung)
            release_memory()

    @torch.no_grad()
    def placebo(self, placebo: Placebo) -> tuple[Any, dict[str, Any]]:
        """The model, in the rung's dtype, and the size of its weights' errors as a share of the rung's."""
        folder = checked_folder(placebo.reference.source, placebo.weights)
        model, _ = load_model(folder, replace(placebo.reference, dtype=self._dtype), self._devices, self._deepest)
        squares = []
        for name, weight, given in self._differing(model.get_decoder()):
            signs = Signs(placebo.number, name)
            for number, (block, theirs) in enumerate(zip(_blocks(weight), _blocks(given, weight), strict=True)):
                if self._weights is None and self._quantizer:
                    theirs = self._quantizer.apply(block)
                theirs = theirs.to(block)
                drawn = signs.like(block)
                # Both products are exact, so there is one rounding, and it is the same on any device.
                flipped = torch.addcmul(theirs * drawn, block, 1 - drawn)
                if not number:
                    squares.append(_squares(*(x[:WORD] for x in (block, theirs, drawn, flipped))))
                block.copy_(flipped)
        return model, {"placebo": placebo.number, "error_ratio": _checked_ratio(squares, self._dtype)}

    def _read(self, folder: Path, rung: Rung) -> None:
        on_devices = rung.quantizer or quantization(read_config(folder))
        model, _ = load_model(folder, rung, self._devices if on_devices else [torch.device("cpu")], self._deepest)
        decoder = model.get_decoder()
        self._dtype = str(decoder.dtype).removeprefix("torch.")
        self._weights = dict(_dense_weights(decoder))

    def _differing(self, decoder: Any) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Each of the reference's tensors that the rung changes, and the rung's, or for RTN the same again."""
        if self._weights is None:
            layers = decoder_layers(decoder)
            prefix = next(name for name, module in decoder.named_modules() if module is layers)
            yield from ((f"{prefix}.{name}", weight, weight) for name, weight in named_linear_weights(layers))
            return
        own = {name: parameter.data for name, parameter in decoder.named_parameters()}
        for name, weight in own.items():
            if name not in self._weights or self._weights[name].shape != weight.shape:
                raise Unusable(f"it has no {name} of the reference's shape, so its weights' errors cannot be had")
        check_norms(own.items(), self._weights, MOST_NORM_CHANGE)
        for name, weight in own.items():
            pairs = zip(_blocks(weight), _blocks(self._weights[name], weight), strict=True)
            if not all(torch.equal(block, theirs.to(block)) for block, theirs in pairs):
                yield name, weight, self._weights[name]


class Signs:
    """A tensor's ±1 in order. They are drawn on the host, from a stream that no release of NumPy changes."""

    def __init__(self, number: int, tensor: str) -> None:
        seed = hashlib.sha256(f"{number} {tensor}".encode()).digest()
        self._stream = np.random.PCG64(int.from_bytes(seed, "little"))

    def like(self, block: Tensor) -> Tensor:
        words = self._stream.random_raw(-(-block.numel() // WORD))
        octets = upload(words.astype("<u8", copy=False).view(np.uint8), block.device)
        signs = nn.functional.embedding(octets.int(), _signs_of_octets(block.dtype, block.device))
        return signs.flatten()[: block.numel()].view(block.shape)


def check_errors(reference: Path, rung: Path, most_norm_change: float | None = MOST_NORM_CHANGE) -> None:
    """Refuses a checkpoint that is not the reference plus errors in its weights. It downloads nothing.

    Without a `most_norm_change`, each layer may have moved scales between its own tensors.
    """
    if quantization(read_config(reference)):
        raise Unusable("the reference is a quantized checkpoint, and this needs unquantized weights")
    config = read_config(rung)
    settings = quantization(config)
    method = quantization_method(config)
    if quantizes_activations(config):
        raise Unusable("it quantizes activations too, so its weights hold only part of its error")
    if settings and method not in WEIGHT_ONLY:
        raise Unusable(f"rungway cannot read the weights' errors of its {method} format")
    if settings and settings.get("transform_config"):
        raise Unusable("its weights are rotated, so their differences from the reference's are not errors")
    if most_norm_change:
        check_norms(_stored_norms(reference), dict(_stored_norms(rung)), most_norm_change)


def _stored_norms(folder: Path) -> Iterator[tuple[str, Tensor]]:
    return ((name, tensor[...]) for name, tensor in stored_tensors(folder) if NORM.search(name))


def check_norms(reference: Iterable[tuple[str, Tensor]], rung: Mapping[str, Tensor], most_change: float) -> None:
    """AWQ, SmoothQuant and rotations move scales between a norm and its linear layers, which must stay matched."""
    for name, weight in reference:
        if NORM.search(name) and name in rung and rung[name].shape == weight.shape:
            before = weight.float().cpu()
            if (rung[name].float().cpu() - before).norm() > most_change * before.norm():
                raise Unusable(
                    f"its channels were rescaled ({name} differs from the reference's), as AWQ and SmoothQuant do, "
                    "so its weights' differences from the reference's are not errors"
                )


@torch.no_grad()
def _dense_weights(decoder: Any) -> Iterator[tuple[str, Tensor]]:
    """On the host."""
    for path, module in decoder.named_modules():
        own = {name: parameter.data for name, parameter in module.named_parameters(recurse=False)}
        if is_packed(module):
            own = {} if module.bias is None else {"bias": module.bias.data}
            own["weight"] = unpacked_weight(module, module.forward, decoder.dtype).contiguous()
        yield from ((f"{path}.{name}".lstrip("."), tensor.cpu()) for name, tensor in own.items())


def _blocks(tensor: Tensor, on: Tensor | None = None) -> Iterator[Tensor]:
    """Views of whole rows, sized for the device of `on`. Experts come one at a time."""
    size = BLOCK[(tensor if on is None else on).device.type]
    for matrix in tensor if tensor.ndim == 3 else [torch.atleast_2d(tensor)]:
        yield from matrix.split(WORD * max(1, size // (WORD * matrix[0].numel())))


@cache
def _signs_of_octets(dtype: torch.dtype, device: torch.device) -> Tensor:
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    return torch.from_numpy(1 - 2 * bits.astype(np.float32)).to(device, dtype)


def _squares(reference: Tensor, rung: Tensor, signs: Tensor, placebo: Tensor) -> Tensor:
    """Of the rung's errors, of the placebo's, and of what rounding to the dtype did to those."""
    wanted = (rung.float() - reference.float()) * signs
    made = placebo.float() - reference.float()
    return torch.stack([x.square().sum() for x in (wanted, made, made - wanted)])


def _checked_ratio(squares: Sequence[Tensor], dtype: str) -> float | None:
    """Judged on the first rows of each tensor."""
    if not squares:
        raise Unusable("no weight differs from the reference's, so a placebo would only copy it")
    wanted, made, distortion = torch.stack([x.cpu() for x in squares]).double().sum(0).tolist()
    if not distortion <= MOST_DISTORTION**2 * wanted:
        raise Unusable(f"its weights' errors are too fine for {dtype} to hold them with the other sign")
    return math.sqrt(made / wanted) if wanted else None
