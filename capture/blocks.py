"""The attention and MLP blocks of a decoder layer, which a rung may be scoped to and a capture may read."""

import inspect
from typing import Any

from .errors import Unusable

# What transformers' families call them.
BLOCKS = {
    "attention": ("self_attn", "attn", "attention", "self_attention", "linear_attn"),
    "mlp": ("mlp", "feed_forward", "ffn", "block_sparse_moe", "shared_mlp"),
}
_NEITHER = ("conv", "mamba")


def block_names(layer: Any, kind: str) -> list[str]:
    """The layer's children of this kind. Refuses a layer with weights that might belong to it under another name."""
    known = {*BLOCKS["attention"], *BLOCKS["mlp"], *_NEITHER}
    for name, child in layer.named_children():
        is_norm = "Norm" in type(child).__name__
        if name not in known and not is_norm and any(weight.ndim > 1 for weight in child.parameters()):
            raise Unusable(f"rungway cannot tell whether {type(layer).__name__}.{name} is attention or an MLP")
    return [name for name, _ in layer.named_children() if name in BLOCKS[kind]]


def site_module(layer: Any, site: str) -> Any:
    """The module whose output is a layer's `residual` stream, or that of its `attention` or `mlp` block."""
    if site == "residual":
        return layer
    names = block_names(layer, site)
    if len(names) != 1:
        raise Unusable(f"a {type(layer).__name__} of this model has {len(names)} {site} blocks, and a site needs one")
    block = layer.get_submodule(names[0])
    if "residual" in inspect.signature(type(block).forward).parameters:
        raise Unusable(f"{type(block).__name__} adds the residual stream itself, so its own output cannot be read")
    return block
