"""Reads a ready-made direction from safetensors, PyTorch's or NumPy's files, without running code from them."""

import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file  # NumPy has no bfloat16

from .directions import unit
from .errors import Unusable

MAX_UNPACKED_BYTES = 500_000_000
_LAYER_KEY = re.compile(r"(?:model\.)?(?:layers?|blocks?|l)?[._ ]?(-?\d{1,6})(?:\.hook_resid_post)?", re.IGNORECASE)

Tensor = torch.Tensor | np.ndarray


def read_direction(path: Path, name: str, layers: Sequence[int], depth: int, hidden: int) -> np.ndarray:
    """Unit vectors (layer, hidden) at `layers` of a model that has `depth` layers."""
    tensors = _tensors(path, name, depth)
    stems = sorted({key.rpartition("|L")[0] or key for key in tensors})
    stem = next((stem for stem in (name, f"{name}-contrast") if stem in stems), stems[0] if len(stems) == 1 else None)
    if stem is None:
        raise Unusable(f"it holds {', '.join(stems[:20]) or 'no tensor'}; call the direction by one of those names")
    if stem in tensors:
        rows = _rows(stem, tensors[stem], depth + 1, hidden)
        return unit(rows[_row_numbers(stem, len(rows), layers, depth)])
    vectors = []
    for key in (f"{stem}|L{layer}" for layer in layers):
        if key not in tensors:
            raise Unusable(f"it has no tensor '{key}'; capture only the layers that it has")
        vectors.append(_rows(key, tensors[key], 1, hidden))
    return unit(np.vstack(vectors))


def _load(path: Path) -> Any:
    suffix = path.suffix.lower()
    try:
        if suffix == ".safetensors":
            return load_file(path)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise Unusable(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes; save the direction alone")
        if suffix in (".npy", ".npz"):
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                return dict(loaded)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Unusable:
        raise
    except Exception as error:  # each loader raises many kinds on a damaged file
        if isinstance(error, pickle.UnpicklingError) or re.search("pickle|Python objects", str(error)):
            raise Unusable(
                "it holds more than plain tensors, or is damaged, and loading it could run code; save the tensor alone"
            ) from None
        raise Unusable(f"not a {suffix[1:]} file ({str(error).partition(chr(10))[0]})") from None


def _tensors(path: Path, name: str, depth: int) -> dict[str, Tensor]:
    """Every tensor by its name, which is NAME|L18 for one that the file keys by its layer."""
    loaded = _load(path)
    if not isinstance(loaded, Mapping):
        loaded = {name: loaded}
    if path.suffix.lower() == ".safetensors" and (len(loaded) == 1 or name in loaded):
        return dict(loaded)  # a tensor that is chosen by its name, or needs none, may be called anything
    tensors = _keyed_by_layer(loaded, name, depth)
    for key, value in loaded.items():
        if isinstance(value, Mapping):
            nested = _keyed_by_layer(value, str(key), depth)
            tensors |= {inner if "|L" in inner else f"{key}.{inner}": nested[inner] for inner in nested}
    return tensors


def _keyed_by_layer(given: Mapping[Any, Any], stem: str, depth: int) -> dict[str, Tensor]:
    tensors = {}
    for key, value in given.items():
        if _is_list_of_rows(value):
            value = torch.stack(list(value))
        if not isinstance(value, Tensor) or value.ndim == 0:  # a setting that was saved beside the direction
            continue
        if found := _LAYER_KEY.fullmatch(str(key)) if str(key) != stem else None:
            layer = int(found[1])
            if not -depth <= layer < depth:
                raise Unusable(
                    f"it has the key '{key}', and this model's layers are 0 to {depth - 1}, so its keys count from "
                    f"elsewhere; key each tensor as '{stem}|L0' for the output of the first layer, and so on"
                )
            key = f"{stem}|L{layer % depth}"
        if str(key) in tensors:
            raise Unusable(f"two of its keys stand for '{key}'; keep one")
        tensors[str(key)] = value
    return tensors


def _is_list_of_rows(value: Any) -> bool:
    if not isinstance(value, list | tuple) or not all(isinstance(row, torch.Tensor) for row in value):
        return False
    return len({row.shape for row in value}) == 1 and len(value) * value[0].numel() * 8 <= MAX_UNPACKED_BYTES


def _rows(key: str, tensor: Tensor, most: int, hidden: int) -> np.ndarray:
    shape = tuple(tensor.shape)
    counts = [size for size in shape[:-1] if size != 1]
    if shape[-1:] != (hidden,) or len(counts) > 1 or not all(0 < count <= most for count in counts):
        wanted = f"({hidden},)" if most == 1 else f"a row of {hidden} for each layer"
        raise Unusable(f"'{key}' has shape {shape}, and this model needs {wanted}")
    if isinstance(tensor, torch.Tensor):
        if tensor.is_complex() or tensor.is_meta or tensor.is_quantized or tensor.layout != torch.strided:
            raise Unusable(f"'{key}' is not a dense tensor of real numbers")
        tensor = tensor.detach().double().numpy()
    elif tensor.dtype.kind not in "fiu":
        raise Unusable(f"'{key}' holds {tensor.dtype}, not real numbers")
    return np.asarray(tensor, np.float64).reshape(-1, hidden)


def _row_numbers(key: str, rows: int, layers: Sequence[int], depth: int) -> list[int]:
    if rows == depth:
        return list(layers)
    keyed = "key each row by its layer, as 'NAME|L18'"
    if rows == depth + 1:  # as in transformers' hidden_states, which begin with the embeddings
        if depth - 1 in layers:
            raise Unusable(
                f"'{key}' has {rows} rows, like `hidden_states`, whose last is taken after the final norm, while "
                f"layer {depth - 1} is captured before it; leave that layer out, or {keyed}"
            )
        return [layer + 1 for layer in layers]
    if rows != len(layers):
        raise Unusable(
            f"'{key}' has shape ({rows}, ...), and needs a row for each of the model's {depth} layers "
            f"or of the {len(layers)} captured; or {keyed}"
        )
    if max(layers) < rows and list(layers) != sorted(layers):
        raise Unusable(f"the {rows} rows of '{key}' could go by layer number or in the order of `layers`; {keyed}")
    return list(range(rows))
