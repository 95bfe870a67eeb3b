"""`capture_activations`, and configs given as dicts."""

import copy
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from steered import plain_steering, unit_vector
from tiny import (
    chat,
    plain_pooled,
    plain_spans,
    plain_states,
    plain_turns,
    random_chats,
    relative_errors,
    tiny_model,
    tiny_multimodal,
    tiny_tokenizer,
)
from transformers import AutoModelForCausalLM
from workspace import Workspace

from rungway import jobs
from rungway.capture import proof
from rungway.jobs import InputError, capture_activations
from rungway.scripts.benchmarks.testbed import RayCluster

TOKENIZER = tiny_tokenizer()
CHATS = random_chats(3)[::-1]
CALMER = {"name": "calmer", "rung": "fp32", "steer": {"direction": "calm", "layer": 1, "strength": 4}}
KEYS = {
    "rungs": ["fp32", "rtn-w4", "bf16", CALMER],
    "layers": [1, 2],
    "sites": ["mlp"],
    "pooling": ["last"],
    "outputs": True,
    "shard_size": 7,
}


def captured(model, chats=CHATS, **keys):
    return capture_activations(model, chats, **{"tokenizer": TOKENIZER, "layers": [1]} | keys)


def state_of(model):
    """Every attribute of every module, and the tensors' memory and values."""
    tensors = [*model.parameters(), *model.buffers()]
    return {
        "modules": [
            (name, id(module), {key: copy.copy(x) if isinstance(x, dict) else repr(x) for key, x in attributes.items()})
            for name, module in model.named_modules()
            for attributes in [{key: x for key, x in vars(module).items() if key not in ("_parameters", "_buffers")}]
        ],
        "tensors": [(id(x), x.data_ptr(), x.dtype, x.requires_grad, x.tolist()) for x in tensors],
        "config": copy.deepcopy(vars(model.config)),
        "torch": (torch.is_grad_enabled(), torch.get_num_threads(), torch.get_rng_state().tolist()),
    }


def assert_equals_plain(data, model, chats=CHATS, tolerance=1e-4):
    turns = plain_turns(model, TOKENIZER, chats, data.layer.values)
    assert list(zip(data.conversation_id.values, data.message_index.values, strict=True)) == list(turns)
    assert relative_errors(data.pooled.values[0], np.stack([x.mean(0) for x in turns.values()])).max() < tolerance


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("notebook"), items=3, directions={"calm": "pairs.jsonl"}, **KEYS)
    space.run()
    return space


@pytest.mark.parametrize("loaded", [True, False])
def test_it_gives_a_sweeps_very_numbers_and_leaves_a_model_as_it_was(space, loaded):
    model = AutoModelForCausalLM.from_pretrained(space.model, attention_dropout=0.5).train()
    model.model.norm.requires_grad_(False)
    before = state_of(model)
    given = {"model": model, "tokenizer": TOKENIZER} if loaded else {"model": space.model}
    data = capture_activations(**given, chats=space.chats, directions={"calm": space.pairs}, **KEYS)
    assert state_of(model) == before

    run = jobs.open_run(space.out)
    assert list(data.rung.values) == run.rungs
    xr.testing.assert_equal(data.direction_vector.sel(direction="calm", drop=True), run.direction("calm"))
    for rung in run.rungs:
        store = run.activations(rung=rung).assign(mlp_last=run.activations(rung=rung, site="mlp")["last"])
        found, expected = (x.sortby(["conversation_id", "message_index"]) for x in (data.sel(rung=rung), store))
        for name in ("pooled", "last", "mlp_last", "projection", "kl", "nll", "item", "span_end"):
            np.testing.assert_array_equal(found[name], expected[name], f"{rung}: {name}")


@pytest.mark.parametrize("family", ["gemma2", "gpt2", "bloom"])
def test_turns_come_in_the_order_of_the_chats_and_equal_plain_hooks(family):
    model = tiny_model(family)
    data = captured(model, layers="all")
    assert data.pooled.dims == ("rung", "turn", "layer", "hidden")
    assert_equals_plain(data, model)


def test_a_multimodal_model_and_one_without_a_head():
    model = tiny_multimodal("gemma3")
    assert_equals_plain(captured(model), model)
    model = tiny_model()
    assert_equals_plain(captured(model.model), model)
    with pytest.raises(InputError, match="it has no head, which `outputs` needs"):
        captured(model.model, outputs=True)


