"""Steering in the capture engine and in generation, against plain hooks."""

import numpy as np
import pytest
import torch
from steered import plain_greedy, plain_steering, unit_vector
from tiny import plain_pooled, relative_errors, save_tiny, tiny_model, tiny_tokenizer

from rungway.capture.engine import Engine
from rungway.capture.generation.backend import Request
from rungway.capture.generation.records import Sampling
from rungway.capture.generation.transformers_backend import TransformersBackend
from rungway.capture.layers import compile_layer
from rungway.capture.packing import TokenSequence
from rungway.capture.rungs import Steering
from rungway.capture.steering import steered

VECTOR = unit_vector()
FIRST, SECOND = np.random.default_rng(0).integers(3, 300, (2, 40), dtype=np.int32)
REPLAYS = [
    TokenSequence(FIRST, [(5, 9), (30, 40)]),
    TokenSequence(np.concatenate([FIRST[:20], SECOND[:7]]), [(22, 27)]),
    TokenSequence(SECOND[:12], [(0, 12)]),
]
ACTIONS = pytest.mark.parametrize("strength", [-6.0, None])


def captured(model, layers, steering):
    engine = Engine(model.get_decoder(), layers)
    with steered(engine.decoder, steering):
        return engine.capture(REPLAYS).pooled


def assert_equals_plain_hooks(model, plain, layer, strength, tolerance=1e-4):
    layers = [0, 1, 2]
    unsteered = plain_pooled(plain, REPLAYS, layers)
    with plain_steering(plain, layer, VECTOR, strength):
        expected = plain_pooled(plain, REPLAYS, layers)
    found = captured(model, layers, Steering("calm", layer, strength, VECTOR))
    assert relative_errors(found, expected).max() < tolerance < relative_errors(unsteered, expected).max() / 3


@ACTIONS
@pytest.mark.parametrize("layer", [1, 2])  # of the last, only some rows are computed
@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt2", "qwen3_moe", "bloom", "lfm2"])
def test_a_capture_equals_plain_hooks(family, layer, strength):
    assert_equals_plain_hooks(tiny_model(family), tiny_model(family), layer, strength)


def test_in_bf16_too():
    assert_equals_plain_hooks(tiny_model().bfloat16(), tiny_model().bfloat16(), 1, 20.0, tolerance=0.03)


@pytest.mark.slow
@ACTIONS
def test_a_compiled_layer_is_steered(strength):
    model = tiny_model()
    for layer in model.model.layers:
        compile_layer(layer)
    engine = Engine(model.model, [0, 1, 2])
    engine._blockwise = False  # as on a GPU, the only place where layers are compiled
    engine.capture(REPLAYS)  # so that the graph is made before there is a hook
    plain = tiny_model()
    with steered(model.model, Steering("calm", 1, strength, VECTOR)), plain_steering(plain, 1, VECTOR, strength):
        assert relative_errors(engine.capture(REPLAYS).pooled, plain_pooled(plain, REPLAYS, [0, 1, 2])).max() < 1e-4


def test_a_direction_with_no_vector_is_an_error():
    with pytest.raises(RuntimeError, match="no vector"):
        captured(tiny_model(), [1], Steering("calm", 1, 4))


@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_one_backend_generates_as_plain_hooks_do_for_each_steering_in_turn(family, tmp_path):
    """The prompts share a prefix, and each has a second turn, so cached keys are reused within a call."""
    backend = TransformersBackend(str(save_tiny(tmp_path, family)), "float32", 200, tiny_tokenizer())
    plain = tiny_model(family)
    greedy = Sampling(0, 1, 5)

    def replies():
        found = {}

        def then(request, reply):
            found[tuple(request.tokens)] = reply.tokens
            if request.key >= 0:
                return Request(-1 - request.key, [*request.tokens, *reply.tokens, 7], greedy, 0, ())
            return None

        backend.run([Request(key, x.tokens.tolist(), greedy, 0, ()) for key, x in enumerate(REPLAYS)], then)
        return found

    before = replies()
    for strength in (8.0, None):
        with backend.steered(Steering("calm", 0, strength, VECTOR)), plain_steering(plain, 0, VECTOR, strength):
            found = replies()
            assert found == {prompt: plain_greedy(plain, prompt, 5, None) for prompt in found}
        assert found != before
    assert replies() == before


def test_ablation_leaves_nothing_along_the_direction():
    found = captured(tiny_model(), [1], Steering("calm", 1, None, VECTOR))
    torch.testing.assert_close(found @ VECTOR, np.zeros((4, 1), np.float32), atol=1e-5, rtol=0)
