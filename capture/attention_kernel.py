"""Packed attention as one Triton kernel: online softmax along each sequence's path.

A tile holds (token, head) pairs that share a key head, so it spans few tokens, and little work is lost on the
diagonal or at a sequence's end. Key blocks are counted from position 0, so that a row's result is the same to the
bit whatever else is in the pack.
"""

# pyright: reportArgumentType=false, reportCallIssue=false, reportIndexIssue=false, reportMissingImports=false
# pyright: reportAttributeAccessIssue=false, reportGeneralTypeIssues=false
# ruff: noqa: ANN001, ANN202
# Triton reads a kernel's annotations as its own types, and is launched by indexing.

import math

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from .devices import upload
from .pack_layout import PackLayout


@triton.jit
def _sweep(
    acc, total, peak, q, position, keys, values, path, key_stride, value_stride, length, first, last, scale, window,
    SOFTCAP: tl.constexpr, MASKED: tl.constexpr, KEYS: tl.constexpr, CHANNELS: tl.constexpr, DIM: tl.constexpr,
):  # fmt: skip
    channel = tl.arange(0, CHANNELS)[None, :]
    for start in tl.range(first, last, KEYS):
        seen = start + tl.arange(0, KEYS)
        rows = tl.load(path + (tl.minimum(seen, length - 1) if MASKED else seen))[:, None]
        if CHANNELS == DIM:
            k = tl.load(keys + rows * key_stride + channel)
            v = tl.load(values + rows * value_stride + channel)
        else:
            k = tl.load(keys + rows * key_stride + channel, channel < DIM, 0.0)
            v = tl.load(values + rows * value_stride + channel, channel < DIM, 0.0)
        scores = tl.dot(q, k.T)
        if SOFTCAP > 0:
            scores = 1 - 2 / (tl.exp(scores * (2 * SOFTCAP)) + 1)  # tanh
        if MASKED:
            distance = position[:, None] - seen[None, :]
            scores = tl.where((distance >= 0) & (distance < window), scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(tl.fma(scores, scale, -new_peak[:, None]))
        fade = tl.exp2(peak - new_peak)
        total = tl.fma(total, fade, tl.sum(weights, 1))
        acc = tl.dot(weights.to(v.dtype), v, acc * fade[:, None])
        peak = new_peak
    return acc, total, peak


@triton.jit(do_not_specialize=["window"])
def _attention(
    query, key, value, out, tiles, key_rows, scale, window,
    query_row, query_head, key_row, key_head, value_row, value_head,
    HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr, CHANNELS: tl.constexpr, SOFTCAP: tl.constexpr,
    WINDOWED: tl.constexpr, PAIRS: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    tile, shared_head = tiles + 5 * tl.program_id(0), tl.program_id(1)
    first_pair, first_row, fresh = tl.load(tile), tl.load(tile + 1), tl.load(tile + 2)
    path, length = key_rows + tl.load(tile + 3), tl.load(tile + 4)

    pair = first_pair + tl.arange(0, PAIRS)
    token, head = tl.minimum(pair // GROUP, fresh - 1), shared_head * GROUP + pair % GROUP
    position, row = length - fresh + token, (first_row + token).to(tl.int64)
    channel = tl.arange(0, CHANNELS)[None, :]
    q = tl.load(query + (row * query_row + head.to(tl.int64) * query_head)[:, None] + channel, channel < DIM, 0.0)
    keys, values = key + shared_head.to(tl.int64) * key_head, value + shared_head.to(tl.int64) * value_head

    acc, total = tl.zeros([PAIRS, CHANNELS], tl.float32), tl.zeros([PAIRS], tl.float32)
    peak = tl.full([PAIRS], -1e30, tl.float32)
    earliest = length - fresh + first_pair // GROUP
    latest = length - fresh + tl.minimum((first_pair + PAIRS - 1) // GROUP, fresh - 1)
    if WINDOWED:
        diagonal = tl.maximum(earliest - window + 1, 0) // KEYS * KEYS
    else:
        diagonal = (earliest + 1) // KEYS * KEYS
        acc, total, peak = _sweep(
            acc, total, peak, q, position, keys, values, path, key_row, value_row, length, 0, diagonal,
            scale, window, SOFTCAP, False, KEYS, CHANNELS, DIM,
        )  # fmt: skip
    acc, total, peak = _sweep(
        acc, total, peak, q, position, keys, values, path, key_row, value_row, length, diagonal, latest + 1,
        scale, window, SOFTCAP, True, KEYS, CHANNELS, DIM,
    )  # fmt: skip
    mine = (pair < fresh * GROUP)[:, None] & (channel < DIM)
    tl.store(out + ((row * HEADS + head) * DIM)[:, None] + channel, (acc / total[:, None]).to(q.dtype), mine)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    layout: PackLayout,
    scale: float,
    window: int,
    softcap: float,
) -> None:
    """Fill `out`. Tensors are (row, head, channel)."""
    query, key, value = (x if x.stride(2) == 1 else x.contiguous() for x in (query, key, value))
    heads, dim = query.shape[1:]
    group, channels = heads // key.shape[1], max(16, triton.next_power_of_2(dim))
    hopper = query.is_cuda and torch.cuda.get_device_capability(query.device)[0] == 9  # it has the shared memory
    pairs, keys, warps, stages = (128, 64, 8, 5 if hopper else 3) if channels <= 128 else (64, 32, 4, 2)
    if (form := (group, pairs, query.device)) not in layout.tiles:
        layout.tiles[form] = upload(_tiles(layout, group, pairs), query.device)
    tiles = layout.tiles[form]
    key_rows = layout.key_rows(query.device)
    key_rows = key_rows.long() if len(key) * max(key.stride(0), value.stride(0)) >= 2**31 else key_rows
    _attention[len(tiles), key.shape[1]](
        query, key, value, out, tiles, key_rows,
        (softcap or scale) * math.log2(math.e), window or 2**30,
        *query.stride()[:2], *key.stride()[:2], *value.stride()[:2],
        heads, group, dim, channels, softcap and scale / softcap, window > 0, pairs, keys,
        num_warps=warps, num_stages=stages,
    )  # fmt: skip


def _tiles(layout: PackLayout, group: int, pairs: int) -> np.ndarray:
    """A row for each tile: its first pair, and its sequence's first row, fresh rows, place in key_rows and length."""
    fresh, lengths = np.diff(layout.query_starts), np.diff(layout.key_starts)
    counts = -(-fresh * group // pairs)
    sequence = np.repeat(np.arange(len(counts)), counts)
    first_pair = (np.cumsum(counts)[sequence] - 1 - np.arange(len(sequence))) * pairs  # the longest sweeps first
    columns = (layout.query_starts, fresh, layout.key_starts, lengths)
    return np.stack([first_pair, *(column[sequence] for column in columns)], 1).astype(np.int32)