def test_another_dtype_is_what_the_checkpoint_would_give(tmp_path):
    """Gemma scales its embeddings by a constant, which a model that was loaded in bf16 holds rounded."""
    tiny_model("gemma3_text", hidden_size=72).bfloat16().save_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert list(captured(model).rung.values) == ["bf16"]
    assert_equals_plain(captured(model, rungs="fp32"), AutoModelForCausalLM.from_pretrained(tmp_path, dtype="float32"))


def test_strings_lists_of_messages_and_a_data_frame():
    model = tiny_model()
    texts = ["the cat sat", "a mat", "the cat sat"]
    data = captured(model, texts, layers=np.arange(2))
    replays = [(tokens, [(1, len(tokens))]) for tokens in TOKENIZER(texts)["input_ids"]]
    assert relative_errors(data.pooled.values[0], plain_pooled(model, replays, [0, 1])).max() < 1e-4
    rows = captured(model)
    xr.testing.assert_equal(captured(model, pd.DataFrame(CHATS)), rows)
    np.testing.assert_array_equal(captured(model, (row["messages"] for row in CHATS)).pooled, rows.pooled)


def test_the_choice_of_tokens_and_a_rows_own_fields():
    model = tiny_model()
    rows = [{"messages": chat("the cat", "sat"), "tone": "calm"}, {"messages": chat("a", "mat"), "tone": "upset"}]
    data = captured(model, rows, spans="all", pooling="prompt_end")
    assert list(data.tone.values) == ["calm", "calm", "upset", "upset"]
    tokens, spans = plain_spans(TOKENIZER, rows[1]["messages"])
    expected = plain_states(model, tokens, [1])[spans[1][0] - 1]
    assert relative_errors(data.prompt_end.values[0, 3], expected).max() < 1e-4


def test_a_direction_may_be_a_tensor():
    model = tiny_model()
    data = captured(model, rungs=["fp32", CALMER], layers=[2], directions={"calm": 3 * torch.tensor(unit_vector())})
    plain_steering(model, 1, unit_vector(), 4)
    assert_equals_plain(data.sel(rung=["calmer"]), model)


