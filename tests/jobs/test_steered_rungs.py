"""Steered rungs in a config: what is captured and generated, what is loaded, and what is refused."""

import json
from unittest import mock

import numpy as np
import pytest
import torch
from steered import plain_greedy, plain_steering, unit_vector
from tiny import chat, plain_rung, plain_spans, plain_turns, relative_errors, save_tiny, tiny_tokenizer
from workspace import Workspace, copied

from rungway import jobs
from rungway.capture import capturer
from rungway.capture.generation import transformers_backend
from rungway.capture.generation.records import Dialogue
from rungway.cluster.errors import InputError
from rungway.cluster.job import Job
from rungway.cluster.options import Options
from rungway.cluster.placement import Needs
from rungway.jobs.inputs.engine_specs import GenerationSpec
from rungway.jobs.inputs.model_spec import SubjectSpec
from rungway.jobs.stages.export import export_units
from rungway.jobs.stages.generate import GenerateStage, steering_notes
from rungway.jobs.stages.stored import echoes_of, samples_of
from rungway.jobs.stages.subject import Subject
from rungway.jobs.stages.worker import StageWorker


def steered(name, rung="fp32", **steer):
    return {"name": name, "rung": rung, "steer": {"direction": "calm", "layer": 1, **steer}}


RUNGS = [
    "fp32",
    steered("rounded", "rtn-w4", strength=4),
    steered("calmer", strength=4),
    steered("without", layer=-2, ablate=True),
    {"name": "tuned", "checkpoint": "other", "steer": {"direction": "calm", "layer": 1, "strength": -3}},
]
PLAIN = {
    "fp32": ("model", None, 0),
    "rounded": ("model", 4, 4),
    "calmer": ("model", None, 4),
    "without": ("model", None, None),
    "tuned": ("other", None, -3),
}


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    keys = {"layers": [1, 2], "sites": "mlp", "outputs": True, "directions": {"calm": "pairs.jsonl"}}
    space = Workspace(tmp_path_factory.mktemp("steered"), items=3, rungs=RUNGS, **keys)
    save_tiny(space.folder / "other", seed=1)
    with mock.patch.object(capturer, "load_model", wraps=capturer.load_model) as load:
        space.run()
    space.loaded = [call.args[1].name for call in load.call_args_list]
    return space


def plain_model(space, name):
    folder, bits, strength = PLAIN[name]
    model = plain_rung(space.folder / folder, bits=bits)
    plain_steering(model, 1, jobs.open_run(space.out).direction("calm").sel(layer=1), strength)
    return model


def keys_of(store):
    return list(zip(store.conversation_id.values, store.message_index.values, strict=True))


@pytest.mark.parametrize("name", PLAIN)
def test_each_rung_equals_plain_hooks(space, name):
    store = jobs.open_run(space.out).activations(rung=name)
    turns = plain_turns(plain_model(space, name), tiny_tokenizer(), space.chats, [1, 2])
    expected = np.stack([turns[key].mean(0) for key in keys_of(store)])
    assert relative_errors(store.pooled.values, expected).max() < 1e-4


@torch.inference_mode()
def test_so_do_its_outputs_and_sites(space):
    run = jobs.open_run(space.out)
    reference = plain_rung(space.model)
    rung = plain_model(space, "calmer")
    mlp = []
    rung.model.layers[2].mlp.register_forward_hook(lambda _module, _inputs, output: mlp.append(output[0]))
    tokens, spans = plain_spans(tiny_tokenizer(), space.chats[0]["messages"])
    start, end = spans[1]
    p, q = (model(torch.tensor([tokens])).logits[0, start - 1 : end - 1].log_softmax(-1) for model in (reference, rung))
    store = run.activations(rung="calmer")
    turn = keys_of(store).index((space.chats[0]["id"], 1))
    assert store.kl.values[turn] == pytest.approx(float((p.exp() * (p - q)).sum(-1).mean()), rel=1e-3)
    assert store.kl.values[turn] > 1e-3
    found = run.activations(rung="calmer", site="mlp").pooled.sel(layer=2).values[turn]
    assert relative_errors(found, mlp[0][start:end].mean(0).numpy()) < 1e-4


def test_strengths_of_the_same_weights_are_loaded_once(space):
    assert len({"calmer", "without"} & set(space.loaded)) <= 1
    assert space.loaded.count("rounded") == 1


