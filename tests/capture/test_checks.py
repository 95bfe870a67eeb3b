"""The float32 floor and placebos through a worker, against plain transformers passes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from quantized import WIDTHS, save_quantized
from tiny import FAMILIES, plain_pooled, plain_rung, relative_errors, tiny_model
from transformers import AutoModelForCausalLM

from rungway.capture import capturer, float32, gating, placebos
from rungway.capture.checkpoints import weights_digest
from rungway.capture.errors import Unusable
from rungway.capture.packing import TokenSequence
from rungway.capture.rtn import Rtn
from rungway.capture.rungs import Rung, Source
from rungway.capture.shards import SERIES, Tokenized
from rungway.capture.store import StoreLayout
from rungway.capture.task import CaptureTask, Placebo

CPU = [torch.device("cpu")]
LAYERS = [0, 2]
TEXTS = [[*range(5, 25), *np.random.default_rng(n).integers(3, 290, 10 * n).tolist()] for n in (1, 3, 2)]
REPLAYS = [TokenSequence(np.array(tokens, np.int32), [(10, len(tokens))]) for tokens in TEXTS]


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(capturer, "release_memory", lambda: None)  # collecting garbage takes longer than a tiny model


@pytest.fixture
def loads(monkeypatch):
    """The models that a worker has loaded as rungs."""
    loaded, load = [], capturer.load_model
    monkeypatch.setattr(capturer, "load_model", lambda *given: loaded.append(load(*given)) or loaded[-1])
    return loaded


def saved(folder, model):
    model.save_pretrained(folder)
    return folder


def rung(folder, dtype="auto", bits=None):
    return Rung("tried", Source(str(folder)), dtype, bits and Rtn(bits))


def captured(holder, tried, hidden=64, **keys):
    layout = StoreLayout("store", len(REPLAYS), len(REPLAYS), LAYERS, hidden)
    shard = Tokenized(REPLAYS, {}, {group: [] for group in SERIES}, {}).files("inputs/0")
    task = CaptureTask(tried, digest(tried), "inputs", layout, {}, True, False, **keys)
    files, _ = holder.run(task, 0, 0, shard.__getitem__)
    return layout.decode_pooled(0, files[layout.pooled_key(0)])


def digest(tried):
    return weights_digest(Path(tried.source.folder))


def unpacked(folder, scheme):
    model = AutoModelForCausalLM.from_pretrained(folder)
    if scheme == "nf4":
        return model.dequantize()
    model(torch.tensor([[1]]))  # the library unpacks on the first pass
    return model


def error_from_float32(found, folder):
    return relative_errors(found, plain_pooled(plain_rung(folder), REPLAYS, LAYERS)).max()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_floor_is_a_plain_float32_pass_on_the_weights_that_are_held(family, tmp_path, loads):
    hidden = 96 if family.startswith("gemma") else 64  # so that its embedding scale is no bf16 number
    saved(tmp_path, tiny_model(family, hidden_size=hidden).bfloat16())
    holder, reference = capturer.Capturer(), rung(tmp_path, "bfloat16")
    before = captured(holder, reference, hidden)
    assert error_from_float32(captured(holder, reference, hidden, float32=True), tmp_path) < 2e-5
    assert error_from_float32(before, tmp_path) > 1e-3
    assert np.array_equal(captured(holder, reference, hidden), before)
    assert len(loads) == 1


def test_the_floor_widens_one_layer_at_a_time_and_turns_tf32_off(tmp_path, loads):
    def look(*_given):
        wide = {name.split(".")[1] for name, x in decoder.named_parameters() if x.dtype == torch.float32}
        seen.append((wide, torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32))

    holder, reference, seen = capturer.Capturer(), rung(saved(tmp_path, tiny_model().half())), []
    captured(holder, reference)
    decoder = loads[0][0].model
    for layer in decoder.layers:
        layer.self_attn.register_forward_hook(look)
    decoder.layers[1].mlp = gating.FusedGating(decoder.layers[1].mlp)  # as on a Hopper GPU
    torch.set_float32_matmul_precision("high")
    try:
        found = captured(holder, reference, float32=True)
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == [({number}, "highest", False) for number in "012"]
    assert error_from_float32(found, tmp_path) < 2e-5


@pytest.mark.parametrize(
    ("stored", "dtype"), [("float32", "bfloat16"), ("float16", "bfloat16"), ("bfloat16", "float16")]
)
def test_the_floor_has_the_bits_that_the_reference_lost_on_loading(stored, dtype, tmp_path):
    saved(tmp_path, tiny_model().to(getattr(torch, stored)))
    assert error_from_float32(captured(capturer.Capturer(), rung(tmp_path, dtype), float32=True), tmp_path) < 2e-5


def test_a_floor_with_no_room_beside_the_reference_reads_its_weights_from_the_host(tmp_path, monkeypatch):
    def widened(engine, tensor):
        if holder._held:
            raise torch.OutOfMemoryError
        return real(engine, tensor)

    holder, real = capturer.Capturer(), float32.Float32Engine._widened
    monkeypatch.setattr(float32.Float32Engine, "_widened", widened)
    saved(tmp_path, tiny_model().bfloat16())
    assert error_from_float32(captured(holder, rung(tmp_path), float32=True), tmp_path) < 2e-5


@pytest.mark.parametrize("scheme", ["W8A16", "nf4"])
def test_the_floor_of_a_quantized_reference_is_a_plain_float32_pass(scheme, tmp_path):
    folder = save_quantized(tmp_path / scheme, scheme)
    holder = capturer.Capturer()
    before = captured(holder, rung(folder), 128)
    plain = unpacked(folder, scheme).float() if scheme == "nf4" else plain_rung(folder)  # its kernel is for bf16
    found = captured(holder, rung(folder), 128, float32=True)
    assert relative_errors(found, plain_pooled(plain, REPLAYS, LAYERS)).max() < 2e-5
    assert np.array_equal(captured(holder, rung(folder), 128), before)


def placebo_weights(tried, reference, number):
    errors = placebos.WeightErrors(tried, digest(tried), reference, CPU, 2)
    model, facts = errors.placebo(Placebo(number, reference, digest(reference)))
    return model, facts


def linear(model):
    return torch.cat(
        [x.weight.data.float().flatten() for x in model.model.layers.modules() if type(x) is torch.nn.Linear]
    )


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 4), ("bfloat16", 3), ("bfloat16", 8), ("bfloat16", 12)])
def test_a_placebo_has_the_rungs_errors_with_fair_signs(dtype, bits, tmp_path, monkeypatch):
    saved(tmp_path, tiny_model())
    reference, tried = rung(tmp_path, dtype), rung(tmp_path, dtype, bits)
    base, rounded = (linear(plain_rung(tmp_path, getattr(torch, dtype), x)) for x in (None, bits))
    (first, facts), (second, _) = (placebo_weights(tried, reference, number) for number in (1, 2))
    error, made = rounded - base, linear(first)
    mirrored = (2 * base - rounded).to(getattr(torch, dtype)).float()
    assert ((made == rounded) | (made == mirrored)).all()
    assert (made - base).norm() / error.norm() == pytest.approx(1, abs=0.01)
    assert facts["error_ratio"] == pytest.approx(1, abs=0.01)
    kept = [(linear(model) == rounded)[error != 0].float() for model in (first, second)]
    assert [x.mean() for x in (*kept, kept[0] * kept[1])] == pytest.approx([0.5, 0.5, 0.25], abs=0.02)
    assert torch.equal(first.model.embed_tokens.weight, plain_rung(tmp_path, getattr(torch, dtype)).lm_head.weight)
    monkeypatch.setitem(placebos.BLOCK, "cpu", 1)  # another device takes other blocks
    assert torch.equal(linear(placebo_weights(tried, reference, 1)[0]), made)


def test_a_ready_made_rung_has_the_placebos_of_the_same_weights_made_in_memory(tmp_path):
    reference = rung(saved(tmp_path / "model", tiny_model()), "float32")
    in_memory = replace(reference, quantizer=Rtn(4))
    ready = rung(saved(tmp_path / "ready", plain_rung(tmp_path / "model", bits=4)))
    holder, placebo = capturer.Capturer(), Placebo(3, reference, digest(reference))
    found = captured(holder, ready, placebo=placebo)
    assert not np.array_equal(captured(holder, ready, placebo=replace(placebo, number=4)), found)
    assert np.array_equal(captured(holder, in_memory, placebo=placebo), found)
    expected = plain_pooled(placebo_weights(in_memory, reference, 3)[0], REPLAYS, LAYERS)
    assert relative_errors(found, expected).max() < 1e-4
    with pytest.raises(Unusable, match="no weight differs"):
        captured(holder, rung(saved(tmp_path / "copy", tiny_model())), placebo=placebo)


@pytest.mark.parametrize("family", ["gpt2", "mixtral", "gpt_oss", "llama4_text"])
def test_transposed_weights_and_experts_get_their_rungs_errors(family, tmp_path):
    sizes = {"moe_layers": [], "intermediate_size_mlp": 96} if family == "llama4_text" else {}
    reference = rung(saved(tmp_path, tiny_model(family, **sizes)), "float32")
    tried = replace(reference, quantizer=Rtn(4, 16))
    models = [capturer.load_model(tmp_path, x, CPU, 2)[0] for x in (reference, tried)]
    for base, rounded, made in zip(
        *(x.parameters() for x in (*models, placebo_weights(tried, reference, 1)[0])), strict=True
    ):
        torch.testing.assert_close((made - base).abs(), (rounded - base).abs(), atol=1e-6, rtol=0)
        assert torch.equal(base, rounded) or not torch.equal(made, rounded)


@pytest.mark.parametrize("scheme", ["W4A16", "nf4"])
def test_a_packed_checkpoints_errors_are_its_dequantized_weights_less_the_references(scheme, tmp_path):
    dense = tiny_model(**WIDTHS, attention_bias=True).bfloat16()
    for layer in dense.model.layers:
        layer.self_attn.q_proj.bias.data.normal_()
    reference = rung(saved(tmp_path / "model", dense))
    base = linear(dense)
    folder = save_quantized(tmp_path / scheme, scheme, dense)
    placebos.check_errors(tmp_path / "model", folder)
    error, made = linear(unpacked(folder, scheme)) - base, linear(placebo_weights(rung(folder), reference, 1)[0]) - base
    assert (made.abs() - error.abs()).norm() < 0.03 * error.norm()
    assert abs(made @ error) < 0.02 * (error @ error)


def test_rungs_whose_weight_errors_cannot_be_had_are_refused(tmp_path):
    dense = saved(tmp_path / "model", tiny_model(**WIDTHS))
    activations = save_quantized(tmp_path / "w8a8", "W8A8")
    scaled = tiny_model(**WIDTHS)
    scaled.model.layers[1].input_layernorm.weight.data *= 2
    for reference, tried, reason in (
        (dense, activations, "quantizes activations"),
        (activations, dense, "reference is a quantized checkpoint"),
        (dense, saved(tmp_path / "awq", scaled), r"rescaled \(model.layers.1.input_layernorm"),
    ):
        with pytest.raises(Unusable, match=reason):
            placebos.check_errors(reference, tried)
    with pytest.raises(Unusable, match="rescaled"):  # where `plan` had no weights to read
        placebo_weights(rung(tmp_path / "awq"), rung(dense), 1)
