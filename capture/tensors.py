"""Compares a checkpoint's tensors with those that its model reads. transformers only warns of a difference."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import safe_open

from .checkpoints import weight_files
from .errors import Unusable
from .formats import compressed_modules, has_schemes
from .layers import decoder_layers

EMBEDDINGS = -1  # the depth of all in a decoder but its layers
HEAD = math.inf  # and of all outside it

# Older code saved these, and the model now makes them from its config.
REMADE = re.compile(
    r"rotary_emb\.(inv_freq|cos_cached|sin_cached)$"
    r"|\.(attn|attention)\.(bias|masked_bias|causal_mask)$"
    r"|\.(position_ids|_extra_state)$"
)
OFFSETS = (".bias", "_zero_point")  # quantizers write these as zeros even where a model has none
EXPERT = re.compile(r"\.(\d+)\.\w+\.experts\.\d+\.")  # a tensor of one expert, with its layer's number
LOST_IN_FUSING = (".weight_global_scale", ".weight_zero_point")


class Mismatch(NamedTuple):
    depth: float  # the number of the tensor's layer, EMBEDDINGS or HEAD
    name: str
    message: str
    unused: bool = False


def refuse(mismatches: Iterable[Mismatch], deepest: int | None) -> None:
    """Only what is loaded matters: the decoder up to layer `deepest`, or else the whole model."""
    found = sorted(mismatch for mismatch in mismatches if deepest is None or mismatch.depth <= deepest)
    if found:
        others = f" ({len(found) - 1:,} more tensors do not match either)" if len(found) > 1 else ""
        raise Unusable(found[0].message + others)


def find_mismatches(model: Any, loading: Mapping[str, Any], folder: Path, method: str | None) -> list[Mismatch]:
    """`loading` is transformers' account of reading `folder` into `model`, by the quantization `method`."""
    depths = _depths(model)
    # A quantizer may be misapplied to a vision tower. Only an export would need it, and that is of unquantized models.
    spare_towers = method and model.config.get_text_config() is not model.config
    found = [*_unscaled(model, folder), *_lost_in_fusing(model, folder, method)]
    for name, _ in model.named_parameters():
        depth = _depth(name, depths)
        if name in loading["missing_keys"] and not (depth is None and spare_towers):
            message = f"the checkpoint lacks {name}, which transformers would fill with random numbers"
            found.append(Mismatch(HEAD if depth is None else depth, name, message))
    for name, stored, expected in loading["mismatched_keys"]:
        message = f"the checkpoint's {name} has the shape {list(stored)}, and its config.json asks for {list(expected)}"
        found.append(Mismatch(EMBEDDINGS, name, message))
    unused = [name for name in loading["unexpected_keys"] if not REMADE.search(name)]
    zeros = _zero_offsets(folder, unused) if method else set()
    for name in unused:
        depth = _depth(name, depths)
        if depth is not None and _kind(name) not in zeros:
            found.append(Mismatch(depth, name, _unused_message(name, method), unused=True))
    return found


def _unused_message(name: str, method: str | None) -> str:
    if method == "compressed-tensors" and EXPERT.search(name):
        return (
            f"the checkpoint holds {name}, which transformers would leave unused as it fuses the experts, so it would "
            "compute another model than was saved; use a checkpoint whose experts are symmetric W4A16 or W8A16, "
            "MXFP4, or FP8 without static input scales"
        )
    given = f"gives the quant_method '{method}'" if method else "gives no quant_method"
    return (
        f"the checkpoint holds {name}, which transformers would leave unused, so it would compute with other weights "
        f"than were saved. Its config.json {given}; restore the config that it was saved with, or use a checkpoint "
        "in a format that transformers reads, such as compressed-tensors"
    )


def _depths(model: Any) -> dict[str, float]:
    """The modules that text passes through, by name. Vision towers and extra prediction layers are not among them."""
    decoder = model.get_decoder()
    layers = decoder_layers(decoder)
    by_module: dict[Any, float] = {child: EMBEDDINGS for child in decoder.children() if child is not layers}
    by_module[model.get_output_embeddings()] = HEAD
    by_module |= {layer: number for number, layer in enumerate(layers)}
    depths = {name: by_module[module] for name, module in model.named_modules() if module in by_module}
    # A checkpoint may have been saved from the decoder alone, or from a larger model that holds this one.
    prefix = f"{model.base_model_prefix}."
    shorter = {name.removeprefix(prefix): depth for name, depth in depths.items()}
    longer = {prefix + name: depth for name, depth in depths.items()}
    return longer | depths | shorter


def _depth(name: str, depths: Mapping[str, float]) -> float | None:
    return next((depths[owner] for owner in _owners(name) if owner in depths), None)


def _owners(name: str) -> Iterator[str]:
    while name := name.rpartition(".")[0]:
        yield name


def _kind(name: str) -> str:
    """Such as `q_proj.bias`. The start of a name may change as it is loaded."""
    return ".".join(name.split(".")[-2:])


def _zero_offsets(folder: Path, names: Sequence[str]) -> set[str]:
    """The kinds of bias and zero point among `names` that are zero throughout the checkpoint."""
    kinds = {_kind(name) for name in names if name.endswith(OFFSETS)}
    seen = set()
    nonzero = set()
    for name, tensor in stored_tensors(folder) if kinds else ():
        if _kind(name) in kinds:
            seen.add(_kind(name))
            if tensor[...].float().any():
                nonzero.add(_kind(name))
    return seen - nonzero


def _unscaled(model: Any, folder: Path) -> Iterator[Mismatch]:
    """Early compressed-tensors files call their 8-bit weights `frozen`, which transformers takes as unquantized."""
    if not has_schemes(model) or compressed_modules(model):
        return
    for name, tensor in stored_tensors(folder):
        if name.endswith(".weight") and tensor.get_dtype().startswith(("F8", "I8")):
            message = (
                f"the checkpoint holds {name} in 8 bits, and transformers would not multiply it by its scale; "
                "set quantization_status to 'compressed' in its config.json"
            )
            yield Mismatch(EMBEDDINGS, f"{name}_scale", message, unused=True)


def _lost_in_fusing(model: Any, folder: Path, method: str | None) -> Iterator[Mismatch]:
    """transformers unpacks fused experts with `weight_scale` alone, and reports their other tensors as read."""
    if method != "compressed-tensors" or any(EXPERT.search(name) for name, _ in model.named_parameters()):
        return
    lost = [name for name, _ in stored_tensors(folder) if name.endswith(LOST_IN_FUSING)]
    layers = {name: int(match[1]) for name in lost if (match := EXPERT.search(name))}
    zeros = _zero_offsets(folder, list(layers))
    count = len(decoder_layers(model.get_decoder()))
    for name, layer in layers.items():
        if layer < count and _kind(name) not in zeros:
            yield Mismatch(layer, name, _unused_message(name, method), unused=True)


def stored_tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    """Each tensor's name as saved, and a slice that reads nothing until it is indexed."""
    for path in weight_files(folder):
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                yield from ((name, file.get_slice(name)) for name in file.keys())  # noqa: SIM118
