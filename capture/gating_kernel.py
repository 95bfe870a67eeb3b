"""A persistent Triton matrix product whose last step is SwiGLU."""

# pyright: reportArgumentType=false, reportCallIssue=false, reportIndexIssue=false, reportMissingImports=false
# pyright: reportAttributeAccessIssue=false, reportGeneralTypeIssues=false
# ruff: noqa: ANN001, ANN202
# Triton reads a kernel's annotations as its own types, and is launched by indexing.

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

TILE, DEPTH = 128, 64
BAND = 16  # row tiles that are walked together, so that they stay in the L2 cache


@triton.jit(do_not_specialize=["rows"])
def _gating(
    inputs, weights, out, rows,
    WIDTH: tl.constexpr, HIDDEN: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr, BAND: tl.constexpr,
    PROGRAMS: tl.constexpr,
):  # fmt: skip
    row_tiles = tl.cdiv(rows, TILE)
    per_band: tl.constexpr = BAND * ((WIDTH + TILE - 1) // TILE)
    for tile in tl.range(tl.program_id(0), row_tiles * (per_band // BAND), PROGRAMS, flatten=True):
        first = tile // per_band * BAND
        height = tl.minimum(row_tiles - first, BAND)
        row, column = (first + tile % per_band % height) * TILE, tile % per_band // height * TILE
        both = tl.zeros([TILE, 2 * TILE], tl.float32)
        for k in range(0, HIDDEN, DEPTH):
            both = tl.dot(inputs.load([row, k]), weights.load([2 * column, k]).T, both)
        gate, up = tl.split(tl.reshape(both, [TILE, TILE, 2]))
        out.store([row, column], (gate * tl.sigmoid(gate) * up).to(out.dtype))


def multiply(rows: Tensor, interleaved: Tensor, programs: int) -> Tensor:
    out, tiled = rows.new_empty(len(rows), len(interleaved) // 2), TensorDescriptor.from_tensor
    _gating[(programs,)](
        tiled(rows, [TILE, DEPTH]), tiled(interleaved, [2 * TILE, DEPTH]), tiled(out, [TILE, TILE]), len(rows),
        out.shape[1], rows.shape[1], TILE, DEPTH, BAND, programs, num_warps=8, num_stages=3,
    )  # fmt: skip
    return out