@pytest.mark.parametrize("change", [{"strength": 5}, {"layer": 2, "strength": 4}, {"ablate": True}])
def test_a_stored_rung_cannot_change_its_steering(space, change, tmp_path):
    with pytest.raises(InputError, match=r"chats/calmer, and this has changed since: the rung's `steer`"):
        copied(space, tmp_path).run(rungs=["fp32", steered("calmer", **change)])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rungs": [steered("a", strength=1), "fp32"]}, "the reference, which cannot be steered"),
        ({"rungs": ["fp32", steered("a")]}, "either a `strength` or `ablate: true`"),
        ({"rungs": ["fp32", steered("a", strength=1, ablate=True)]}, "either a `strength`"),
        ({"rungs": ["fp32", steered("a", strength=[1, 2])]}, "give one number"),
        ({"rungs": ["fp32", steered("a", strength=float("nan"))]}, "finite"),
        ({"rungs": ["fp32", steered("a", strength=1, direction="Calm")]}, "did you mean 'calm'"),
        ({"rungs": ["fp32", steered("a", strength=1, layer=3)]}, "a: steer: layer: the model has no layer 3"),
        ({"rungs": ["fp32", steered("a", strength=1, layer=2)], "layers": [1], "outputs": False}, "it steers layer 2"),
        ({"rungs": ["fp32", steered("a", "rtn-w4", strength=1)], "scan": "a"}, "a is steered"),
    ],
)
def test_a_steering_that_cannot_be_done_is_refused_at_plan(space, keys, message, monkeypatch):
    monkeypatch.chdir(space.folder)
    with pytest.raises(InputError, match=message):
        jobs.plan(space.config | keys)


def generating(folder, rungs, **generation):
    subject = Subject(folder / "config.yaml", SubjectSpec(model=str(save_tiny(folder / "model")), rungs=rungs))
    subject.identify_direction("calm", 1, "its fingerprint")
    subject.bind_direction("calm", 1, unit_vector())
    job = Job(folder / "out", "study", StageWorker, Needs(), Options(in_process=True, progress=False))
    return GenerateStage(job, subject, GenerationSpec(temperature=0, max_tokens=6, **generation), 200)


def test_a_ladder_of_strengths_generates_from_one_export_loaded_once(tmp_path):
    strengths = {"rtn-w4": 0, "calmer": 9, "without": None}
    rungs = ["rtn-w4", steered("calmer", "rtn-w4", strength=9), steered("without", "rtn-w4", ablate=True)]
    stage = generating(tmp_path, rungs)
    job = stage.job
    rungs = stage.subject.rungs
    dialogues = [Dialogue(text, 0, 0, chat(text)) for text in ("the cat", "my answer was wrong", "it ran")]
    with job, mock.patch.object(transformers_backend, "read", wraps=transformers_backend.read) as read:
        job.run(export_units(job, stage.subject, rungs))
        job.run([stage.samples_unit(f"samples/c/{x.name}", stage.samples_identity(x, []), x, dialogues) for x in rungs])
        assert read.call_count == 1
        job.run([stage.substrate_unit(rungs[1], ["the cat sat on a mat"])])
    assert [path.name for path in (tmp_path / "out/checkpoints").iterdir()] == ["rtn-w4"]

    tokenizer = tiny_tokenizer()
    model = plain_rung(tmp_path / "model", bits=4)
    prompts = [tokenizer.apply_chat_template(x.script, add_generation_prompt=True)["input_ids"] for x in dialogues]
    replies = {}
    for name, strength in strengths.items():
        replies[name] = [sample.replies[0]["token_ids"] for sample in samples_of(job, "c", name)]
        with plain_steering(model, 1, unit_vector(), strength):
            assert replies[name] == [plain_greedy(model, prompt, 6, tokenizer.eos_token_id) for prompt in prompts]
    assert len(set(map(json.dumps, replies.values()))) == 3

    for (echo,) in echoes_of(job, "calmer"):
        with plain_steering(model, 1, unit_vector(), 9), torch.inference_mode():
            logprobs = model(torch.tensor([echo.tokens])).logits[0, :-1].log_softmax(-1)
        assert echo.logprobs == pytest.approx(logprobs[range(len(logprobs)), echo.tokens[1:]].tolist(), abs=1e-4)


def test_beside_vllm_a_steered_rung_runs_on_transformers_and_a_plan_says_so(tmp_path):
    stage = generating(tmp_path, ["fp32", steered("calmer", strength=1)], engine="vllm")
    engines = [stage.substrate_unit(rung, ["a"]).task.model.speaker.engine for rung in stage.subject.rungs]
    assert engines == ["vllm", "transformers"]
    (note,) = steering_notes(stage.subject, stage.spec)
    assert note.startswith("calmer will run on transformers")
    assert not list(steering_notes(stage.subject, GenerationSpec(engine="transformers")))


def test_a_server_cannot_be_steered(tmp_path):
    servers = {name: {"url": "http://127.0.0.1:9", "model": name} for name in ("fp32", "calmer")}
    stage = generating(tmp_path, ["fp32", steered("calmer", strength=1)], servers=servers)
    with pytest.raises(InputError, match="calmer is steered, which a server cannot do"):
        stage.samples_identity(stage.subject.rungs[0], [])
