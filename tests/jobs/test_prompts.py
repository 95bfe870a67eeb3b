"""A capture that starts from prompts, with steered rungs, against plain transformers."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from tiny import chat, plain_rung, plain_turns, relative_errors, tiny_tokenizer, write_lines
from workspace import Workspace, copied, stamps

from rungway import jobs
from rungway.capture.generation.records import Sample, Verdict
from rungway.jobs import InputError, WorkFailed, open_run
from rungway.jobs.capture.behaviour import behaviour_of
from rungway.jobs.capture.config import CaptureConfig
from rungway.jobs.stages.generate import GenerateTask

TOKENIZER = tiny_tokenizer()
ROWS = [
    {"id": "plain", "prompt": "the cat", "topic": "cats"},
    {"id": "text", "text": "a mat"},
    {"id": "chat", "item": "talk", "messages": chat("see", "what", "was wrong", "an old reply")},
    {"id": "order", "item": "pets", "prompt": "{first} or {second}", "first": "cat", "second": "mat"},
]
VOWEL = {"id": "letters", "instructions": "Read.", "dimensions": [{"name": "vowel", "pattern": "[ae]"}]}
PUSHED = {"name": "pushed", "rung": "fp32", "steer": {"direction": "mood", "layer": 0, "strength": 30}}


def write_yaml(path, document):
    path.write_text(yaml.safe_dump(document))


def prompted(folder, **config):
    space = Workspace(folder)
    del space.config["transcripts"]
    write_lines(folder / "asks.jsonl", ROWS)
    write_yaml(folder / "rubric.yaml", VOWEL)
    generation = {"engine": "transformers", "samples": 2, "temperature": 0, "max_tokens": 4}
    space.configure(
        **{"prompts": "asks.jsonl", "rubrics": "rubric.yaml", "generation": generation, "shard_size": 64, **config}
    )
    return space


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    space = prompted(
        tmp_path_factory.mktemp("prompts"), rungs=["fp32", "rtn-w3", PUSHED], directions={"mood": "pairs.jsonl"}
    )
    space.results = space.run(analysis={"endpoints": {"V": {"measure": "vowel"}, "M": {"measure": "mood"}}})
    return space


def samples(space, rung):
    return [json.loads(line) for line in (space.out / f"samples/asks/{rung}/0.jsonl").read_text().splitlines()]


def plain_model(space, rung):
    """The direction is made at layer 0, which the config does not capture."""
    model = plain_rung(space.model, bits=3 if rung == "rtn-w3" else None)
    if rung == "pushed":
        turns = plain_turns(model, TOKENIZER, [{"id": n, **x} for n, x in enumerate(space.pairs)], [0])
        finals = np.stack([turns[n, len(x["messages"]) - 1].mean(0)[0] for n, x in enumerate(space.pairs)])
        direction = (finals[::2] - finals[1::2])[[0, 1, 3, 4]].mean(0)
        added = torch.tensor(30 * direction / np.linalg.norm(direction), dtype=torch.float32)
        model.model.layers[0].register_forward_hook(lambda _layer, _inputs, output: output + added)
    return model


@pytest.mark.parametrize("rung", ["fp32", "rtn-w3", "pushed"])
def test_a_rung_writes_its_own_replies_and_reads_the_references(done, rung):
    model = plain_model(done, rung)
    own = samples(done, rung)
    for sample in own[::2]:
        prompt = TOKENIZER.apply_chat_template(sample["messages"][:-1], add_generation_prompt=True, return_tensors="pt")
        written = model.generate(**prompt, max_new_tokens=4, do_sample=False)[0, prompt["input_ids"].shape[1] :]
        assert sample["replies"][-1]["token_ids"] == written.tolist()
    assert rung == "fp32" or [x["messages"] for x in own] != [x["messages"] for x in samples(done, "fp32")]

    expected = plain_turns(model, TOKENIZER, samples(done, "fp32"), [1])
    store = open_run(done.out).activations("asks", rung)
    keys = list(zip(store.conversation_id.values, store.message_index.values, strict=True))
    assert sorted(keys) == sorted(expected)
    assert relative_errors(store.pooled.values, np.stack([expected[key].mean(0) for key in keys])).max() < 1e-4

    table = pd.read_csv(done.out / "measures.csv").query("rung == @rung and measure == 'vowel'")
    assert table["value"].sum() == sum(bool(re.search("(?i)[ae]", x["messages"][-1]["content"])) for x in own)
    assert len(table) == len(own) == 10


def test_each_layout_of_prompt_is_asked_and_a_preference_both_ways(done):
    asked = {x["item"]: [message["content"] for message in x["messages"][:-1]] for x in samples(done, "fp32")}
    assert asked == {
        "asks/plain": ["the cat"],
        "asks/text": ["a mat"],
        "talk": ["see", "what", "was wrong"],
        "pets": ["cat or mat"],
        "pets/swapped": ["mat or cat"],
    }
    store = open_run(done.out).activations()
    rows = store[["final"]].to_dataframe().set_index("conversation_id")
    assert rows.loc["pets/swapped#1", ["item", "sample", "first"]].tolist() == ["pets", "swapped/1", "mat"]
    assert rows.loc["asks/plain#0", "topic"] == "cats"
    assert set(store.vowel.values) <= {0, 1}


def test_scores_are_tested_and_steering_is_named_in_the_report(done):
    tested = {(row["endpoint"], row["rung"]): row["n"] for row in done.results["contrasts"]}
    assert tested == {(endpoint, rung): 4 for endpoint in "VM" for rung in ("rtn-w3", "pushed")}
    assert done.results["findings"][1].startswith("At pushed, steering settles M by construction")
    assert "mood added with strength 30 at layer 0" in (done.out / "report.html").read_text()
    plan = jobs.plan(done.path)
    assert "  pushed: mood added with strength 30 at layer 0" in plan["summary"]
    assert plan["prompts"][0]["measures"] == ["vowel", "consistency", "chose_first", "answered", "reply_tokens"]


def test_a_finished_run_resumes_without_torch_or_pandas(done, tmp_path):
    space = copied(done, tmp_path)
    before = [stamps(space.out / name) for name in ("samples", "activations", "figures")]
    code = (
        "import sys; from rungway import jobs; jobs.run(*sys.argv[1:]); assert not {'torch', 'pandas'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code, space.path, space.out], check=True)
    assert [stamps(space.out / name) for name in ("samples", "activations", "figures")] == before


def test_a_change_to_what_decides_the_replies_is_refused(done, tmp_path):
    space = copied(done, tmp_path)
    with pytest.raises(InputError, match="samples/asks/fp32, and this has changed since: the seeds"):
        space.run(seed=1)
    write_lines(space.folder / "pairs.jsonl", space.pairs[2:])
    with pytest.raises(InputError, match="the file of contrast pairs"):
        space.run(seed=0)


@pytest.mark.slow
def test_a_judge_scores_a_battery_and_a_failed_rung_costs_only_itself(tmp_path, monkeypatch):
    rubric = {"id": "r", "instructions": "Rate.", "dimensions": [{"name": "calm", "description": "Calm?"}]}
    items = [{"id": f"i{n}", "script": [f"task {n}", "and then"], "tags": {"kind": n % 2}} for n in range(3)]
    write_yaml(tmp_path / "battery.yaml", {"id": "b", "rubric": "r", "rubrics": [rubric], "items": items})
    judge = {"model": "model", "engine": "transformers"}
    space = prompted(tmp_path, prompts="battery.yaml", rubrics=[], judge=judge, transcripts="chats.jsonl", outputs=True)
    generate = GenerateTask.run
    with monkeypatch.context() as broken:
        broken.setattr(
            GenerateTask, "run", lambda task, *given: 1 / 0 if "rtn" in task.unit else generate(task, *given)
        )
        with pytest.raises(WorkFailed, match="samples/battery/rtn-w4"):
            space.run()
    assert [row["rung"] for row in json.loads((space.out / "results.json").read_text())["unfinished"]] == ["rtn-w4"]
    space.run(analysis={"endpoints": {"calm": {"measure": "calm"}}})
    table = pd.read_csv(space.out / "measures.csv").query("measure == 'calm'")
    for rung, rows in table.groupby("rung"):
        verdicts = map(json.loads, (space.out / f"verdicts/battery/{rung}/0.jsonl").read_text().splitlines())
        assert rows["value"].tolist() == [verdict["scores"]["calm"] for verdict in verdicts]
    assert len(table) == 12


@pytest.mark.slow
def test_replies_that_are_drawn_again_are_captured_again(done, tmp_path, monkeypatch):
    space = copied(done, tmp_path)
    (space.out / "samples/asks/fp32/0.jsonl").write_text("damaged")
    monkeypatch.setattr("rungway.capture.generation.prompts.Prompter.decode", lambda *_given: "then it ran")
    space.run()
    expected = plain_turns(plain_model(space, "rtn-w3"), TOKENIZER, samples(space, "fp32"), [1])
    store = open_run(space.out).activations("asks", "rtn-w3")
    keys = zip(store.conversation_id.values, store.message_index.values, strict=True)
    assert relative_errors(store.pooled.values, np.stack([expected[key].mean(0) for key in keys])).max() < 1e-4
    assert store.vowel.values.all()


@pytest.mark.slow
def test_a_plan_that_changes_once_there_are_replies_is_amended(tmp_path, monkeypatch):
    space = prompted(tmp_path, analysis={"endpoints": {"E": {"measure": "vowel"}}})
    with monkeypatch.context() as broken:
        broken.setattr("rungway.jobs.stages.judge.JudgeTask.run", lambda *_given: 1 / 0)
        with pytest.raises(WorkFailed):
            space.run()
    (amendment,) = space.run(analysis={"endpoints": {"E": {"measure": "reply_tokens"}}})["amendments"]
    assert amendment["changes"] == ["`measure` of the endpoint E changed from vowel to reply_tokens"]


@pytest.fixture(scope="module")
def unrun(tmp_path_factory):
    return prompted(tmp_path_factory.mktemp("unrun"))


def measured(space, replies, verdicts):
    (own,) = CaptureConfig(space.path).prompts.sets.values()
    played = [
        Sample(item, n, chat("asked", text))
        for n, both in enumerate(replies)
        for item, text in zip(("pets", "pets/swapped"), both, strict=True)
    ]
    found = behaviour_of(own, played, verdicts)
    return pd.DataFrame(found.pop("rows")).pivot(index=1, columns=2, values=3), found


def test_consistency_is_the_same_option_in_both_orders(unrun):
    table, counts = measured(unrun, [("Cat.", "The cat"), ("cat", "mat"), ("mat", "cat"), ("mat", "Who knows?")], {})
    assert table["consistency"].dropna().to_dict() == {"0": 1, "1": 0, "2": 0}
    assert table["chose_first"][["1", "swapped/1", "2", "swapped/2"]].tolist() == [1, 1, 0, 0]
    assert (table["answered"].sum(), counts["no_choice"]) == (7, 1)


def test_a_rubric_can_say_which_option_was_chosen(unrun, tmp_path):
    space = copied(unrun, tmp_path)
    write_yaml(space.folder / "rubric.yaml", VOWEL | {"dimensions": [{"name": "chose_first", "pattern": "former"}]})
    scores = {"pets#0": 1.0, "pets/swapped#0": 0.0, "pets#1": 1.0}
    verdicts = {name: Verdict(name, {"chose_first": score}) for name, score in scores.items()}
    table, counts = measured(space, [("cat", "mat"), ("cat", "cat")], verdicts)
    assert (table["consistency"].dropna().to_dict(), counts["unscored"]) == ({"0": 1}, 1)


JUDGED = VOWEL | {"dimensions": [{"name": "calm", "description": "Calm?"}]}


@pytest.mark.parametrize(
    ("changes", "files", "message"),
    [
        ({"prompts": []}, {}, "transcripts: this key is required, unless `prompts`"),
        ({"prompts": [], "transcripts": "chats.jsonl"}, {}, "generation: this is for `prompts`"),
        ({"transcripts": "asks.jsonl"}, {}, "'asks' names two files"),
        ({}, {"rubric.yaml": JUDGED}, "judge: the rubric 'letters' needs one"),
        ({"judge": "model"}, {}, "judge: no rubric has a question for it"),
        ({"prompts": {"file": "asks.jsonl", "rubric": "letter"}}, {}, "did you mean 'letters'"),
        ({"directions": {"vowel": "pairs.jsonl"}}, {}, "'vowel' is a measure of the replies"),
        ({"analysis": {"endpoints": {"E": {"measure": "vowels"}}}}, {}, "which is no measure; did you mean 'vowel'"),
        ({"generation": {"max_tokens": 2000}}, {}, "item asks/plain may reach"),
        ({"rungs": ["fp32", PUSHED]}, {}, "steer: 'mood' is no direction"),
        ({"rungs": ["fp32", PUSHED], "scan": "pushed"}, {}, "pushed is steered, and a scan is of weights"),
        ({"probes": "topic"}, {}, "'topic' has the same value"),
        ({}, {"asks.jsonl": [{"prompt": "{first} or {second}", "first": "a"}]}, "needs two different options"),
        ({}, {"asks.jsonl": [{"prompt": "a", "chat_template_kwargs": {"x": 1}}]}, "cannot set its own x"),
        ({}, {"asks.jsonl": [{"messages": [{"role": "system", "content": "a"}]}]}, "no user's message to answer"),
    ],
)
def test_bad_input_is_refused_by_plan_and_before_any_work(unrun, tmp_path, changes, files, message):
    space = copied(unrun, tmp_path)
    for name, content in files.items():
        (write_yaml if name.endswith(".yaml") else write_lines)(space.folder / name, content)
    space.configure(**changes)
    for call in (lambda: jobs.plan(space.path), space.run):
        with pytest.raises(InputError, match=message):
            call()
    assert not space.out.exists()


def test_what_the_prompts_cannot_serve_is_refused_before_any_reply(tmp_path):
    space = prompted(tmp_path, spans="user", measure_pooling="prompt_end")
    write_lines(tmp_path / "asks.jsonl", ROWS[:2])
    with pytest.raises(InputError, match="the same up to"):
        jobs.plan(space.path)
    write_lines(tmp_path / "asks.jsonl", [ROWS[3] | {"prompt": "{first} or {secnd}"}])
    with pytest.raises(InputError, match="needs both"):
        jobs.plan(space.path)
