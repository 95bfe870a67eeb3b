"""Compares two models' logits over the whole vocabulary, a row at a time."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from .devices import has_kernels

CPU_VALUES = 2**18  # logits at once, so that each pass over them stays in the cache
PROOF_ROWS = 16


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
            prove(compare_rows, width, logits.device)
            return Scores(*compare_rows(reference, logits, tokens))
    rows = max(1, CPU_VALUES // width) if logits.device.type == "cpu" else 128
    blocks = map(_plainly, reference.split(rows), logits.split(rows), tokens.split(rows))
    return Scores(*map(torch.cat, zip(*blocks, strict=True)))


@cache
def prove(kernel: Callable[[Tensor, Tensor, Tensor], list[Tensor]], width: int, device: torch.device) -> None:
    """On drawn logits, since a reference's own have no KL and no flips to get wrong."""
    draws = torch.randn((2, PROOF_ROWS, width), generator=torch.Generator().manual_seed(0)).to(device)
    reference = 3 * draws[0]
    given = (reference, reference + draws[1], torch.arange(PROOF_ROWS, device=device) % width)
    for name, found, expected in zip(Scores._fields, kernel(*given), _plainly(*given), strict=True):
        if not torch.allclose(found.double(), expected.double(), rtol=1e-3 * found.is_floating_point(), atol=1e-5):
            raise RuntimeError(f"the divergence kernel's {name} disagrees with PyTorch on this GPU and Triton")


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
