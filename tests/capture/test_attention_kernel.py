"""The Triton kernel against attention written out in full. Without a GPU, Triton's interpreter runs it."""

import importlib

import numpy as np
import pytest
import torch

from rungway.capture.attention import Layout
from rungway.capture.packing import Replay, packs

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture(scope="module")
def attend():
    pytest.importorskip("triton")
    return importlib.import_module("rungway.capture.attention_kernel").attend


@pytest.mark.parametrize(
    ("heads", "key_heads", "dim", "window", "softcap"),
    [(4, 1, 32, 0, 0.0), (2, 2, 16, 70, 0.0), (6, 2, 24, 0, 0.0), (2, 1, 144, 33, 1.5), (7, 1, 16, 1, 0.0)],
)
def test_the_kernel_is_causal_attention_along_each_path(attend, heads, key_heads, dim, window, softcap):
    rng = np.random.default_rng(0)
    stem = rng.integers(0, 99, 150)
    sequences = [np.r_[stem[:kept], rng.integers(99, 999, new)] for kept, new in [(150, 50), (150, 0), (64, 1), (0, 3)]]
    (pack,) = packs([Replay(tokens, []) for tokens in sequences], range(4), 1000)
    q, k, v = (torch.tensor(rng.normal(size=(n, len(pack.tokens), dim))).half() for n in (heads, key_heads, key_heads))
    out = torch.full((len(pack.tokens), heads, dim), torch.nan, dtype=torch.half, device=DEVICE)
    given = (x.to(DEVICE).transpose(0, 1) for x in (q, k, v))
    attend(*given, out, Layout(pack.paths, pack.fresh, DEVICE), 0.3, window, softcap)
    for path in pack.paths:
        keys, values = (x[:, path].double().repeat_interleave(heads // key_heads, 0) for x in (k, v))
        scores = q[:, path].double() @ keys.mT * 0.3
        scores = softcap * torch.tanh(scores / softcap) if softcap else scores
        visible = torch.ones(len(path), len(path)).tril().triu(1 - (window or len(path))).bool()
        expected = scores.masked_fill(~visible, -torch.inf).softmax(-1) @ values
        torch.testing.assert_close(out.cpu()[path].double(), expected.transpose(0, 1), atol=3e-3, rtol=0)
