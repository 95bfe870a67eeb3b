"""KL divergence, loss and the likeliest tokens in one pass over two rows of logits, in Triton."""

# pyright: reportArgumentType=false, reportCallIssue=false, reportIndexIssue=false, reportMissingImports=false
# pyright: reportAttributeAccessIssue=false, reportGeneralTypeIssues=false, reportOperatorIssue=false
# ruff: noqa: ANN001, ANN202
# Triton reads a kernel's annotations as its own types, and is launched by indexing.

import torch
import triton
import triton.language as tl
from torch import Tensor

COLUMNS = 2048  # of each row at once
LOWEST = tl.constexpr(-1e30)  # stands for minus infinity, whose differences are not numbers


@triton.jit
def _compare(
    reference,
    logits,
    tokens,
    kl,
    nll,
    top_token,
    flip,
    reference_stride,
    stride,
    width: tl.constexpr,
    columns: tl.constexpr,
):
    """Each lane keeps its own running maximum and sums, as an online softmax does, and they are joined at the end."""
    row = tl.program_id(0).to(tl.int64)
    lanes = tl.arange(0, columns)
    most_p = tl.full([columns], LOWEST, tl.float32)
    most_q = tl.full([columns], LOWEST, tl.float32)
    top_p = tl.zeros([columns], tl.int32)
    top_q = tl.zeros([columns], tl.int32)
    sum_p = tl.zeros([columns], tl.float32)
    sum_q = tl.zeros([columns], tl.float32)
    weighted = tl.zeros([columns], tl.float32)
    for start in range(0, width, columns):
        at = start + lanes
        p = tl.load(reference + row * reference_stride + at, at < width, LOWEST)
        q = tl.load(logits + row * stride + at, at < width, LOWEST)
        top_p = tl.where(p > most_p, at, top_p)
        top_q = tl.where(q > most_q, at, top_q)
        next_p = tl.maximum(most_p, p)
        next_q = tl.maximum(most_q, q)
        kept = tl.exp(most_p - next_p)
        weight = tl.exp(p - next_p)
        sum_p = sum_p * kept + weight
        weighted = weighted * kept + weight * (p - q)
        sum_q = sum_q * tl.exp(most_q - next_q) + tl.exp(q - next_q)
        most_p = next_p
        most_q = next_q
    peak_p = tl.max(most_p)
    peak_q = tl.max(most_q)
    scale = tl.exp(most_p - peak_p)
    total_p = tl.sum(sum_p * scale)
    total_q = tl.sum(sum_q * tl.exp(most_q - peak_q))
    divergence = tl.sum(weighted * scale) / total_p - (peak_p - peak_q) - (tl.log(total_p) - tl.log(total_q))
    first_p = tl.min(tl.where(most_p == peak_p, top_p, width))
    first_q = tl.min(tl.where(most_q == peak_q, top_q, width))
    tl.store(kl + row, tl.where(divergence < 0, 0.0, divergence))
    tl.store(nll + row, peak_q - tl.load(logits + row * stride + tl.load(tokens + row)) + tl.log(total_q))
    tl.store(top_token + row, first_q)
    tl.store(flip + row, first_p != first_q)


def compare_rows(reference: Tensor, logits: Tensor, tokens: Tensor) -> list[Tensor]:
    """The fields of `Scores`. A row's values must lie side by side."""
    rows, width = logits.shape
    found = [logits.new_empty(rows, dtype=dtype) for dtype in (torch.float32, torch.float32, torch.int64, torch.bool)]
    strides = (reference.stride(0), logits.stride(0))
    _compare[(rows,)](reference, logits, tokens, *found, *strides, width, COLUMNS, num_warps=8)
    return found
