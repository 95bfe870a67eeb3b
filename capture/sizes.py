"""A rung's format, and the bits that its weights take: counted in its files, or from its format's codes and scales."""

import re
from collections import Counter
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import torch

from .checkpoints import gguf_parts
from .errors import Unusable
from .formats import quantization, quantization_method
from .layers import decoder_layers
from .models import read_config, skeleton
from .quantize import scoped_weights
from .rungs import DTYPES, Rung
from .tensors import stored_tensors

_NOT_TEXT = re.compile(r"vision|visual|audio|multi_modal|\bmtp\b")
_IN_A_LAYER = re.compile(r"\.(\d+)\.(?!.*(norm|\bln|\bbias$))")


def rung_size(rung: Rung) -> dict[str, Any]:
    """`bits_per_weight` is over the decoder layers' matrices, with their scales. `bytes` is of the whole text model."""
    folder = Path(rung.source.folder)
    config = read_config(folder)
    model = skeleton(config)
    layers = decoder_layers(model.get_decoder())
    matrices = sum(weight.numel() for weight in layers.parameters() if weight.ndim > 1)
    types = None
    if rung.source.gguf:
        name = "gguf"
        in_layers, in_all, types = _gguf_bits(gguf_parts(rung.source.gguf))
    elif quantization(config):
        name = quantization_method(config)
        in_layers, in_all = _checkpoint_bits(folder, len(layers), getattr(config, "tie_word_embeddings", False))
    else:
        dtype = (config.dtype or torch.float32) if rung.dtype == "auto" else getattr(torch, rung.dtype)
        short = {getattr(torch, full): short for short, full in DTYPES.items()}
        name = rung.quantizer.name if rung.quantizer else short.get(dtype)
        text = torch.nn.ModuleList([model.get_decoder(), model.get_output_embeddings()])
        saved = _saved_bits(layers, rung, 8 * dtype.itemsize)
        in_layers = 8 * dtype.itemsize * matrices - saved
        in_all = 8 * dtype.itemsize * sum(weight.numel() for weight in text.parameters()) - saved
    return {
        "format": name,
        "bits_per_weight": in_layers / matrices or None,
        "bytes": round(in_all / 8) or None,
        "gguf_types": types,
    }


def _saved_bits(layers: Any, rung: Rung, unquantized: int) -> float:
    saved = 0
    with suppress(Unusable):  # a layer that cannot be rounded, and is beyond those that are loaded
        for weight in scoped_weights(layers, rung.scope) if rung.quantizer else ():
            assert rung.quantizer is not None
            saved += unquantized * weight.numel() - prod(weight.shape[:-1]) * rung.quantizer.row_bits(weight.shape[-1])
    return saved


def _gguf_bits(files: list[Path]) -> tuple[int, int, dict[str, float]]:
    """Also each type's share of the layers' weights, which is often not what the file's name says."""
    from .gguf_files import read_tensors

    tensors = read_tensors(files)[1].values()
    matrices = [tensor for tensor in tensors if tensor.name.startswith("blk.") and len(tensor.shape) > 1]
    weights: Counter[str] = Counter()
    for tensor in matrices:
        weights[tensor.tensor_type.name] += int(tensor.n_elements)
    types = {name: count / weights.total() for name, count in weights.most_common()}
    return 8 * sum(int(x.n_bytes) for x in matrices), 8 * sum(int(x.n_bytes) for x in tensors), types


def _checkpoint_bits(folder: Path, layers: int, tied: bool) -> tuple[int, int]:
    """Both are 0 for pytorch_model.bin, which has no header to read."""
    in_layers = 0
    in_all = 0
    for name, tensor in stored_tensors(folder):
        layer = _IN_A_LAYER.search(name)
        if _NOT_TEXT.search(name) or (tied and "lm_head." in name) or (layer and int(layer[1]) >= layers):
            continue
        width = re.search(r"\d+", tensor.get_dtype())
        bits = prod(tensor.get_shape()) * (int(width[0]) if width else 8)
        in_all += bits
        in_layers += bits if layer else 0
    return in_layers, in_all
