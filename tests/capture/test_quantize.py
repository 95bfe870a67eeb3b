import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import plain_rtn, tiny_model

from rungway.capture.errors import Unusable
from rungway.capture.layers import decoder_layers
from rungway.capture.quantize import quantize
from rungway.capture.rtn import Rtn
from rungway.capture.rungs import parse_quantizer


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 16), st.integers(1, 200), st.integers(1, 300), st.sampled_from([torch.bfloat16, torch.float32]))
def test_rounding_is_the_definition(bits, group, width, dtype):
    weight = torch.randn(6, width, generator=torch.Generator().manual_seed(width)).to(dtype)
    weight[0] = 0
    assert torch.equal(Rtn(bits, group).apply(weight), plain_rtn(weight, bits, group))


def test_ties_go_to_even_and_a_short_last_group_stands_alone():
    weight = torch.tensor([[0.5, 1.5, -2.5, 3.0, 0.75, 0.125]])
    assert Rtn(3, 4).apply(weight).tolist() == [[0, 2, -2, 3, 0.75, 0]]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("bits", [3, 4, 8])
def test_cpu_and_gpu_give_the_same_bits(bits):
    weight = (torch.randn(2048, 2500, generator=torch.Generator().manual_seed(0)) * 0.02).bfloat16()
    assert torch.equal(Rtn(bits).apply(weight.cuda()).cpu(), plain_rtn(weight, bits))


@pytest.mark.parametrize(
    ("family", "per_layer", "input_first"),
    [("llama", 7, ()), ("phi3", 4, ()), ("gpt2", 4, (2,)), ("qwen3_moe", 7, ()), ("gpt_oss", 7, (3,))],
)
def test_every_linear_weight_changes_along_its_input_and_nothing_else(family, per_layer, input_first):
    model = tiny_model(family)
    before = copy.deepcopy(model.state_dict())
    counts = quantize(decoder_layers(model.get_decoder()), Rtn(4, 24))
    changed = 0
    for name, weight in model.state_dict().items():
        expected = before[name]
        if (".layers." in name or ".h." in name) and weight.ndim > 1 and "bias" not in name:
            turn = (lambda x: x.mT) if weight.ndim in input_first else (lambda x: x)
            rows = turn(expected)
            expected = turn(plain_rtn(rows.reshape(-1, rows.shape[-1]), 4, 24).reshape(rows.shape))
        assert torch.equal(weight, expected), name
        changed += int((weight != before[name]).sum())
    assert (counts["tensors_quantized"], counts["weights_changed"]) == (3 * per_layer, changed)


def test_a_matrix_of_unknown_orientation_is_refused():
    layers = decoder_layers(tiny_model().get_decoder())
    layers[1].mlp.experts = torch.nn.Parameter(torch.ones(2, 8, 8))
    with pytest.raises(Unusable, match=r"LlamaMLP\.experts"):
        quantize(layers, Rtn(4))


def test_a_rung_that_changes_nothing_fails():
    with pytest.raises(Unusable, match="changed no weight"):
        quantize(decoder_layers(tiny_model().bfloat16().get_decoder()), Rtn(8, 1))


@pytest.mark.parametrize("name", ["int4", "rtn-w1", "rtn-w17", "rtn-w4-g0", "rtn-w4g32"])
def test_bad_names_are_refused(name):
    with pytest.raises(Unusable, match=name):
        parse_quantizer(name)
