"""From a model's logits to a drawn token, or to its reading of a text."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import Unusable
from ..formats import rounds_activations
from ..layers import WideProducts, text_device
from .records import Echo

LIKELIEST = 256  # nearly always holds the nucleus, and is far quicker to find than a vocabulary is to sort


def draw(logits: Tensor, temperature: float, top_p: float, uniforms: Tensor) -> Tensor:
    """A token for each row: the one at its uniform's quantile of the nucleus, from the likeliest down."""
    if temperature == 0:
        return logits.argmax(-1)
    return _draw((logits.float() / temperature).softmax(-1), top_p, uniforms.to(logits.device), LIKELIEST)


def _draw(probabilities: Tensor, top_p: float, uniforms: Tensor, width: int) -> Tensor:
    vocabulary = probabilities.shape[-1]
    ranked, tokens = probabilities.topk(min(width, vocabulary))
    mass = ranked.cumsum(-1, dtype=torch.float64)
    last = (mass < top_p).sum(-1, keepdim=True).clamp_(max=mass.shape[-1] - 1)  # the token that reaches top_p is kept
    drawn = tokens.gather(-1, torch.searchsorted(mass, uniforms[:, None] * mass.gather(-1, last)))[:, 0]
    if width < vocabulary and (flat := mass[:, -1] < top_p).any():
        drawn[flat] = _draw(probabilities[flat], top_p, uniforms[flat], 16 * width)
    return drawn


def check_finite(logits: Tensor) -> None:
    if not logits.amax(-1).isfinite().all():
        raise FloatingPointError("a logit is not finite; fp16 can overflow where bf16 and fp32 do not")


def check_readable(texts: Sequence[Sequence[int]], context: int | None) -> None:
    for tokens in texts:
        if len(tokens) < 2:
            raise Unusable("a text needs at least two tokens to have a perplexity")
        if context and len(tokens) >= context:
            raise Unusable(f"a text of {len(tokens)} tokens does not fit a context of {context}; split it")


def echo_of(tokens: Sequence[int], logits: Tensor) -> Echo:
    """`logits` is (token, vocabulary)."""
    check_finite(logits)
    following = torch.tensor(tokens[1:], device=logits.device)
    pieces = zip(logits[:-1].split(256), following.split(256), strict=True)  # to bound the float32 copy
    losses = torch.cat([nn.functional.cross_entropy(rows.float(), ids, reduction="none") for rows, ids in pieces])
    return Echo(list(tokens), (-losses).tolist(), logits[:-1].argmax(-1).tolist())


def widen_products(model: Any) -> None:
    """The arithmetic of `WideProducts`, where it helps, with each weight converted once and not at every step."""
    decoder = model.get_decoder()
    if not WideProducts.helps(text_device(model), decoder.dtype) or rounds_activations(model):
        return
    for module in (*decoder.modules(), model.get_output_embeddings()):
        if type(module) is not nn.Linear:
            continue
        if "forward" in vars(module):  # a quantizer's own, which may round the weight
            module.forward = partial(_widely, module.forward)
        else:
            bias = None if module.bias is None else module.bias.float()
            module.forward = partial(_wide_linear, module.weight.float(), bias)


def _widely(forward: Callable[[Tensor], Tensor], input: Tensor) -> Tensor:
    with WideProducts():
        return forward(input)


def _wide_linear(weight: Tensor, bias: Tensor | None, input: Tensor) -> Tensor:
    return nn.functional.linear(input.float(), weight, bias).to(input.dtype)
