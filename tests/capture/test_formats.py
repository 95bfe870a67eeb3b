"""Formats made in memory against their libraries' own checkpoints, and GGUF, GPTQ and AWQ against plain passes."""

import gguf
import numpy as np
import pytest
import torch
from compressed_tensors.quantization import QuantizationArgs, fake_quantize
from compressed_tensors.quantization.utils import calculate_qparams
from gguf_models import FILES, named_model, write_gguf
from quantized import WIDTHS, save_quantized
from tiny import WORDS, plain_pooled, relative_errors, tiny_model, tiny_multimodal, tiny_tokenizer
from transformers import AutoModelForCausalLM

from rungway.capture.checkpoints import gguf_parts
from rungway.capture.engine import Engine
from rungway.capture.errors import Unusable
from rungway.capture.gguf_files import ARCHITECTURES, GgufModel
from rungway.capture.libraries import imported
from rungway.capture.models import load_model
from rungway.capture.packing import TokenSequence
from rungway.capture.quantize import quantize
from rungway.capture.rungs import GgufFile, Rung, Scope, Source, parse_quantizer
from rungway.capture.sizes import rung_size

CPU = [torch.device("cpu")]
REPLAYS = [TokenSequence(np.arange(3, 40, dtype=np.int32), [(5, 37)])]


def in_memory(name):
    model = tiny_model(**WIDTHS).bfloat16()
    quantize(model.model.layers, parse_quantizer(name))
    return model


@pytest.mark.parametrize(
    ("name", "scheme", "bits"),
    [("fp8", "FP8_DYNAMIC", 8.1), ("mxfp4", "MXFP4A16", 4.25), ("nvfp4", "NVFP4A16", 4.5), ("nf4", "nf4", 4.5)],
)
def test_a_format_has_the_weights_and_the_size_of_its_librarys_checkpoint(name, scheme, bits, tmp_path):
    folder = save_quantized(tmp_path / "checkpoint", scheme)
    theirs = AutoModelForCausalLM.from_pretrained(folder)
    if name != "nf4":
        theirs(torch.tensor([[1]]))  # which unpacks it
    for path, ours in in_memory(name).named_parameters():
        weight = theirs.get_parameter(path)
        if state := getattr(weight, "quant_state", None):
            weight = imported("bitsandbytes.functional").dequantize_4bit(weight.data, state)
        assert torch.equal(ours, weight), path
    tiny_model(**WIDTHS).save_pretrained(tmp_path / "dense")
    made = rung_size(Rung(name, Source(str(tmp_path / "dense")), "bfloat16", parse_quantizer(name)))
    stored = rung_size(Rung(name, Source(str(folder)), "auto"))
    assert (made["format"], stored["format"]) == (name, "bitsandbytes" if name == "nf4" else "compressed-tensors")
    assert [made["bits_per_weight"], stored["bits_per_weight"]] == pytest.approx([bits, bits], abs=0.07)
    assert [made["bytes"], stored["bytes"]] == pytest.approx([(folder / "model.safetensors").stat().st_size] * 2, 0.05)


def from_gguf(folder, path, dtype="float32"):
    return Rung("file", Source(str(folder), gguf=GgufFile(str(path))), dtype)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    model = tiny_model("qwen3", hidden_size=256, head_dim=64, num_attention_heads=4, intermediate_size=256)
    model.save_pretrained(folder)
    return model, folder


@pytest.mark.parametrize(("name", "bits"), [("q8_0", 8.5), ("q4_0", 4.5)])
def test_a_ggml_format_has_the_weights_and_the_size_of_a_gguf_file(name, bits, qwen, tmp_path):
    model, folder = qwen
    path = write_gguf(tmp_path / "m.gguf", model, lambda tensor: name.upper() if ".layers." in tensor else "F32")
    rungs = [Rung(name, Source(str(folder)), "float32", parse_quantizer(name)), from_gguf(folder, path)]
    made, read = (load_model(folder, rung, CPU)[0].state_dict() for rung in rungs)
    assert made.keys() == read.keys()
    assert all(torch.equal(made[key], read[key]) for key in made)
    sizes = [rung_size(rung) for rung in rungs]
    assert [size["bits_per_weight"] for size in sizes] == [bits, bits]
    assert (sizes[0]["bytes"], sizes[1]["gguf_types"]) == (sizes[1]["bytes"], {name.upper(): 1})


