"""Real checkpoints through a worker, against plain transformers passes."""

import json
import logging
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pytest
import torch
from quantized import WIDTHS, add_tensors, edit_config, save_quantized, with_linear_experts
from tiny import FAMILIES, SHAPE, plain_pooled, relative_errors, save_tiny, tiny_model, tiny_multimodal, tiny_tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from rungway.capture import attention, capturer, checkpoints, devices, engine, models
from rungway.capture.checkpoints import has_weights, weights_digest
from rungway.capture.errors import Unusable
from rungway.capture.generation import prefixes
from rungway.capture.generation.backend import Request
from rungway.capture.generation.records import Sampling
from rungway.capture.generation.transformers_backend import TransformersBackend
from rungway.capture.layers import WideProducts
from rungway.capture.models import load_model, outline
from rungway.capture.packing import TokenSequence
from rungway.capture.proof import PlainPass
from rungway.capture.rungs import Rung, Source
from rungway.capture.shards import SERIES, Tokenized
from rungway.capture.store import StoreLayout
from rungway.capture.stored_faults import fault_in_0_2_0
from rungway.capture.substrate import echo_by_capture
from rungway.capture.task import CaptureTask
from rungway.capture.tensors import refuse

CPU = [torch.device("cpu")]
LAYERS = [0, 1]
TEXTS = [[*range(5, 25), *np.random.default_rng(n).integers(3, 290, 10 * n).tolist()] for n in (1, 3, 2)]
REPLAYS = [TokenSequence(np.array(tokens, np.int32), [(10, len(tokens))]) for tokens in TEXTS]
TOKENIZER = tiny_tokenizer()
WITH_ACTIVATIONS = ["W8A8", "FP8", "FP8_DYNAMIC", "NVFP4", "FP8_CACHE", "FP8_ATTENTION", "FP8_PER_PASS", "int8"]

pytestmark = pytest.mark.filterwarnings("ignore:MatMul8bitLt")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return cache(lambda scheme: save_quantized(tmp_path_factory.mktemp(scheme), scheme))


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # for models this small, a second thread only waits
    yield
    torch.set_num_threads(threads)


def without_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


def rung(folder, dtype):
    return Rung("tried", Source(str(folder)), dtype)


def captured(folder, dtype="auto", layers=LAYERS):
    """The pooled vectors that a worker stores."""
    layout = StoreLayout(
        "store", len(REPLAYS), len(REPLAYS), layers, outline(folder)[0].get_decoder().config.hidden_size
    )
    shard = Tokenized(REPLAYS, {}, {group: [] for group in SERIES}, {}).files("inputs/0")
    task = CaptureTask(rung(folder, dtype), weights_digest(folder), "inputs", layout, {}, True, False)
    files, _ = capturer.Capturer().run(task, 0, 0, shard.__getitem__)
    return layout.decode_pooled(0, files[layout.pooled_key(0)])


def generated(folder, dtype):
    replies = {}
    requests = [Request(key, tokens, Sampling(0, 1, 4), 0, ()) for key, tokens in enumerate(TEXTS)]
    backend = TransformersBackend(str(folder), dtype, None, TOKENIZER)
    backend.run(requests, lambda request, reply: replies.update({request.key: reply.tokens}))
    return backend.echo(TEXTS), [replies[key] for key in range(len(TEXTS))]


@torch.inference_mode()
def plain_logprobs(model, tokens):
    return model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].float().log_softmax(-1)


def echo_error(model, echoes):
    """The median over tokens, since one activation that rounds the other way changes those after it."""
    expected = [plain_logprobs(model, x.tokens)[range(len(x.logprobs)), x.tokens[1:]] for x in echoes]
    return np.median(np.abs(np.concatenate(expected) - np.concatenate([echo.logprobs for echo in echoes])))


def assert_reads_and_writes_as(model, folder, dtype, tolerance, replies=True):
    assert echo_error(model, echo_by_capture(folder, rung(folder, dtype), TEXTS, CPU)) < tolerance
    echoes, answers = generated(folder, dtype)
    assert echo_error(model, echoes) < tolerance
    for tokens, drawn in zip(TEXTS, answers, strict=True) if replies else ():
        scores = plain_logprobs(model, tokens + drawn)[len(tokens) - 1 : -1]
        assert (scores.amax(-1) - scores[range(len(drawn)), drawn]).median() < tolerance


