"""Compares two models' logits over the whole vocabulary, a row at a time."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .devices import has_kernels, prove_once

CPU_VALUES = 2**18  # logits at once, so that each pass over them stays in the cache


class Scores(NamedTuple):
    """For each row."""

    kl: Tensor  # KL(reference ‖ rung), in nats
    nll: Tensor  # the rung's, of the row's token
    top_token: Tensor  # the rung's likeliest
    flip: Tensor  # whether that is not the reference's


def compare(reference: Tensor, logits: Tensor, tokens: Tensor) -> Scores:
    """Float32 (row, vocabulary). Where one head pads its vocabulary, the comparison is over the tokens of both."""
    width = min(reference.shape[1], logits.shape[1])
    reference = reference[:, :width]
    logits = logits[:, :width]
    if has_kernels(logits.device, torch.bfloat16):
        from .divergence_kernel import compare_rows

        with torch.cuda.device(logits.device):
            scores = Scores(*compare_rows(reference, logits, tokens))
        plainly = partial(_plainly, reference[-16:], logits[-16:], tokens[-16:])
        prove_once(("divergence", width), torch.stack(scores[:2])[:, -16:], lambda: torch.stack(plainly()[:2]))
        return scores
    rows = max(1, CPU_VALUES // width) if logits.device.type == "cpu" else 128
    blocks = map(_plainly, reference.split(rows), logits.split(rows), tokens.split(rows))
    return Scores(*map(torch.cat, zip(*blocks, strict=True)))


def _plainly(reference: Tensor, logits: Tensor, tokens: Tensor) -> Scores:
    before = reference.log_softmax(-1)
    after = logits.log_softmax(-1)
    nll = -after.gather(1, tokens[:, None])[:, 0]
    difference = torch.sub(before, after, out=after)
    kl = before.exp_().mul_(difference).sum(-1).clamp_(min=0)
    top_token = _likeliest(logits)
    return Scores(kl, nll, top_token, top_token != _likeliest(reference))


def _likeliest(logits: Tensor) -> Tensor:
    """NumPy's is ten times as fast as torch's on a CPU."""
    return logits.argmax(-1) if logits.is_cuda else torch.from_numpy(logits.numpy().argmax(-1))