def test_a_users_hooks_apply_and_stay(tmp_path):
    model = tiny_model()
    plain_steering(model, 0, unit_vector(), 5)
    before = state_of(model)
    data = captured(model)
    assert state_of(model) == before
    assert_equals_plain(data, model)
    with pytest.raises(InputError, match=r"a hook on model\.layers\.0, which a stored run could not record"):
        captured(model, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_hook_that_depends_on_the_position_sees_each_chat_alone():
    def steer_last_token(_module, _inputs, output):
        return torch.cat([output[:, :-1], output[:, -1:] + 3], 1)

    model = tiny_model()
    model.model.layers[0].register_forward_hook(steer_last_token)
    assert_equals_plain(captured(model), model)


@pytest.mark.parametrize(
    ("name", "key", "value"), [("layers.1.mlp", "act_fn", torch.nn.ReLU()), ("layers.0.self_attn", "scaling", 0.5)]
)
def test_an_edit_that_a_checkpoint_would_lose_is_refused_for_a_stored_run(tmp_path, name, key, value):
    model = tiny_model()
    setattr(model.model.get_submodule(name), key, value)
    with pytest.raises(InputError, match=f"{name}.{key} was changed in memory"):
        captured(model, out=tmp_path / "out")


def test_the_engine_is_proved_once_for_models_alike():
    with mock.patch.object(proof.PlainPass, "prove_capture") as prove:
        for seed in range(2):
            captured(tiny_model(seed=seed, intermediate_size=40))
    assert prove.call_count == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_or_an_error_is_raised_as_it_is_and_harms_nothing(error):
    model = tiny_model().train()
    longest = max(len(plain_spans(TOKENIZER, row["messages"])[0]) for row in CHATS)

    def stop_in_the_real_pass(_module, _inputs, output):
        if longest - 2 <= output.shape[1] <= longest:
            raise error

    model.model.layers[1].register_forward_hook(stop_in_the_real_pass)
    before = state_of(model)
    with pytest.raises(error):
        captured(model, rungs=["rtn-w4"])
    assert state_of(model) == before


def test_with_out_it_is_a_run_that_resumes(tmp_path):
    model = tiny_model()
    # As in a notebook: transformers leaves hooks of its own, and a tensor with a gradient cannot be deep-copied.
    model.model.kept = model(torch.tensor([[3, 4]]), output_hidden_states=True).hidden_states[1]
    before = state_of(model)
    keys = {"out": tmp_path / "out", "progress": False}
    xr.testing.assert_equal(captured(model, **keys), captured(model))
    assert state_of(model) == before
    chunk = tmp_path / "out/activations/chats/fp32.zarr/pooled/c/0/0/0"
    written = chunk.stat().st_mtime_ns
    assert captured(model, rungs=["fp32", "rtn-w4"], **keys).sizes["rung"] == 2
    assert chunk.stat().st_mtime_ns == written
    with pytest.raises(InputError, match="has changed since: the model's weights"):
        captured(tiny_model(seed=1), **keys)


@pytest.mark.slow
def test_with_an_address_a_cluster_captures_a_loaded_model(tmp_path):
    """In a process of its own, since a process can use only one Ray."""
    program = (
        "import runpy, sys; names = runpy.run_path(sys.argv[1]); "
        "names['captured'](names['tiny_model'](), out=sys.argv[2], address=sys.argv[3], gpus=0)"
    )
    with RayCluster({}, jobs_api=False) as cluster:
        cluster.add_node()
        variables = os.environ | cluster.client | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-c", program, __file__, tmp_path / "out", cluster.address]
        subprocess.run(command, env=variables, check=True)
    assert_equals_plain(captured(tiny_model(), out=tmp_path / "out", progress=False), tiny_model())
    assert "Each worker gets" in "".join(path.read_text() for path in tmp_path.glob("out/job/logs/**/*.log"))
    assert not list(tmp_path.glob("out/loaded-model*"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tokenizer": None}, "needs `tokenizer=`"),
        ({"model": "model"}, "`tokenizer` is for a loaded model"),
        ({"model": torch.nn.Linear(1, 1)}, "a Linear is not a model of transformers"),
        ({"layer": 1}, "^capture_activations: layer: unknown key; did you mean 'layers'"),
        ({"layers": [3]}, "the model has no layer 3"),
        ({"chats": []}, "chats: it is empty"),
        ({"chats": {"messages": chat("a", "b")}}, "give a list of transcript rows"),
        ({"chats": "the cat sat"}, "chats: there is no file the cat sat; put a text in a list"),
        ({"chats": ["a", {"messages": [{"role": "nobody", "content": "a"}]}]}, "^chats, entry 2: .*nobody"),
        ({"chats": ["a", {"text": "b", "when": object()}]}, "chats, entry 2: it holds a object"),
        ({"directions": {"calm": np.ones(5)}}, "directions: calm: its array: "),
        ({"directions": {"calm": [{"text": "a"}]}}, "^the pairs of calm, entry 1: a contrast needs"),
        ({"placebos": 3}, "placebos: .* add `out`"),
        ({"address": "127.0.0.1:9"}, "address: it needs `out`"),
    ],
)
def test_bad_input_is_named_by_its_argument(keys, message):
    with pytest.raises(InputError, match=message) as refusal:
        captured(**{"model": tiny_model()} | keys)
    assert ".tmp" not in str(refusal.value)


def test_a_dict_is_the_same_config_as_its_file(space, monkeypatch):
    monkeypatch.chdir(space.folder)
    config = space.config | {"model": Path("model"), "layers": range(1, 3), "kind": "Capture"}
    given = copy.deepcopy(config)
    assert jobs.plan(config) == jobs.plan(space.path)
    assert jobs.run(config, space.out, progress=False) == jobs.open_run(space.out).results
    assert config == given
    with pytest.raises(InputError, match=r"^the config: rungs\.1: 'int4' is not a rung"):
        jobs.plan(config | {"rungs": ["fp32", "int4"]})


def test_a_simulation_from_a_dict_finds_its_model_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text("def simulate(rng):\n    return {'x': rng.random()}\n")
    config = {"kind": "simulation", "model": "own.py:simulate", "replications": 5}
    assert jobs.run(config, "out", in_process=True, progress=False)["cells"]