@pytest.mark.parametrize(("scheme", "dtype", "tolerance"), [("W4A16", "float32", 1e-4), ("nf4", "bfloat16", 0.03)])
def test_quantized_weights_equal_a_plain_pass(scheme, dtype, tolerance, checkpoint):
    folder = checkpoint(scheme)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    expected = plain_pooled(model, REPLAYS, LAYERS)
    assert relative_errors(captured(folder, dtype), expected).max() < tolerance
    assert relative_errors(plain_pooled(tiny_model(**WIDTHS), REPLAYS, LAYERS), expected).min() > 3 * tolerance
    assert_reads_and_writes_as(model, folder, dtype, tolerance)


@pytest.mark.parametrize("scheme", WITH_ACTIVATIONS)
def test_quantized_activations_equal_a_plain_pass_exactly(scheme, checkpoint, monkeypatch):
    without_bf16(monkeypatch)
    folder = checkpoint(scheme)
    model = AutoModelForCausalLM.from_pretrained(folder)
    assert WideProducts.helps(CPU[0], model.dtype)
    assert relative_errors(captured(folder), plain_pooled(model, REPLAYS, LAYERS)).max() < 1e-6
    assert_reads_and_writes_as(model, folder, "auto", 1e-5, replies=False)


@pytest.mark.parametrize("scheme", ["W8A8", "FP8_CACHE"])
def test_greedy_replies_with_quantized_activations_are_a_plain_pass(scheme, checkpoint):
    model = AutoModelForCausalLM.from_pretrained(checkpoint(scheme), dtype="float32")
    assert_reads_and_writes_as(model, checkpoint(scheme), "float32", 1e-4)


def test_quantized_weights_equal_a_plain_pass_on_a_cpu_without_bf16(checkpoint, monkeypatch):
    without_bf16(monkeypatch)
    folder = checkpoint("W4A16")
    model = AutoModelForCausalLM.from_pretrained(folder)
    assert WideProducts.helps(CPU[0], model.dtype)
    assert relative_errors(captured(folder), plain_pooled(model, REPLAYS, LAYERS)).max() < 0.02
    assert_reads_and_writes_as(model, folder, "auto", 0.03)


def test_widening_never_casts_a_weight_that_has_a_scale():
    with WideProducts(), pytest.raises(RuntimeError):
        torch.nn.functional.linear(torch.ones(2, 4, dtype=torch.bfloat16), torch.ones(3, 4, dtype=torch.int8))


def test_nvfp4_runs_in_float32_too(checkpoint):
    folder = checkpoint("NVFP4A16")
    expected = plain_pooled(AutoModelForCausalLM.from_pretrained(folder), REPLAYS, LAYERS)
    assert relative_errors(captured(folder, "float32"), expected).max() < 0.03


def test_a_bitsandbytes_checkpoint_computes_in_the_dtype_that_is_asked_for(checkpoint):
    model = torch.nn.Module.float(AutoModelForCausalLM.from_pretrained(checkpoint("nf4")))  # its own refuses
    expected = plain_pooled(model, REPLAYS, LAYERS)
    assert relative_errors(captured(checkpoint("nf4"), "float32"), expected).max() < 1e-4
    assert echo_error(model, generated(checkpoint("nf4"), "float32")[0]) < 1e-4


