"""Causal attention over a pack, registered with transformers so that every family's own layers use it.

Queries are the rows that a sequence adds; its keys and values are every row on its path.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from .devices import has_kernels, prove_once
from .pack_layout import PackLayout

PACKED = "rungway_packed"
QUERY_BLOCK = 512


# Kept out of the operator's arguments so that a compiled layer depends on nothing but the number of rows.
_layout: ContextVar[PackLayout] = ContextVar("layout")


@contextmanager
def laid_out(layout: PackLayout) -> Iterator[None]:
    token = _layout.set(layout)
    try:
        yield
    finally:
        _layout.reset(token)


@torch.library.custom_op("rungway::packed_attention", mutates_args=())
def packed_attention(query: Tensor, key: Tensor, value: Tensor, scale: float, window: int, softcap: float) -> Tensor:
    """Tensors are (row, head, channel). A `window` or `softcap` of 0 is none."""
    layout = _layout.get()
    out = query.new_empty(query.shape)
    out[layout.query_starts[-1] :] = 0

    def plainly(first: int, last: int, key_first: int, key_last: int) -> Tensor:
        rows = layout.key_rows(query.device)[key_first:key_last]
        return _attend(query[None, first:last], key[None, rows], value[None, rows], scale, window, softcap)[0]

    if query.device.type == "cpu":  # one call for many short sequences
        for fresh, paths in layout.alike:
            found = _attend(_rows(query, fresh), _rows(key, paths), _rows(value, paths), scale, window, softcap)
            out.index_copy_(0, fresh.flatten(), found.flatten(0, 1).to(out.dtype))
        return out
    if not has_kernels(query.device, query.dtype):
        for bounds in layout.bounds:
            out[bounds[0] : bounds[1]] = plainly(*bounds)
        return out
    from .attention_kernel import attend

    with torch.cuda.device(query.device):
        attend(query, key, value, out, layout, scale, window, softcap)
    form, last = ("attention", query.dtype, query.shape[1:], key.shape[1], window, softcap), layout.bounds[-1]
    prove_once(form, out[last[0] : last[1]], partial(plainly, *last))
    return out


@packed_attention.register_fake
def _(query: Tensor, *_rest: Any) -> Tensor:
    return query.new_empty(query.shape)


def _rows(tensor: Tensor, rows: Tensor) -> Tensor:
    """As `tensor[rows]`, which is slower on a CPU."""
    return tensor.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _attend(query: Tensor, key: Tensor, value: Tensor, scale: float, window: int, softcap: float) -> Tensor:
    """Tensors are (sequence, position, head, channel), and the queries are the last positions. In float32."""
    grouped = query.device.type == "cpu" and not softcap  # there the fused kernel shares key heads itself
    repeats = 1 if grouped else query.shape[2] // key.shape[2]
    fused = partial(scaled_dot_product_attention, scale=scale, enable_gqa=grouped)
    q = query.float().transpose(1, 2)
    k, v = (x.float().transpose(1, 2) for x in (key, value))
    if repeats > 1:
        k, v = (x.repeat_interleave(repeats, 1) for x in (k, v))
    length, past = key.shape[1], key.shape[1] - query.shape[1]
    window = window or length
    if not past and not softcap and window >= length:
        return fused(q, k, v, is_causal=True).transpose(1, 2)
    blocks = []
    for start in range(past, length, QUERY_BLOCK):  # in blocks, so that the mask stays small
        rows, seen = slice(start, start + QUERY_BLOCK), slice(max(0, start - window + 1), start + QUERY_BLOCK)
        asking, keys, values = q[:, :, start - past : rows.stop - past], k[:, :, seen], v[:, :, seen]
        visible = _visible(asking.shape[2], keys.shape[2], window, query.device)
        if softcap:
            scores = torch.tanh(asking @ keys.mT * (scale / softcap)) * softcap
            blocks.append(scores.masked_fill(~visible, -torch.inf).softmax(-1) @ values)
        else:
            blocks.append(fused(asking, keys, values, visible))
    return (torch.cat(blocks, 2) if len(blocks) > 1 else blocks[0]).transpose(1, 2)


def _visible(queries: int, keys: int, window: int, device: torch.device) -> Tensor:
    """The queries are the last of the keys' positions."""
    past = keys - queries
    visible = torch.ones(queries, keys, dtype=torch.bool, device=device).tril_(past)
    return visible.triu_(past - window + 1) if window < keys else visible


def _for_transformers(
    _module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor | None,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_rest: Any,
) -> tuple[Tensor, None]:
    q, k, v = (x[0].transpose(0, 1) for x in (query, key, value))
    return packed_attention(q, k, v, scaling, sliding_window or 0, softcap or 0.0)[None], None


AttentionInterface.register(PACKED, _for_transformers)
