"""Compares two models' logits over the whole vocabulary, a row at a time."""

from collections.abc import Callable, Iterable, Iterator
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


class _Prediction(NamedTuple):
    log_probabilities: Tensor
    top_token: Tensor


def compare(reference: Tensor, others: Iterable[Tensor], tokens: Tensor) -> Iterator[Scores]:
    """Each of `others`, which are one head's logits, with the reference's. All are float32 (row, vocabulary).

    Where one head pads its vocabulary, the comparison is over the tokens of both.
    """
    predicted: list[_Prediction] = []  # the reference's, in blocks
    for whole in others:
        width = min(reference.shape[1], whole.shape[1])
        logits = whole[:, :width]
        if has_kernels(logits.device, torch.bfloat16):
            yield _by_kernel(reference[:, :width], logits, tokens)
            continue
        rows = max(1, CPU_VALUES // width) if logits.device.type == "cpu" else 128
        predicted = predicted or list(map(_prediction, reference[:, :width].split(rows)))
        blocks = map(_plainly, predicted, logits.split(rows), tokens.split(rows))
        yield Scores(*map(torch.cat, zip(*blocks, strict=True)))


def _by_kernel(reference: Tensor, logits: Tensor, tokens: Tensor) -> Scores:
    from .divergence_kernel import compare_rows

    with torch.cuda.device(logits.device):
        prove(compare_rows, logits.shape[1], logits.device)
        return Scores(*compare_rows(reference, logits, tokens))


@cache
def prove(kernel: Callable[[Tensor, Tensor, Tensor], list[Tensor]], width: int, device: torch.device) -> None:
    """On drawn logits, since a reference's own have no KL and no flips to get wrong."""
    draws = torch.randn((2, PROOF_ROWS, width), generator=torch.Generator().manual_seed(0)).to(device)
    reference = 3 * draws[0]
    logits = reference + draws[1]
    tokens = torch.arange(PROOF_ROWS, device=device) % width
    plain = _plainly(_prediction(reference), logits, tokens)
    for name, found, expected in zip(Scores._fields, kernel(reference, logits, tokens), plain, strict=True):
        if not torch.allclose(found.double(), expected.double(), rtol=1e-3 * found.is_floating_point(), atol=1e-5):
            raise RuntimeError(f"the divergence kernel's {name} disagrees with PyTorch on this GPU and Triton")


def _plainly(reference: _Prediction, logits: Tensor, tokens: Tensor) -> Scores:
    before = reference.log_probabilities
    after, top_token = _prediction(logits)
    nll = -after.gather(1, tokens[:, None])[:, 0]
    difference = torch.sub(before, after, out=after)
    kl = difference.mul_(before.exp()).sum(-1).clamp_(min=0)
    return Scores(kl, nll, top_token, top_token != reference.top_token)


def _prediction(logits: Tensor) -> _Prediction:
    """NumPy's argmax is ten times as fast as torch's on a CPU."""
    top_token = logits.argmax(-1) if logits.is_cuda else torch.from_numpy(logits.numpy().argmax(-1))
    return _Prediction(logits.log_softmax(-1), top_token)
