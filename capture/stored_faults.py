"""Which checkpoints 0.2.0 stored wrong activations or verdicts from."""

from pathlib import Path

from .formats import compressed_modules, quantization_method, quantizes_queries
from .layers import decoder_layers
from .models import outline, read_config


def fault_in_0_2_0(folder: str | Path, deepest: int) -> str | None:
    """Why activations that it stored from this checkpoint, up to layer `deepest`, are wrong. None if they are right.

    Receipts add nothing: on every device where a compressed checkpoint was not read wrongly, nothing was stored.
    """
    found = outline(folder)
    if found is None:
        return None
    model, mismatches = found
    decoder = model.get_decoder()
    del decoder_layers(decoder)[deepest + 1 :]
    if unused := sorted(x for x in mismatches if x.unused and x.depth <= deepest):
        return f"0.2.0 left tensors of this checkpoint unused, such as {unused[0].name}"
    if any(hasattr(module, "weight_scale") for module in compressed_modules(decoder)):
        return "0.2.0 computed with this compressed-tensors checkpoint's weights without their scales"
    if quantizes_queries(decoder):
        return "0.2.0 did not quantize the attention's queries as this checkpoint asks"
    return None


def has_8_bit_weights(folder: str | Path) -> bool:
    """Whether compressed-tensors keeps some as a plain `weight`, which generation cast to float32 without its scale."""
    found = outline(folder) if quantization_method(read_config(folder)) == "compressed-tensors" else None
    modules = compressed_modules(found[0]) if found else []
    return any(hasattr(module, "weight_scale") and hasattr(module, "weight") for module in modules)


def kept_its_dtype(folder: str | Path) -> bool:
    """Whether 0.2.0 computed in the dtype that the checkpoint was saved in, whichever a rung asked for."""
    return quantization_method(read_config(folder)) == "bitsandbytes"
