"""The Triton kernels against their formulas. Without a GPU, Triton's interpreter runs them."""

import importlib

import numpy as np
import pytest
import scipy.stats
import torch

from rungway.capture import divergence
from rungway.capture.devices import prove_once
from rungway.capture.pack_layout import PackLayout
from rungway.capture.packing import TokenSequence, packs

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
    (pack,) = packs([TokenSequence(tokens, []) for tokens in sequences], range(4), 1000)
    q, k, v = (torch.tensor(rng.normal(size=(n, len(pack.tokens), dim))).half() for n in (heads, key_heads, key_heads))
    out = torch.full((len(pack.tokens), heads, dim), torch.nan, dtype=torch.half, device=DEVICE)
    given = (x.to(DEVICE).transpose(0, 1) for x in (q, k, v))
    attend(*given, out, PackLayout(pack.paths, pack.fresh), 0.3, window, softcap)
    for path in pack.paths:
        keys, values = (x[:, path].double().repeat_interleave(heads // key_heads, 0) for x in (k, v))
        scores = q[:, path].double() @ keys.mT * 0.3
        scores = softcap * torch.tanh(scores / softcap) if softcap else scores
        visible = torch.ones(len(path), len(path)).tril().triu(1 - (window or len(path))).bool()
        expected = scores.masked_fill(~visible, -torch.inf).softmax(-1) @ values
        torch.testing.assert_close(out.cpu()[path].double(), expected.transpose(0, 1), atol=3e-3, rtol=0)


@pytest.mark.skipif(DEVICE.type == "cuda" and torch.cuda.get_device_capability()[0] != 9, reason="needs a Hopper GPU")
def test_the_gating_kernel_is_swiglu():
    pytest.importorskip("triton")
    rng = np.random.default_rng(0)
    rows, gate, up = (torch.tensor(rng.normal(0, 0.3, (n, 72))).half() for n in (2200, 136, 136))
    multiply = importlib.import_module("rungway.capture.gating_kernel").multiply
    found = multiply(rows.to(DEVICE), torch.stack([gate, up], 1).flatten(0, 1).to(DEVICE), 5)
    expected = torch.nn.functional.silu(rows.double() @ gate.double().T) * (rows.double() @ up.double().T)
    torch.testing.assert_close(found.cpu().double(), expected, atol=1e-3, rtol=2e-3)


def test_a_kernel_that_disagrees_with_pytorch_is_stopped():
    with pytest.raises(RuntimeError, match="the planted kernel disagrees"):
        prove_once(("planted",), torch.ones(4), lambda: torch.full((4,), 1.1))


@pytest.mark.parametrize(("width", "spread"), [(300, 1.0), (5000, 0.01), (4096, 30.0)])
def test_the_divergence_kernel_is_kl_loss_and_argmax(width, spread):
    pytest.importorskip("triton")
    rng = np.random.default_rng(0)
    reference = torch.tensor(rng.normal(10, 4, (6, width + 7))).float()[:, :width]
    reference[0, [9, 200]] = 40  # a tie goes to the first
    logits = reference + torch.tensor(rng.normal(0, spread, (6, width))).float()
    logits[0] = reference[0]
    tokens = torch.tensor(rng.integers(width, size=6))
    compare_rows = importlib.import_module("rungway.capture.divergence_kernel").compare_rows
    kl, nll, top, flip = (x.cpu() for x in compare_rows(*(x.to(DEVICE) for x in (reference, logits, tokens))))
    divergence.prove(compare_rows, width, torch.device(DEVICE))
    p, q = (x.double().softmax(-1) for x in (reference, logits))
    np.testing.assert_allclose(kl, scipy.stats.entropy(p, q, axis=1), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(nll, -q[range(6), tokens].log(), rtol=1e-5)
    assert (top.tolist(), flip.tolist()) == (q.argmax(-1).tolist(), (q.argmax(-1) != p.argmax(-1)).tolist())


@pytest.mark.parametrize("field", range(4))
def test_the_divergence_kernels_proof_catches_each_wrong_field(field):
    def spoiled(reference, logits, tokens):
        found = list(next(divergence.compare(reference, [logits], tokens)))
        found[field] = torch.zeros_like(found[field])
        return found

    with pytest.raises(RuntimeError, match=divergence.Scores._fields[field]):
        divergence.prove(spoiled, 300, torch.device(DEVICE))