def test_bitsandbytes_is_imported_without_asking_the_hub():
    program = (
        "import os, sys; sys.addaudithook(lambda event, _: event == 'socket.getaddrinfo' and os._exit(3));"
        "from rungway.capture.libraries import imported; imported('bitsandbytes')"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


@pytest.mark.parametrize("family", ["gemma3", "mistral3"])
@pytest.mark.parametrize("scheme", [None, "FP8"])
def test_a_multimodal_models_text_decoder_equals_a_plain_pass(family, scheme, tmp_path):
    if scheme:
        save_quantized(tmp_path, scheme, tiny_multimodal(family))
    else:
        tiny_multimodal(family).save_pretrained(tmp_path)
    model = AutoModelForImageTextToText.from_pretrained(tmp_path)
    assert relative_errors(captured(tmp_path), plain_pooled(model, REPLAYS, LAYERS)).max() < 1e-4
    assert_reads_and_writes_as(model, tmp_path, "auto", 1e-4, replies=not scheme)
    assert load_model(tmp_path, rung(tmp_path, "float32"), CPU, 1)[0].get_decoder().dtype == torch.float32


def test_token_ids_go_to_the_decoder_wherever_the_vision_tower_is(tmp_path, monkeypatch):
    def elsewhere(*given):
        model, counts = load_model(*given)
        model.model.vision_tower.to("meta")
        assert model.device.type == "meta"
        return model, counts

    monkeypatch.setattr("rungway.capture.substrate.load_model", elsewhere)
    (model := tiny_multimodal("gemma3")).save_pretrained(tmp_path)
    assert echo_error(model, echo_by_capture(tmp_path, rung(tmp_path, "float32"), TEXTS, CPU)) < 1e-3


def mismatch(folder, deepest):
    """What is said of the weights' headers, which must be what a worker says."""
    said = []
    for check in (
        lambda: refuse(outline(folder)[1], deepest),
        lambda: load_model(folder, rung(folder, "auto"), CPU, deepest),
    ):
        try:
            check()
            said.append("")
        except Unusable as error:
            said.append(str(error))
    assert said[0] == said[1]
    return said[0]


@pytest.mark.parametrize("settings", [None, {"quant_method": "modelopt"}])
def test_scales_without_a_known_method_are_refused(settings, tmp_path):
    folder = edit_config(save_quantized(tmp_path, "FP8_DYNAMIC"), quantization_config=settings)
    assert "holds model.layers.0.mlp.down_proj.weight_scale" in mismatch(folder, 0)
    assert "weight_scale" in fault_in_0_2_0(folder, 0)


@pytest.mark.parametrize(("scheme", "lost"), [("W4A16", None), ("NVFP4A16", "weight_global_scale")])
def test_fused_experts_are_refused_where_transformers_unpacks_them_wrongly(scheme, lost, tmp_path):
    model = with_linear_experts()
    original = model.model.layers[0].mlp.experts[1].down_proj.weight.data.clone()
    save_quantized(tmp_path, scheme, model)
    unpacked = AutoModelForCausalLM.from_pretrained(tmp_path).model.layers[0].mlp.experts.down_proj[1]
    assert ((unpacked - original).norm() > 0.2 * original.norm()) == bool(lost)
    said = mismatch(tmp_path, 0)
    assert f"experts.0.down_proj.{lost}, which" in said if lost else not said


def test_experts_that_transformers_cannot_convert_are_refused_before_any_work(tmp_path):
    with pytest.raises(Unusable, match="cannot load this checkpoint's scheme"):
        outline(save_quantized(tmp_path, "W8A8", with_linear_experts()))


def test_llama_4_is_captured_from_its_multimodal_checkpoint_and_its_unused_scales_are_refused(tmp_path):
    text = SHAPE | {"num_local_experts": 2, "intermediate_size_mlp": 96, "attention_chunk_size": 16}
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    tower |= dict.fromkeys(["vision_output_dim", "projector_input_dim", "projector_output_dim"], 32)
    torch.manual_seed(0)
    config = AutoConfig.for_model("llama4", text_config=text, vision_config=tower)
    model = AutoModelForImageTextToText.from_config(config).eval()
    model.save_pretrained(tmp_path)
    with torch.inference_mode():
        passes = [model(torch.tensor([tokens]), output_hidden_states=True).hidden_states for tokens in TEXTS]
    expected = np.array([[states[layer + 1][0, 10:].mean(0) for layer in LAYERS] for states in passes])
    assert relative_errors(captured(tmp_path), expected).max() < 1e-4
    add_tensors(tmp_path, "language_model.model.layers.1.self_attn.q_proj.weight_scale")
    assert "would leave unused" in mismatch(tmp_path, 1)


def test_only_the_index_of_transformers_weights_says_whether_all_are_downloaded(tmp_path):
    index = json.dumps({"weight_map": {"a": "elsewhere.safetensors"}})
    (save_tiny(tmp_path) / "consolidated.safetensors.index.json").write_text(index)
    assert has_weights(tmp_path)
    (tmp_path / "model.safetensors.index.json").write_text(index)
    assert not has_weights(tmp_path)


def test_8_bit_weights_that_the_config_does_not_call_compressed_are_refused(tmp_path):
    settings = json.loads((save_quantized(tmp_path, "FP8") / "config.json").read_text())["quantization_config"]
    edit_config(tmp_path, quantization_config=settings | {"quantization_status": "frozen"})
    assert "set quantization_status to 'compressed'" in mismatch(tmp_path, 0)


@pytest.mark.parametrize(
    ("family", "name", "refused_from"),
    [
        ("llama", "model.layers.1.self_attn.q_proj.bias", 1),
        ("llama", "model.layers.2.self_attn.q_norm.weight", 2),
        ("llama", "layers.0.mlp.up_proj.lora_A.weight", 0),
        ("llama", "model.embed_tokens.weight_scale", 0),
        ("mistral", "lm_head.weight_scale", None),
        ("gpt2", "h.1.mlp.c_fc.SCB", 1),
        ("mixtral", "model.layers.1.block_sparse_moe.experts.0.w1.weight_scale", 1),
        ("mistral3", "language_model.model.layers.1.mlp.up_proj.weight_scale", 1),
        ("W4A16", "model.layers.1.mlp.up_proj.weight_zero_point", 1),
        ("nf4", "model.layers.1.mlp.up_proj.bias", 1),
    ],
)
def test_an_unused_tensor_is_refused_once_its_layer_is_loaded(family, name, refused_from, tmp_path):
    if family == "mistral3":
        tiny_multimodal(family).save_pretrained(tmp_path)
    else:
        (save_tiny if family in FAMILIES else save_quantized)(tmp_path, family)
    add_tensors(tmp_path, name)
    assert "would leave unused" in mismatch(tmp_path, refused_from)
    if refused_from != 0:
        assert not mismatch(tmp_path, (refused_from or 3) - 1)


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("gpt2", ["transformer.h.0.attn.bias", "transformer.h.0.attn.masked_bias", "h.1.attn.masked_bias"]),
        ("llama", ["model.layers.0.self_attn.rotary_emb.inv_freq", "model.rotary_emb.inv_freq", "v_head.weight"]),
        ("llama", ["model.layers.3.eh_proj.weight", "mtp.layers.0.mlp.weight", "model.vision_tower.layers.0.weight"]),
    ],
)
def test_harmless_leftovers_are_not_refused(family, names, tmp_path):
    add_tensors(save_tiny(tmp_path, family), *names)
    assert not mismatch(tmp_path, None)
    assert fault_in_0_2_0(tmp_path, 2) is None