@pytest.mark.parametrize("bits", [3, 4, 8])
def test_asymmetric_rtn_is_that_of_compressed_tensors(bits):
    weight = torch.randn(64, 192, generator=torch.Generator().manual_seed(bits)) + torch.linspace(-3, 3, 64)[:, None]
    settings = QuantizationArgs(num_bits=bits, symmetric=False, strategy="group", group_size=64)
    groups = weight.unflatten(-1, (-1, 64))
    expected = fake_quantize(weight, *calculate_qparams(groups.amin(-1), groups.amax(-1), settings), settings)
    found = parse_quantizer(f"rtn-w{bits}-g64-asym").apply(weight)
    assert (found != expected).float().mean() < 2e-4  # it adds the zero point before it rounds, which moves a tie


@pytest.mark.parametrize("name", ["fp8", "mxfp4", "nvfp4", "q4_0", "rtn-w4-g32-asym"])
def test_a_short_last_group_stands_alone_and_zeros_stay_zero(name):
    weight = torch.randn(6, 40, generator=torch.Generator().manual_seed(0))
    weight[0] = 0
    found = parse_quantizer(name).apply(weight)
    assert not found[0].any()
    assert 0 < (found - weight)[:, 32:].norm() < 0.2 * weight[:, 32:].norm()


def test_a_scope_rounds_its_part_and_nothing_else(tmp_path):
    model = tiny_model()
    model.save_pretrained(tmp_path)
    rung = Rung("part", Source(str(tmp_path)), "float32", parse_quantizer("q8_0"), Scope((0, 2), ("mlp",)))
    rounded, _ = load_model(tmp_path, rung, CPU)
    changed = {name for name, weight in rounded.named_parameters() if not weight.equal(model.get_parameter(name))}
    assert changed == {f"model.layers.{n}.mlp.{x}_proj.weight" for n in (0, 2) for x in ("gate", "up", "down")}
    share = 2 * 3 * 96 / (3 * (3 * 96 + 192))
    assert rung_size(rung)["bits_per_weight"] == pytest.approx(8.5 * share + 32 * (1 - share))


def test_a_block_of_an_unknown_name_is_never_silently_left_out():
    layers = tiny_model().model.layers
    layers[1].experts = torch.nn.Linear(4, 4)
    with pytest.raises(Unusable, match=r"whether LlamaDecoderLayer\.experts is attention or an MLP"):
        quantize(layers, parse_quantizer("rtn-w4"), Scope(modules=("mlp",)))


@pytest.mark.parametrize("family", ARCHITECTURES)
def test_a_file_from_llama_cpps_converter_gives_back_the_model(family):
    model = named_model(family)
    read = GgufModel(model.config, [FILES / f"{family}.gguf"]).load(None, True)
    tokens = torch.arange(3, 15)[None]
    assert all(torch.equal(weight, read.get_parameter(name)) for name, weight in model.named_parameters())
    torch.testing.assert_close(read(tokens).logits, model(tokens).logits)


def test_a_multimodal_models_file_gives_its_text_model():
    text = named_model("gemma3_text")
    config = tiny_multimodal("gemma3").config
    config.text_config = text.config
    read = GgufModel(config, [FILES / "gemma3_text.gguf"]).load(None, True)
    torch.testing.assert_close(read(torch.arange(3, 15)[None]).logits, text(torch.arange(3, 15)[None]).logits)


def test_every_type_that_the_package_reads_is_read(qwen, tmp_path, monkeypatch):
    """The package cannot make most types, but any bytes are blocks of them."""

    def any_blocks(values, kind):
        if kind.name == "F32":
            return values
        shape = gguf.quant_shape_to_byte_shape(values.shape, kind)
        return np.random.default_rng(kind.value).integers(0, 48, shape, np.uint8)

    monkeypatch.setattr(gguf, "quantize", any_blocks)
    model, folder = qwen
    matrices = [name for name, weight in model.named_parameters() if weight.ndim > 1]
    types = [kind.name for kind in gguf.quants._type_traits]
    assert {"Q4_K", "Q5_0", "IQ1_S", "MXFP4", "BF16"} < set(types)
    for first in range(0, len(types), len(matrices)):
        kinds = dict(zip(matrices, (types * 2)[first:], strict=False))
        path = write_gguf(tmp_path / f"{first}.gguf", model, kinds.get)
        read, _ = load_model(folder, from_gguf(folder, path), CPU)
        tensors = [tensor for tensor in gguf.GGUFReader(path).tensors if len(tensor.shape) > 1]
        for name, tensor in zip(matrices, tensors, strict=True):
            np.testing.assert_array_equal(read.get_parameter(name), gguf.dequantize(tensor.data, tensor.tensor_type))


