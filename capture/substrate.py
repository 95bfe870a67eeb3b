"""Reads texts through the capture engine, to compare it with the engine that generates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .engine import Engine
from .generation.logits import check_readable, echo_of, widen_products
from .generation.records import Echo
from .layers import decoder_layers, text_device
from .models import load_model
from .packing import TokenSequence
from .pooling import CaptureOptions
from .rungs import Rung
from .steering import steered


def echo_by_capture(
    folder: Path, rung: Rung, texts: Sequence[Sequence[int]], devices: Sequence[torch.device]
) -> list[Echo]:
    """Capture the last layer at every token, and put that through the model's own final norm and head."""
    model, _ = load_model(folder, rung, devices)
    decoder = model.get_decoder()
    check_readable(texts, getattr(decoder.config, "max_position_embeddings", None))
    layers, attention = decoder_layers(decoder), decoder.config._attn_implementation
    engine = Engine(decoder, [len(layers) - 1])
    replays = [TokenSequence(np.array(tokens, np.int32), [(0, len(tokens))]) for tokens in texts]
    with steered(decoder, rung.steering):
        states = engine.capture(replays, CaptureOptions(token_vectors=range(len(texts)))).token_vectors

    # Families scale or cap their logits in their own forward pass, so it runs, with one layer as a placeholder.
    del layers[1:]
    if engine.packed:
        decoder.config._attn_implementation = attention
    widen_products(model)
    return [
        echo_of(tokens, _logits(model, layers[0], tokens, torch.from_numpy(states[number][:, 0])))
        for number, tokens in enumerate(texts)
    ]


@torch.inference_mode()
def _logits(model: Any, layer: torch.nn.Module, tokens: Sequence[int], states: Tensor) -> Tensor:
    def captured(_layer: object, _inputs: object, output: Any) -> Any:
        return (states[None].to(output[0]), *output[1:]) if isinstance(output, tuple) else states[None].to(output)

    with layer.register_forward_hook(captured):
        return model(torch.tensor([list(tokens)], device=text_device(model)), use_cache=False).logits[0]