def test_a_tensor_that_is_missing_or_of_another_shape_is_refused(tmp_path):
    assert "lacks model.layers.0.mlp.down_proj.bias" in mismatch(edit_config(save_tiny(tmp_path), mlp_bias=True), 0)
    assert "asks for [64, 32]" in mismatch(edit_config(save_tiny(tmp_path), intermediate_size=32), 0)


@pytest.mark.parametrize(
    ("scheme", "reason"),
    [("W8A8", "scales"), ("FP8", "scales"), ("FP8_ATTENTION", "queries"), ("int8", None), ("nf4", None)],
)
def test_what_an_earlier_release_stored_wrongly_is_told_from_the_checkpoint(scheme, reason, checkpoint):
    fault = fault_in_0_2_0(checkpoint(scheme), 1)
    assert reason in fault if reason else fault is None


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_sound_engine_is_proven_and_no_bit_changes(family, dtype):
    def pooled(proven):
        model = tiny_model(family).to(getattr(torch, dtype))
        plain = PlainPass(model) if proven else None
        running = engine.Engine(model.get_decoder(), [2])
        if plain:
            plain.prove_capture(running, family)
        return running.capture(REPLAYS).pooled

    assert np.array_equal(pooled(proven=True), pooled(proven=False))


def test_a_deep_mixture_whose_routers_flip_is_proven(tmp_path):
    shape = {"num_hidden_layers": 24, "num_experts": 16, "num_experts_per_tok": 1, "norm_topk_prob": True}
    tiny_model("qwen3_moe", **shape).bfloat16().save_pretrained(tmp_path)
    expected = plain_pooled(AutoModelForCausalLM.from_pretrained(tmp_path), REPLAYS, [23])
    assert relative_errors(captured(tmp_path, layers=[23]), expected).max() > 0.03  # whole passes do drift apart


def one_sequence(monkeypatch):
    def whole(paths, fresh):
        return attention.PackLayout([np.arange(sum(fresh), dtype=np.int32)], [sum(fresh)])

    monkeypatch.setattr(engine, "PackLayout", whole)


