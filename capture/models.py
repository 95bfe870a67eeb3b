"""Loading a rung onto a device, and learning a model's shape without its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from .errors import Unusable
from .layers import decoder_layers, spread
from .quantize import linear_weights, quantize
from .rungs import Rung


@dataclass(frozen=True)
class Shape:
    family: str
    layers: int
    hidden: int
    vocabulary: int
    context: int | None
    dtype: str
    quantized: bool
    parameters: int  # of the embeddings and the layers that are loaded


def inspect(folder: str | Path, deepest: int, rounded: bool) -> Shape:
    """Refuses a model that cannot be captured, or cannot be `rounded` by RTN."""
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        with torch.device("meta"):
            decoder = AutoModelForCausalLM.from_config(config, trust_remote_code=False).get_decoder()
    except (OSError, ValueError, KeyError) as error:
        reason = str(error).strip().splitlines()[0]
        raise Unusable(f"transformers cannot build a causal language model from its config.json: {reason}") from None
    layers, quantized = decoder_layers(decoder), hasattr(config, "quantization_config")
    count = len(layers)
    del layers[deepest + 1 :]
    if rounded and quantized:
        raise Unusable("RTN needs unquantized weights, and this model is already quantized")
    if rounded:
        list(linear_weights(layers))
    return Shape(
        family=decoder.config.model_type,
        layers=count,
        hidden=decoder.config.hidden_size,
        vocabulary=decoder.get_input_embeddings().num_embeddings,
        context=getattr(decoder.config, "max_position_embeddings", None),
        dtype=str(config.dtype or torch.float32).removeprefix("torch."),
        quantized=quantized,
        parameters=sum(parameter.numel() for parameter in decoder.parameters()),
    )


def load(folder: Path, rung: Rung, deepest: int, devices: Sequence[torch.device]) -> tuple[Any, dict[str, int]]:
    """The rung's decoder up to layer `deepest`, and what rounding did to it.

    Weights are memory-mapped, so the head and the deeper layers are dropped before they are read.
    """
    model, counts = load_model(folder, rung, devices, deepest)
    return model.get_decoder(), counts


def load_model(
    folder: Path, rung: Rung, devices: Sequence[torch.device], deepest: int | None = None
) -> tuple[Any, dict[str, int]]:
    """The rung with its head, unless it is cut after layer `deepest`, and what rounding did to it."""
    quantized = hasattr(AutoConfig.from_pretrained(folder, trust_remote_code=False), "quantization_config")
    # Packed integer weights cannot be moved once they are loaded.
    model = read(folder, rung.dtype, devices if quantized else None, deepest)
    decoder = model.get_decoder()
    if not quantized:
        spread(decoder, devices)
        if deepest is None:
            model.get_output_embeddings().to(devices[0])
    return model, quantize(decoder_layers(decoder), rung.rounding) if rung.rounding else {}


def read(folder: str | Path, dtype: str, devices: Sequence[torch.device] | None, deepest: int | None = None) -> Any:
    """A checkpoint as it is, laid over `devices` by transformers. Refuses one that lacks a weight in use."""
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=dtype,
        device_map=(devices[0] if len(devices) == 1 else "auto") if devices else None,
        output_loading_info=True,
        trust_remote_code=False,
    )
    model, loading = loaded
    part = model.eval().requires_grad_(False)
    if deepest is not None:
        part = model.get_decoder()
        del decoder_layers(part)[deepest + 1 :]
    used = {id(parameter) for parameter in part.parameters()}
    for name, parameter in model.named_parameters():
        if id(parameter) in used and name in loading["missing_keys"]:
            raise Unusable(f"the checkpoint lacks {name}, which transformers would fill with random numbers")
    return model
