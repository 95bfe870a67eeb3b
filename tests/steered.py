"""Steering as a user of transformers would write it, to check the product against."""

import numpy as np
import torch

from rungway.capture.layers import decoder_layers


def unit_vector(seed=0, width=64):
    vector = np.random.default_rng(seed).normal(size=width)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def plain_steering(model, layer, vector, strength):
    """A hook's handle. With no strength, it ablates. It goes before the hooks that record `hidden_states`."""
    vector = torch.tensor(np.asarray(vector))

    def hook(_module, _inputs, output):
        hidden = output[0] if isinstance(output, tuple) else output
        change = -(hidden.float() @ vector)[..., None] * vector if strength is None else strength * vector
        changed = (hidden.float() + change).to(hidden.dtype)
        return (changed, *output[1:]) if isinstance(output, tuple) else changed

    return decoder_layers(model.get_decoder())[layer].register_forward_hook(hook, prepend=True)


@torch.inference_mode()
def plain_greedy(model, prompt, count, stop):
    """With no cache."""
    tokens = []
    while len(tokens) < count and stop not in tokens:
        tokens.append(int(model(torch.tensor([[*prompt, *tokens]]), use_cache=False).logits[0, -1].argmax()))
    return tokens