def no_window(monkeypatch):
    real = attention.packed_attention
    monkeypatch.setattr(attention, "packed_attention", lambda q, k, v, scale, _, cap: real(q, k, v, scale, 0, cap))


def wrong_scale(monkeypatch):
    real = attention.packed_attention
    monkeypatch.setattr(attention, "packed_attention", lambda q, *rest: real(q * 0.7, *rest))


def wrong_rows(monkeypatch):
    real = engine.Pooler.take
    monkeypatch.setattr(
        engine.Pooler, "take", lambda self, site, slot, hidden: real(self, site, slot, hidden.roll(1, 0))
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("spoil", [one_sequence, no_window, wrong_scale, wrong_rows])
def test_a_broken_engine_fails_the_rung_by_name(spoil, dtype, tmp_path, monkeypatch):
    save_tiny(tmp_path, "mistral")
    spoil(monkeypatch)
    with pytest.raises(Unusable, match=r"the rung tried: the capture engine \(packed\) differs .* at layer 0 on cpu"):
        captured(tmp_path, dtype)


def test_what_only_the_top_model_does_fails_the_rung(tmp_path, monkeypatch):
    def with_a_hook(*given):
        model, counts = load_model(*given)
        embed = model.get_input_embeddings()
        model.register_forward_pre_hook(
            lambda _model, _args, kwargs: ((), {"inputs_embeds": 2 * embed(kwargs["input_ids"])}), with_kwargs=True
        )
        return model, counts

    monkeypatch.setattr(capturer, "load_model", with_a_hook)
    with pytest.raises(Unusable, match="the rung tried"):
        captured(save_tiny(tmp_path))


def test_a_broken_cache_fails_generation(tmp_path, monkeypatch):
    real = prefixes._stack
    monkeypatch.setattr(prefixes, "_stack", lambda pasts, room: real(pasts[::-1], room))
    with pytest.raises(Unusable, match="generation on transformers differs"):
        generated(save_tiny(tmp_path), "bfloat16")


def test_the_proof_reads_neither_the_head_nor_deeper_layers(tmp_path, monkeypatch):
    def cut(*given):
        model, counts = load_model(*given)
        assert len(model.model.layers) == 2
        model.lm_head.register_forward_pre_hook(lambda *_: pytest.fail("the head ran"))
        return model, counts

    monkeypatch.setattr(capturer, "load_model", cut)
    assert captured(save_tiny(tmp_path)).shape == (3, 2, 64)


@pytest.mark.parametrize("scheme", ["W4A16", "FP8", "nf4"])
def test_a_quantized_checkpoint_places_no_layer_beyond_the_deepest(scheme, checkpoint, monkeypatch):
    opened, open_checkpoint = [], models._open

    def watched(*given, **settings):
        model, mismatches = open_checkpoint(*given, **settings)
        opened.append(len(model.get_decoder().layers))
        return model, mismatches

    monkeypatch.setattr(models, "_open", watched)
    for deepest in (0, None):
        load_model(checkpoint(scheme), rung(checkpoint(scheme), "auto"), CPU, deepest)
    assert opened == [1, SHAPE["num_hidden_layers"]]


@pytest.mark.parametrize(("hip", "expected"), [(None, True), ("7.1", False)])
def test_an_amd_card_that_reports_hoppers_capability_takes_the_plain_path(monkeypatch, hip, expected):
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: (9, 4))
    monkeypatch.setattr(devices, "find_spec", lambda _name: object())
    assert devices.has_kernels(torch.device("cuda"), torch.bfloat16) == expected


def test_a_download_is_progress_while_it_grows_whoever_is_downloading(tmp_path, monkeypatch, caplog):
    (blobs := tmp_path / "models--lab--model/blobs").mkdir(parents=True)
    reports = []

    def download(*_given, **_settings):
        for size in (10**5, 10**5, 0, 0):
            with (blobs / "a.incomplete").open("ab") as file:
                file.write(bytes(size))
            time.sleep(0.7)
            reports.append(caplog.text.count("downloading lab/model"))
        return str(tmp_path)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with caplog.at_level(logging.DEBUG, "rungway.progress"):
        checkpoints._download("lab/model", None, [])
    assert reports[-1] == reports[-2] > 0
