import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import FAMILIES, UNPACKABLE, plain_pooled, plain_states, relative_errors, tiny_model

from rungway.capture import attention
from rungway.capture.engine import PACKABLE, Engine
from rungway.capture.layers import spread
from rungway.capture.packing import TokenSequence, packs
from rungway.capture.pooling import CaptureOptions

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=gpu)]
LAYERS = [2, 0, 1]


def tangled_replays(seed=0, longest=150):
    """Shared prefixes, a copy, a sequence that is the start of another, and spans inside shared text."""
    rng = np.random.default_rng(seed)
    stem, branch = rng.integers(3, 300, 40), rng.integers(3, 300, 25)
    sequences = [np.r_[stem, branch, rng.integers(3, 300, n)] for n in (30, longest, 1)]
    sequences += [np.r_[stem, rng.integers(3, 300, 9)], stem, sequences[0], rng.integers(3, 300, 5)]
    return [TokenSequence(tokens.astype(np.int32), [(1, 4), (len(tokens) // 2, len(tokens))]) for tokens in sequences]


def engine_for(model, layers=LAYERS, **options):
    return Engine(copy.deepcopy(model).get_decoder(), layers, **options)


def test_every_packed_family_is_checked():
    assert set(PACKABLE) == set(FAMILIES) - set(UNPACKABLE)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_equals_a_plain_pass_at_every_layer(family, device, monkeypatch):
    monkeypatch.setattr(attention, "QUERY_BLOCK", 32)
    model, replays = tiny_model(family).to(device), tangled_replays()
    engine = engine_for(model)
    assert engine.packed == (family not in UNPACKABLE)
    assert relative_errors(engine.capture(replays).pooled, plain_pooled(model, replays, LAYERS)).max() < 1e-4


def assert_as_close_as_eager(model, dtype, replays, **options):
    half = copy.deepcopy(model)
    for parameter in half.parameters():  # not .to(dtype), which would round the rotary frequencies too
        parameter.data = parameter.data.to(dtype)
    for exact, rounded in zip(model.parameters(), half.parameters(), strict=True):
        exact.data = rounded.data.float()
    truth = plain_pooled(model, replays, LAYERS)
    eager = relative_errors(plain_pooled(half, replays, LAYERS), truth)
    ours = relative_errors(engine_for(half, **options).capture(replays).pooled, truth)
    assert 0 < np.median(ours) < 1.25 * np.median(eager)
    if not hasattr(model.config, "num_experts_per_tok"):  # a near tie in a router can go either way
        assert ours.max() < 2 * eager.max()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_is_no_further_from_float32_than_eager_bf16(family, device):
    assert_as_close_as_eager(tiny_model(family).to(device), torch.bfloat16, tangled_replays() + tangled_replays(1))


@gpu
@pytest.mark.parametrize(
    ("family", "dtype", "changes"),
    [
        ("qwen3", torch.bfloat16, {"head_dim": 128, "num_attention_heads": 14}),
        ("gemma2", torch.bfloat16, {"head_dim": 256}),
        ("gemma3_text", torch.bfloat16, {}),
        ("phi3", torch.bfloat16, {}),
        ("gpt2", torch.bfloat16, {}),
        ("llama", torch.float16, {}),
    ],
)
def test_compiled_layers_are_as_close(family, dtype, changes):
    torch.compiler.reset()
    replays = tangled_replays(longest=700) + tangled_replays(1)
    assert_as_close_as_eager(tiny_model(family, **changes).cuda(), dtype, replays, compiled=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["mistral", "bloom"])
def test_a_row_does_not_depend_on_its_neighbours(family, device):
    engine, replays = engine_for(tiny_model(family).to(device)), tangled_replays()
    together = engine.capture(replays).pooled
    alone = np.concatenate([engine.capture([replay]).pooled for replay in replays])
    assert relative_errors(together, alone).max() < 1e-5


@gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_gpu_rows_are_the_same_bits_in_any_pack(compiled):
    model = tiny_model("qwen3", hidden_size=512, intermediate_size=2048, head_dim=128, initializer_range=0.03)
    engine = engine_for(model.cuda().bfloat16(), compiled=compiled)
    replays = [replay for seed in range(12) for replay in tangled_replays(seed, 700)]
    first = engine.capture(replays).pooled
    engine.pack_tokens = 1024
    assert np.array_equal(first, engine.capture(replays).pooled)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_last_tokens_and_per_token_series(family, device):
    model, replays = tiny_model(family).to(device), tangled_replays()
    directions = np.random.default_rng(0).normal(size=(3, 64, 2)).astype(np.float32)
    engine = engine_for(model)
    engine.pack_tokens = 256
    found = engine.capture(replays, CaptureOptions(["last"], directions, {1, 4}, {0, 4}))
    states = [plain_states(model, replay.tokens, LAYERS) for replay in replays]
    spans = [[state[start:end] for start, end in replay.spans] for state, replay in zip(states, replays, strict=True)]
    assert relative_errors(found.by_span["last"], np.stack([span[-1] for each in spans for span in each])).max() < 1e-4
    assert (set(found.token_projections), set(found.token_vectors)) == ({1, 4}, {0, 4})
    for i, vectors in found.token_vectors.items():
        assert relative_errors(vectors, np.concatenate(spans[i])).max() < 1e-4
    for i, projections in found.token_projections.items():
        expected = np.einsum("tlh,lhd->tld", np.concatenate(spans[i]), directions)
        np.testing.assert_allclose(projections, expected, atol=1e-4 * np.abs(expected).max())


@gpu
@pytest.mark.parametrize("family", ["gemma3_text", "bloom"])
def test_layers_spread_over_two_devices(family):
    model, replays = tiny_model(family), tangled_replays()
    decoder = copy.deepcopy(model).get_decoder()
    spread(decoder, [torch.device("cuda", 0), torch.device("cuda:1" if torch.cuda.device_count() > 1 else "cpu")])
    assert len({parameter.device for parameter in decoder.parameters()}) == 2
    assert (
        relative_errors(Engine(decoder, LAYERS).capture(replays).pooled, plain_pooled(model, replays, LAYERS)).max()
        < 1e-4
    )


@pytest.mark.parametrize("family", ["qwen3", "gemma2"])
def test_prompts_of_one_length_with_one_token_spans_in_small_blocks(family, monkeypatch):
    monkeypatch.setattr("rungway.capture.layers.BLOCK_ROWS", 16)
    monkeypatch.setattr("rungway.capture.pack_layout.KEYS_AT_ONCE", 90)
    tails = np.random.default_rng(0).integers(3, 300, (6, 25))
    replays = [TokenSequence(np.r_[[7 + i % 2] * 4, tail].astype(np.int32), [(20, 21)]) for i, tail in enumerate(tails)]
    model = tiny_model(family)
    engine, rows = engine_for(model), []
    engine.decoder.layers[2].mlp.down_proj.register_forward_pre_hook(lambda _, given: rows.append(given[0].shape[1]))
    assert relative_errors(engine.capture(replays).pooled, plain_pooled(model, replays, LAYERS)).max() < 1e-4
    assert sum(rows) < 29


def test_no_layer_after_the_deepest_runs():
    engine = engine_for(tiny_model(), [1])
    engine.decoder.layers[2].register_forward_pre_hook(lambda *_: pytest.fail("layer 2 ran"))
    assert engine.capture(tangled_replays()).pooled.shape == (14, 1, 64)


def test_a_long_span_is_summed_in_float32():
    replay = TokenSequence(np.full(1000, 7, np.int32), [(0, 1000)])
    found = engine_for(tiny_model().bfloat16()).capture([replay], CaptureOptions(token_vectors={0}))
    assert relative_errors(found.pooled[0], found.token_vectors[0].mean(0, np.float64)).max() < 1e-5


def test_fp16_overflow_is_an_error():
    model = tiny_model().half()
    model.model.layers[0].mlp.down_proj.weight.data *= 1e5
    with pytest.raises(FloatingPointError, match="not finite"):
        engine_for(model).capture(tangled_replays())


def test_out_of_memory_halves_the_pack_until_one_sequence_is_too_much():
    def room_for(rows):
        def check(_module, inputs):
            if inputs[0].shape[1] > rows:
                raise torch.OutOfMemoryError

        return engine.decoder.layers[0].register_forward_pre_hook(check)

    engine, replays = engine_for(tiny_model()), tangled_replays() + tangled_replays(1)
    expected = engine.capture(replays).pooled
    with room_for(300):
        assert relative_errors(engine.capture(replays).pooled, expected).max() < 1e-5
    assert engine.pack_tokens == 256
    with room_for(100), pytest.raises(torch.OutOfMemoryError):
        engine.capture(replays)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=12), st.integers(1, 40))
def test_packs_hold_each_sequence_and_each_prefix_once(sequences, limit):
    replays = [TokenSequence(np.array(tokens, np.int32), []) for tokens in sequences]
    made = list(packs(replays, range(len(replays)), limit))
    assert sorted(member for pack in made for member in pack.members) == list(range(len(replays)))
    for pack in made:
        assert [pack.tokens[path].tolist() for path in pack.paths] == [sequences[i] for i in pack.members]
        prefixes = {tuple(sequences[i][: n + 1]) for i in pack.members for n in range(len(sequences[i]))}
        assert len(pack.tokens) == len(prefixes)
        assert len(pack.tokens) <= limit or len(pack.members) == 1
