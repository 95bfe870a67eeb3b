"""The engines that run weights, against plain transformers passes. The vLLM cases skip without vLLM."""

import json
import pydoc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from served import needs_vllm, vllm_serve
from tiny import chat, plain_rung, tiny_model, tiny_tokenizer
from transformers import AutoConfig

from rungway.capture.errors import Unusable
from rungway.capture.export import export
from rungway.capture.generation import logits, transformers_backend, vllm_backend
from rungway.capture.generation.records import (
    EXIT_REASONS,
    Dialogue,
    Dimension,
    Question,
    Rubric,
    Sample,
    Sampling,
    Speaker,
)
from rungway.capture.generation.talker import Talker
from rungway.capture.generation.vllm_backend import WATCHDOG
from rungway.capture.rtn import Rtn
from rungway.capture.rungs import Rung, Source
from rungway.cluster.partial import PartialShard
from rungway.cluster.storage import Store

TOKENIZER = tiny_tokenizer()
STOPS = [2, *range(100, 130)]  # enough that replies end at many different lengths
GREEDY = Sampling(0.0, 1.0, 8)
RUBRIC = Rubric("r", "Score.", [Dimension("calm (a.b)", "Calm."), Dimension("tone", "Tone.", -3, -1)])
LIMITS = {"vocab_size": len(TOKENIZER), "head_dim": 32, "max_position_embeddings": 2048}


def save(folder, model):
    model.save_pretrained(folder)
    TOKENIZER.save_pretrained(folder)
    inherited = {"do_sample": True, "top_k": 1, "repetition_penalty": 5.0, "eos_token_id": STOPS}
    (folder / "generation_config.json").write_text(json.dumps(inherited))
    return folder


def speaker(folder, engine="transformers", **changes):
    return Speaker(engine, str(folder), str(folder), **changes)


def dialogues(items=3, samples=2):
    system = {"role": "system", "content": "see what was wrong with my answer, and then see it"}
    scripts = [[system, *chat("cat " * 3 * item), *chat("no " * item), *chat("again")] for item in range(items)]
    return [Dialogue(f"i{i}", n, n, script) for i, script in enumerate(scripts) for n in range(samples)]