def test_a_split_file_is_read_whole_from_any_of_its_parts(qwen, tmp_path):
    model, folder = qwen
    write_gguf(tmp_path / "m.gguf", model, lambda _: "F32", split_max_tensors=15)
    parts = sorted(tmp_path.glob("*.gguf"))
    read, _ = load_model(folder, from_gguf(folder, parts[1]), CPU)
    assert all(torch.equal(weight, read.get_parameter(name)) for name, weight in model.named_parameters())
    parts[2].unlink()
    with pytest.raises(Unusable, match=r"there is no file .*m-00003-of-00003"):
        gguf_parts(GgufFile(str(parts[0])))


def test_a_file_decides_whether_the_head_is_tied_and_how_far_the_vocabulary_is_padded(tmp_path):
    untied = tiny_model("qwen3")
    path = write_gguf(tmp_path / "m.gguf", untied, lambda _: "F32")
    read = GgufModel(tiny_model("qwen3", tie_word_embeddings=True, vocab_size=320).config, [path]).load(None, True)
    assert torch.equal(read.lm_head.weight, untied.lm_head.weight)
    assert torch.equal(read.model.embed_tokens.weight, untied.model.embed_tokens.weight)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("llama", {}, "holds a qwen3 model, and `model` is a llama one"),
        ("qwen3", {"intermediate_size": 32}, r"ffn_gate.weight has the shape \[96, 64\]"),
        ("qwen3", {"num_hidden_layers": 4}, r"lacks blk\.3"),
        ("qwen3", {"num_hidden_layers": 2}, r"holds blk\.2"),
        ("bloom", {}, "does not know how a GGUF file lays out a bloom"),
    ],
)
def test_a_file_of_another_model_is_refused(family, changes, message, tmp_path):
    path = write_gguf(tmp_path / "m.gguf", tiny_model("qwen3"), lambda _: "F32")
    with pytest.raises(Unusable, match=message):
        GgufModel(tiny_model(family, **changes).config, [path])


@pytest.mark.parametrize("kept", [0, 3, 40, 500, -100])
def test_a_file_that_was_cut_short_is_refused(kept, tmp_path):
    path = tmp_path / "m.gguf"
    path.write_bytes((FILES / "llama.gguf").read_bytes()[:kept])
    with pytest.raises(Unusable, match=r"cannot read m\.gguf"):
        GgufModel(named_model("llama").config, [path])


@pytest.mark.parametrize(
    "settings",
    [
        {"bits": 4, "group_size": 32, "desc_act": True, "act_group_aware": False},
        {"bits": 3, "group_size": -1, "sym": False, "act_group_aware": False},
        {"bits": 4, "group_size": 32, "quant_method": "awq", "format": "gemm", "sym": False},
    ],
)
def test_gptq_and_awq_checkpoints_equal_a_plain_pass(settings, tmp_path, monkeypatch):
    gptqmodel = pytest.importorskip("gptqmodel", reason="needs the gptq extra")
    monkeypatch.setattr(gptqmodel, "_default_cpu_workers", lambda: 2)  # it does not start with fewer
    monkeypatch.chdir(tmp_path)
    dense = tiny_model("qwen2", **WIDTHS)
    for name, parameter in dense.named_parameters():
        if "bias" in name:
            parameter.data.normal_(0, 0.3)
    dense.half().save_pretrained("dense")
    tokenizer = tiny_tokenizer()
    tokenizer.pad_token = "<s>"
    tokenizer.save_pretrained("dense")
    written = gptqmodel.GPTQModel.load(
        "dense", gptqmodel.QuantizeConfig(**settings, device="cpu", offload_to_disk=False)
    )
    written.quantize([" ".join(np.random.default_rng(seed).choice(WORDS, 200)) for seed in range(8)])
    written.save("packed")

    expected = plain_pooled(AutoModelForCausalLM.from_pretrained("packed", device_map="cpu"), REPLAYS, [1])
    assert relative_errors(plain_pooled(dense, REPLAYS, [1]), expected).min() > 0.05
    for dtype in ("auto", "float32"):
        rung = Rung("packed", Source("packed"), dtype)
        model, _ = load_model(tmp_path / "packed", rung, CPU, 1)
        assert relative_errors(Engine(model.model, [1]).capture(REPLAYS).pooled, expected).max() < 0.01
    assert settings["bits"] < rung_size(rung)["bits_per_weight"] < settings["bits"] + 1
