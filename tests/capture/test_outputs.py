"""A worker's outputs, sites and scans against plain transformers passes."""

import copy

import numpy as np
import pytest
import torch
import zarr
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from tiny import FAMILIES, plain_states, relative_errors, tiny_model, tiny_multimodal
from zarr.core.buffer.cpu import Buffer

from rungway.capture import capturer, scan, scoring
from rungway.capture.checkpoints import weights_digest
from rungway.capture.divergence import compare
from rungway.capture.engine import Engine
from rungway.capture.errors import Unusable
from rungway.capture.heads import Head
from rungway.capture.layers import decoder_layers
from rungway.capture.packing import TokenSequence
from rungway.capture.pooling import CaptureOptions
from rungway.capture.quantize import quantize
from rungway.capture.rtn import Rtn
from rungway.capture.rungs import Rung, Scope, Source
from rungway.capture.shards import SERIES, Tokenized
from rungway.capture.store import ScanLayout, StoreLayout, output_rows
from rungway.capture.task import CaptureTask, Outputs, ScanTask

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RTN = Rtn(4, 16)
STEM, TAIL = np.random.default_rng(0).integers(3, 290, (2, 30), dtype=np.int32)
REPLAYS = [  # a shared prefix, a span that begins its text, and a turn that has nothing to score
    TokenSequence(np.r_[STEM, TAIL], [(10, 20), (35, 60)]),
    TokenSequence(np.r_[STEM, TAIL[5:12]], [(25, 37)]),
    TokenSequence(TAIL[:9], [(0, 9)]),
    TokenSequence(TAIL[9:10], [(0, 1)]),
]
SHARD = Tokenized(REPLAYS, {}, {group: [] for group in SERIES}, {}).files("inputs/0")
HEADS = {  # what each family does to its logits
    "gemma2": {"final_logit_softcapping": 2.0},
    "gemma3_text": {"final_logit_softcapping": 3.0},
    "granite": {"logits_scaling": 4.0},
    "cohere": {"logit_scale": 0.3},
    "phi": {},  # a bias
    "llama4_text": {"intermediate_size_mlp": 96, "num_local_experts": 2, "moe_layers": []},
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setitem(scoring.BLOCK_ROWS, DEVICE, 16)
    monkeypatch.setattr(capturer, "release_memory", lambda: None)  # a collection takes longer than these models do


def opened(layout, files):
    stored = {key: Buffer.from_bytes(data) for key, data in (layout.frame() | files).items()}
    return zarr.open_group(zarr.storage.MemoryStore(stored), path="store", mode="r")


def worker_outputs(folder, dtype="float32", compiled=False, hidden=64):
    """The stores of the reference and of RTN."""
    rows = output_rows([Tokenized.count_scored(SHARD["inputs/0.json"])])
    layout = StoreLayout("store", 5, 5, [1, 0], hidden, token_rows=rows)
    reference, digest = Rung("reference", Source(str(folder)), dtype), weights_digest(folder)
    files, worker = dict(SHARD), capturer.Capturer()
    for rung in (reference, Rung("rtn", reference.source, dtype, RTN)):
        task = CaptureTask(rung, digest, "inputs", layout, {}, True, compiled, outputs=Outputs(reference, digest, "s"))
        files |= worker.run(task, 0, 0, files.__getitem__)[0]
        yield opened(layout, files)


def rounded(model, scope=Scope()):  # noqa: B008
    other = copy.deepcopy(model)
    quantize(decoder_layers(other.get_decoder()), RTN, scope)
    return other


@torch.inference_mode()
def plain_outputs(reference, rung):
    """For each turn, its tokens' values."""
    turns = []
    for tokens, spans in REPLAYS:
        ids = torch.tensor(tokens[None], device=DEVICE).long()
        p, q = (model.to(DEVICE)(input_ids=ids).logits[0].double().log_softmax(-1).cpu() for model in (reference, rung))
        for start, end in spans:
            before = torch.arange(max(start, 1), end) - 1
            kl = torch.nn.functional.kl_div(q[before], p[before], reduction="none", log_target=True).sum(-1)
            top = q[before].argmax(-1)
            nll = -q[before, ids[0].cpu()[before + 1]]
            turns.append({"kl": kl, "nll": nll, "top_token": top, "flip": top != p[before].argmax(-1)})
    return turns


def turn_means(turns, name):
    return [turn[name].double().mean() for turn in turns]


@pytest.mark.parametrize("family", [*{**FAMILIES, **HEADS}, "gemma3", "mistral3"])
def test_each_familys_outputs_equal_a_plain_computation(family, tmp_path):
    multimodal = family in ("gemma3", "mistral3")
    model = tiny_multimodal(family) if multimodal else tiny_model(family, **HEADS.get(family, {}))
    if (bias := model.get_output_embeddings().bias) is not None:
        bias.data.normal_()
    model.save_pretrained(tmp_path)
    for store, rung in zip(worker_outputs(tmp_path), (model, rounded(model)), strict=True):
        turns = plain_outputs(model, rung)
        for name in ("kl", "nll", "top_token", "flip"):
            expected = torch.cat([turn[name] for turn in turns]).double()
            np.testing.assert_allclose(store[f"token_outputs/{name}"][:], expected, rtol=2e-3, atol=2e-5, err_msg=name)
        for name in ("kl", "nll", "flip"):
            np.testing.assert_allclose(store[name][:], turn_means(turns, name), rtol=2e-3, atol=2e-5)
    assert store["token_outputs/kl"][:].min() > 1e-4
    assert store["token_outputs/turn_index"][:].tolist() == [0] * 10 + [1] * 25 + [2] * 12 + [3] * 8


def test_each_tokens_shift_equals_a_plain_computation(tmp_path):
    model = tiny_model().to(DEVICE)
    model.save_pretrained(tmp_path)
    reference, rung = worker_outputs(tmp_path)
    shifts = [
        relative_errors(*(plain_states(x, tokens, [1, 0]) for x in (rounded(model), model)))[max(start, 1) : end]
        for tokens, spans in REPLAYS
        for start, end in spans
    ]
    np.testing.assert_allclose(rung["token_shifts/shift"][:], np.concatenate(shifts), rtol=1e-3)
    assert not reference["token_shifts/shift"][:].any()


@pytest.mark.parametrize("compiled", [False, True] if DEVICE == "cuda" else [False])
def test_in_bf16_the_outputs_are_as_near_to_float32_as_a_plain_pass_is(tmp_path, compiled):
    model = tiny_model(hidden_size=128, head_dim=32, initializer_range=0.08).bfloat16()
    model.save_pretrained(tmp_path)
    half = type(model).from_pretrained(tmp_path)
    rung = rounded(half)
    eager = torch.cat([turn["kl"] for turn in plain_outputs(half, rung)])
    exact = torch.cat([turn["kl"] for turn in plain_outputs(half.float(), rung.float())])
    reference, store = worker_outputs(tmp_path, "bfloat16", compiled, 128)
    assert np.abs(store["token_outputs/kl"][:] - exact.numpy()).mean() < 1.25 * (eager - exact).abs().mean()
    assert not reference["token_outputs/kl"][:].any()


def test_no_more_logits_exist_than_a_blocks(tmp_path, monkeypatch):
    tiny_model().save_pretrained(tmp_path)
    rows, product = [], Head._product
    monkeypatch.setattr(Head, "_product", lambda head, hidden: rows.append(hidden.shape[1]) or product(head, hidden))
    list(worker_outputs(tmp_path))
    assert max(rows) == 16 < sum(rows) / 3


def test_a_head_that_depends_on_more_than_the_final_states_is_refused():
    def by_token(_module, _args, kwargs, output):
        output.logits = output.logits * kwargs["input_ids"][..., None]

    model = tiny_model()
    model.register_forward_hook(by_token, with_kwargs=True)
    with pytest.raises(Unusable, match="the head alone differs"):
        Head(model)


def test_heads_that_pad_their_vocabulary_are_compared_over_the_tokens_of_both():
    logits = torch.randn(5, 40, device=DEVICE)
    padded = torch.cat([logits, logits], 1)
    assert next(compare(padded, [logits], torch.arange(5, device=DEVICE))).kl.max() < 1e-6


@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen3_moe", "gpt_oss"])
def test_each_site_is_what_a_hook_on_its_block_gives(family):
    model, seen = tiny_model(family).to(DEVICE), {}
    engine = Engine(copy.deepcopy(model).get_decoder(), [2, 0])
    found = engine.capture(REPLAYS, CaptureOptions(["last"], sites=["attention", "mlp"])).by_span
    for slot, number in enumerate([2, 0]):
        layer = decoder_layers(model.get_decoder())[number]
        for site, block in (("attention", layer.attn if family == "gpt2" else layer.self_attn), ("mlp", layer.mlp)):
            block.register_forward_hook(lambda _m, _i, output, key=(site, slot): seen.update({key: output}))
    turn = 0
    for tokens, spans in REPLAYS:
        plain_states(model, tokens, [0])
        for start, end in spans:
            for (site, slot), output in seen.items():
                span = (output[0] if isinstance(output, tuple) else output).reshape(-1, 64)[start:end].cpu().numpy()
                assert relative_errors(found[f"{site}/pooled"][turn, slot], span.mean(0)) < 1e-4
                assert relative_errors(found[f"{site}/last"][turn, slot], span[-1]) < 1e-4
            turn += 1


def test_a_block_that_adds_the_residual_stream_itself_is_no_site():
    with pytest.raises(Unusable, match="BloomMLP adds the residual"):
        Engine(tiny_model("bloom").get_decoder(), [1]).capture(REPLAYS, CaptureOptions(sites=["mlp"]))


def worker_scan(folder, parts, dtype="float32"):
    layout = ScanLayout("store", 5, 5, [1], 64, parts=list(parts))
    reference, digest = Rung("reference", Source(str(folder)), dtype), weights_digest(folder)
    task = ScanTask(reference, digest, Rung("rtn", reference.source, dtype, RTN), digest, parts, "inputs", layout)
    scanner = scan.Scanner(task)
    scanner._engine.pack_tokens = 64
    return opened(layout, scanner.run(task, 0, 0, SHARD.__getitem__)[0])


@pytest.mark.parametrize(("family", "by"), [("gemma2", "layer"), ("gpt_oss", "layer"), ("llama", "module")])
def test_a_scan_equals_plain_passes_with_one_part_quantized(family, by, tmp_path):
    model = tiny_model(family).to(DEVICE)
    model.save_pretrained(tmp_path)
    parts = {layer: Scope(layers=(layer,)) for layer in range(3)}
    if by == "module":
        parts = {kind: Scope(modules=(kind,)) for kind in ("attention", "mlp")}
    store = worker_scan(tmp_path, parts)
    for column, scope in enumerate(parts.values()):
        rung = rounded(model, scope)
        turns = plain_outputs(model, rung)
        for name in ("kl", "nll", "flip"):
            np.testing.assert_allclose(store[name][:, column], turn_means(turns, name), rtol=2e-3, atol=2e-5)
        before, after = (
            np.stack([plain_states(x, ids, [1])[a:b, 0].mean(0) for ids, spans in REPLAYS for a, b in spans])
            for x in (model, rung)
        )
        np.testing.assert_allclose(store["shift"][:, column], relative_errors(after, before), rtol=1e-3)


def test_half_precision_adds_no_rounding_to_a_scan(tmp_path):
    tiny_model().bfloat16().save_pretrained(tmp_path)
    half, single = (worker_scan(tmp_path, {0: Scope(layers=(0,))}, dtype)["kl"][:] for dtype in ("bfloat16", "float32"))
    np.testing.assert_array_equal(half, single)


def test_a_head_that_accelerate_wrapped_still_gives_unrounded_logits():
    model = tiny_model().bfloat16().to(DEVICE)
    states = torch.randn(4, 64).to(DEVICE, torch.bfloat16)
    expected = states.float() @ model.lm_head.weight.float().T
    add_hook_to_module(model.lm_head, AlignDevicesHook(DEVICE))
    torch.testing.assert_close(Head(model)(states), expected, rtol=1e-4, atol=1e-5)