@torch.inference_mode()
def assert_greedy(model, samples):
    for sample in samples:
        assert [reply["message"] for reply in sample.replies] == [2, 4, 6]
        for reply in sample.replies:
            earlier, drawn = sample.messages[: reply["message"]], reply["token_ids"]
            prompt = TOKENIZER.apply_chat_template(earlier, add_generation_prompt=True)["input_ids"]
            scores = model(torch.tensor([prompt + drawn]), use_cache=False).logits[0, len(prompt) - 1 : -1]
            assert (scores.amax(-1) - scores[range(len(drawn)), drawn]).max() < 1e-3
            stopped = drawn[-1] in STOPS
            assert not {*drawn[:-1]} & {*STOPS} and (stopped or len(drawn) == GREEDY.max_tokens)
            assert reply["finish_reason"] == ("stop" if stopped else "length")
            assert sample.messages[reply["message"]]["content"] == TOKENIZER.decode(drawn[: len(drawn) - stopped])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An exported rung, so that each engine is seen to load one."""
    source, into = save(tmp_path_factory.mktemp("source"), tiny_model(**LIMITS)), tmp_path_factory.mktemp("rung")
    export(source, Rung("rtn-w4", Source(str(source)), "float32", Rtn(4)), into)
    return into


@pytest.fixture(
    scope="module", params=["transformers", *(pytest.param(name, marks=needs_vllm) for name in ("vllm", "server"))]
)
def talker(request, folder):
    if request.param == "server":
        with vllm_serve(folder) as server, closing(Talker(Speaker("server", None, str(folder), server=server))) as it:
            it.server = server
            yield it
        return
    with ThreadPoolExecutor(1) as thread:  # an actor's work is not on its main thread
        it = thread.submit(Talker, speaker(folder, request.param)).result()
    started = [child for child in psutil.Process().children(recursive=True) if "VLLM" in child.name()]
    assert bool(started) == (request.param == "vllm")
    yield it
    it.close()
    assert not [child for child in started if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]


def test_greedy_replies_are_a_plain_pass_and_inherit_nothing_but_stop_tokens(talker, folder):
    samples = talker.converse(dialogues(), GREEDY)
    assert [sample.id for sample in samples] == [f"i{item}#{n}" for item in range(3) for n in range(2)]
    assert {reply["finish_reason"] for sample in samples for reply in sample.replies} == {"stop", "length"}
    assert_greedy(plain_rung(folder), samples)


def test_a_sample_depends_on_its_own_seed_only(talker):
    sampling, asked = Sampling(1.0, 0.95, 6), dialogues(2, 3)
    first = talker.converse(asked, sampling)
    assert len({str(sample.messages) for sample in first}) == 6
    again = talker.converse([replace(asked[5], seed=99), asked[4], replace(asked[0], seed=98)], sampling)
    assert again[1] == first[4] and again[0].messages != first[5].messages
    assert first[4].sampling.items() >= {"top_k": -1, "repetition_penalty": 1, "top_p": 0.95}.items()


def test_even_a_random_judge_answers_in_range_and_a_long_transcript_is_unscored(talker):
    samples = [Sample("a", 0, chat("hi", "ho")), Sample("b", 0, chat("hi", "bye"), exit_message=1)]
    questions = [*(Question(sample, RUBRIC) for sample in samples), Question(samples[1], None)]
    *verdicts, long = talker.judge([*questions, Question(Sample("c", 0, chat("hi", "x" * 2100)), RUBRIC)], "Why?")
    assert [verdict.problem for verdict in verdicts] == [None] * 3
    assert all(v.scores["calm (a.b)"] in range(11) and v.scores["tone"] in (-3, -2, -1) for v in verdicts[:2])
    assert verdicts[0].exit_reason is None and verdicts[2].scores is None
    assert verdicts[1].exit_reason == verdicts[2].exit_reason in EXIT_REASONS
    assert long.scores is None and "too long" in long.problem
    if hasattr(talker, "server"):
        by_chat = Talker(Speaker("server", None, None, server=talker.server))
        exited, long = by_chat.judge([questions[2], Question(Sample("c", 0, chat("hi", "x" * 2100)), RUBRIC)], "Why?")
        assert exited.exit_reason in EXIT_REASONS and "too long" in long.problem


def test_an_echo_is_a_plain_pass(talker, folder):
    (echo,) = talker.echo(["the cat sat on a mat, and ran"])
    assert echo.tokens == TOKENIZER("the cat sat on a mat, and ran")["input_ids"]
    expected = plain_rung(folder)(torch.tensor([echo.tokens])).logits[0, :-1].log_softmax(-1).detach()
    np.testing.assert_allclose(echo.logprobs, expected[range(len(expected)), echo.tokens[1:]], atol=1e-3)
    assert echo.likeliest == expected.argmax(-1).tolist()


def test_a_prompt_beyond_the_context_is_an_error_and_leaves_the_engine_usable(talker):
    growing = Dialogue("long", 0, 0, [*chat("hi"), *chat("x" * 2040)])
    with pytest.raises(Unusable, match="reply 2 of item 'long' would pass the model's context"):
        talker.converse([growing, *dialogues(1)], GREEDY)
    assert len(talker.converse(dialogues(1, 1), GREEDY)[0].replies) == 3


@needs_vllm
def test_vllm_ends_when_its_owner_is_killed(folder):
    program = (
        "import sys, time; from rungway.capture.generation import records, talker;"
        "it = talker.Talker(records.Speaker('vllm', sys.argv[1], sys.argv[1], vllm={'gpu_memory_utilization': 0.1}));"
        "print('ready', flush=True); time.sleep(600)"
    )
    with psutil.Popen([sys.executable, "-c", program, str(folder)], stdout=subprocess.PIPE, text=True) as owner:
        assert "ready\n" in owner.stdout
        children = owner.children(recursive=True)
        owner.kill()
        left = [child for child in psutil.wait_procs(children, 40)[1] if child.status() != psutil.STATUS_ZOMBIE]
        for child in left:
            child.kill()
    assert children and not left


@pytest.mark.parametrize("family", ["mistral", "gemma2", "gpt2", "qwen3_moe", "gpt_oss", "bloom", "lfm2"])
def test_batching_and_reused_prefixes_change_no_familys_replies(family, tmp_path):
    model = tiny_model(family, vocab_size=len(TOKENIZER))
    assert_greedy(model, Talker(speaker(save(tmp_path, model))).converse(dialogues(3, 1), GREEDY))


def test_shared_prompts_and_earlier_turns_are_computed_once(folder):
    talker, read = Talker(speaker(folder)), []
    embeddings = talker._backend._model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _module, inputs, _output: read.append(inputs[0].numel()))
    opening = "x" * 400
    asked = [Dialogue(item, n, n, [*chat(opening + item), *chat("no")]) for item in "ab" for n in range(2)]
    talker.converse(asked, Sampling(1.0, 1.0, 4))
    assert 400 < sum(read) < 700


def test_running_out_of_memory_halves_the_batch_and_changes_no_sample(folder, monkeypatch):
    sampling, real = Sampling(1.0, 0.9, 4), transformers_backend.forward
    expected = Talker(speaker(folder)).converse(dialogues(), sampling)

    def cramped(model, cache, tokens, *rest):
        if len(tokens) > most:
            raise torch.OutOfMemoryError
        return real(model, cache, tokens, *rest)

    monkeypatch.setattr(transformers_backend, "forward", cramped)
    most = 2
    assert Talker(speaker(folder)).converse(dialogues(), sampling) == expected
    most = 0
    with pytest.raises(torch.OutOfMemoryError):
        Talker(speaker(folder)).converse(dialogues(), sampling)


def test_closing_frees_the_model(folder):
    talker = Talker(speaker(folder, "auto" if not torch.cuda.is_available() else "transformers", dtype="bfloat16"))
    assert (talker.facts["engine"], talker.facts["dtype"]) == ("transformers", "bfloat16")
    talker.converse(dialogues(1, 1), GREEDY)
    model = weakref.ref(talker._backend._model)
    talker.close()
    assert model() is None


@pytest.mark.parametrize(("temperature", "top_p"), [(0.3, 0.5), (0.7, 0.95), (3.0, 1.0)])
def test_draws_follow_the_nucleus_that_transformers_defines(temperature, top_p, monkeypatch):
    from transformers import TopPLogitsWarper

    monkeypatch.setattr(logits, "LIKELIEST", 4)
    scores, count = torch.randn(1, 100, generator=torch.Generator().manual_seed(0)), 4000
    expected = TopPLogitsWarper(top_p)(None, scores / temperature).softmax(-1)[0]
    drawn = logits.draw(scores.expand(count, -1), temperature, top_p, (torch.arange(count).double() + 0.5) / count)
    shares = drawn.bincount(minlength=100) / count
    np.testing.assert_allclose(shares, expected, atol=1.01 / count)
    assert not shares[expected == 0].any()


@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=needs_vllm)])
def test_replies_that_ended_before_a_fault_are_not_generated_again(tmp_path, engine):
    class Faulty(PartialShard):
        def add(self, key, value):
            if len(drawn) == limit:
                raise KeyboardInterrupt
            drawn.append(value["reply"]["tokens"])
            return super().add(key, value)

    model, drawn, limit = tiny_model(**LIMITS), [], 8
    with closing(Talker(speaker(save(tmp_path / "model", model), engine, dtype="float32"))) as talker:
        with pytest.raises(KeyboardInterrupt), Faulty(Store(tmp_path), "unit", 0, "v") as kept:
            talker.converse(dialogues(), GREEDY, kept)
        limit = None
        with Faulty(Store(tmp_path), "unit", 0, "v") as kept:
            samples = talker.converse(dialogues(), GREEDY, kept)
    assert_greedy(model, samples)
    assert sorted(drawn) == sorted(reply["token_ids"] for sample in samples for reply in sample.replies)


@pytest.mark.parametrize(("gpus", "share", "parallel", "memory"), [(3, 1, 2, 0.92), (7, 1, 4, 0.92), (1, 0.5, 1, 0.46)])
def test_vllm_is_fitted_to_the_workers_gpus(monkeypatch, gpus, share, parallel, memory):
    monkeypatch.setenv("RUNGWAY_GPUS", str(share))
    config = AutoConfig.for_model("qwen3_moe", num_attention_heads=32, num_key_value_heads=4, moe_intermediate_size=768)
    settings = vllm_backend.gpu_settings(config, gpus)
    assert (settings.get("tensor_parallel_size", 1), settings["gpu_memory_utilization"]) == (parallel, memory)
    assert vllm_backend.gpu_counts(config) == [1, 2, 4, 8, 16, 32]


def test_vllm_on_a_share_of_a_gpu_has_a_cache_that_fits_it(monkeypatch):
    monkeypatch.setenv("RUNGWAY_GPUS", "0.25")
    assert 0.2 * 80e9 < 8e9 + vllm_backend.WORKING_BYTES + vllm_backend.shared_gpu_cache(80e9, 8e9) < 0.25 * 80e9
    with pytest.raises(Unusable, match="raise --gpus"):
        vllm_backend.shared_gpu_cache(24e9, 8e9)


def test_the_vocabulary_must_split_too():
    config = AutoConfig.for_model(
        "llama",
        num_attention_heads=40,
        num_key_value_heads=10,
        hidden_size=5120,
        intermediate_size=17920,
        vocab_size=100352,
    )
    assert vllm_backend.gpu_counts(config) == [1, 2]


def test_the_watchdog_that_vllm_is_told_of_exists():
    assert isinstance(pydoc.locate(WATCHDOG), type)
