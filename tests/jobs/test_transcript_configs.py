"""Transcript and direction files through a whole config, with no Ray."""

import gzip
import json
import shutil
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import yaml
from tiny import CHATML, chat, tiny_tokenizer, write_lines
from transformers import LlamaConfig

from rungway import jobs
from rungway.capture import corpus
from rungway.jobs import InputError
from rungway.jobs.capture import driver
from rungway.jobs.capture.config import CaptureConfig
from rungway.jobs.stages.tokenize import TokenizeStage

CASES = Path(__file__).parents[3] / "shared" / "cases"
TRL = Path(str(distribution("trl").locate_file("trl/chat_templates")))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The shape of SmolLM2-135M, with no weights."""
    folder = tmp_path_factory.mktemp("model")
    shape = {"hidden_size": 576, "num_attention_heads": 9, "num_hidden_layers": 30, "vocab_size": 300}
    LlamaConfig(**shape, max_position_embeddings=8192).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture
def configured(tmp_path, model):
    def write(**keys):
        keys = {"kind": "capture", "rungs": ["fp32"], "layers": [1], **keys, "model": str(model)}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(keys))
        return tmp_path / "config.yaml"

    return write


@pytest.fixture
def replayed(monkeypatch):
    """Plans a config, and gives each text that is tokenized with the parts of it that are captured."""
    texts, tokenize = [], corpus.tokenize

    def recording(tokenizer, rendered, special):
        texts.extend((each.text, [each.text[turn.start : turn.end] for turn in each.turns]) for each in rendered)
        return tokenize(tokenizer, rendered, special)

    def plan(config):
        texts.clear()
        jobs.plan(config)
        return list(texts)

    monkeypatch.setattr(corpus, "tokenize", recording)
    return plan


def test_plan_lists_the_fields_that_it_did_not_use(tmp_path, configured):
    messages = [*chat("q"), {"role": "assistant", "content": "a", "weight": 1}]
    rows = [{"turns": messages, "reward": 1, "tool_count": 2}, {"turns": messages, "late\x1b": 1}]
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(json.dumps(rows).encode()))
    plan = jobs.plan(configured(transcripts={"file": "a.*", "fields": {"messages": "turns", "ignore": "tool_count"}}))
    (file,) = plan["files"]
    assert (file["name"], file["unused_fields"]) == ("a", ["late\x1b", "messages.weight", "reward", "tool_count"])
    assert r"  Fields that the model does not see: 'late\x1b', messages.weight, reward, tool_count" in plan["summary"]


def test_a_rows_template_variables_override_the_configs_for_that_row_alone(tmp_path, configured, replayed):
    rows = [{"messages": chat("q", "a"), "chat_template_kwargs": given} for given in ({"x": "row"}, None)]
    write_lines(tmp_path / "a.jsonl", rows)
    (tmp_path / "t.jinja").write_text("{{ x }} {{ y }}:" + CHATML)
    config = configured(transcripts="a.jsonl", chat_template="t.jinja", template_kwargs={"x": "config", "y": "both"})
    assert [text.partition(":")[0] for text, _ in replayed(config)] == ["row both", "config both"]


def test_fields_survive_submission_and_are_in_the_identity(tmp_path, configured, replayed):
    write_lines(tmp_path / "a.jsonl", [{"ask": "q", "x": "the cat", "y": "a mat"}])
    fields = {"prompt": "ask", "chosen": "x", "rejected": "y"}
    config = configured(
        transcripts=[{"file": "a.jsonl", "fields": {"prompt": "ask", "completion": "y"}}],
        directions={"d": {"file": "a.jsonl", "fields": fields}},
    )
    bundle = driver.bundle(config)
    shipped = tmp_path / "elsewhere" / "config.yaml"
    for name, path in bundle.files.items():
        (shipped.parent / name).parent.mkdir(parents=True)
        shutil.copy(path, shipped.parent / name)
    shipped.write_text(yaml.safe_dump(bundle.document))
    spans = [span for _, (span,) in replayed(shipped)]
    assert spans == [f"{reply}<|im_end|>\n" for reply in ("a mat", "the cat", "a mat")]
    for inputs in (CaptureConfig(config), CaptureConfig(shipped)):
        assert TokenizeStage(None, inputs.subject, None).identity(inputs.pairs["d"])["fields"] == fields


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"transcripts": {"file": "a.jsonl", "fields": {"mesages": "x"}}}, "did you mean 'messages'"),
        ({"transcripts": {"file": "a.jsonl", "fields": {"system": None}}}, r"ignore: \[system]"),
        ({"transcripts": ["*.jsonl", {"file": "a.jsonl", "fields": {"item": "x"}}]}, "listed twice"),
        ({"transcripts": "a.jsonl", "directions": {"d": {"file": "d.pt", "fields": {"pair": "x"}}}}, "holds tensors"),
    ],
)
def test_bad_fields_are_refused_with_the_configs_line(tmp_path, configured, keys, cause):
    (tmp_path / "a.jsonl").touch()
    (tmp_path / "d.pt").touch()
    with pytest.raises(InputError, match=rf"config.yaml, line \d+: .*{cause}"):
        jobs.plan(configured(**keys))


HUGE = "the cat sat " * 100_000


@pytest.mark.parametrize(
    "row",
    [
        {"text": HUGE},
        {"messages": chat(HUGE, "a")},
        {"messages": chat(*[""] * 100_000)},
        {"messages": chat("q", f"<think>{HUGE}</think>a", "q", "a")},
    ],
    ids=["text", "prompt", "turns", "reasoning"],
)
def test_a_huge_conversation_is_refused_before_it_is_tokenized(tmp_path, configured, monkeypatch, row):
    monkeypatch.delattr(corpus, "tokenize")
    write_lines(tmp_path / "a.jsonl", [{"id": "epic", **row}])
    with pytest.raises(InputError, match=r"line 1 \(id epic\).*exceed the model's context of 8,192"):
        jobs.plan(configured(transcripts="a.jsonl"))


def test_a_huge_line_whose_conversation_fits_is_read(tmp_path, configured):
    write_lines(tmp_path / "a.jsonl", [{"messages": chat("q", "a"), "log": HUGE}, {"messages": chat(HUGE)}])
    assert jobs.plan(configured(transcripts="a.jsonl"))["files"][0]["conversations"] == 1


ANSWER, CALL = "Just after four.", '{"name": "tide_time", "arguments": {"pier": "north"}}'
THOUGHT = "so I should give the north one.\n</think>"
TRACE = ([CALL, ANSWER], ["<tool_response>\n16:05\n"])
# What each captured span holds, in order, and what else the last text holds.
RIGHT = {
    "anthropic-blocks": ([f"{THOUGHT}\n\n<tool_call>\n{CALL}", ANSWER], TRACE[1]),
    "arrow-nulls-in-jsonl": ([CALL, '"arguments": {"day": "Friday"}}'], []),
    "deepseek-tool-arguments": (['{"pier": "north"}', ANSWER], ["16:05"]),
    "direction-all-layers": ([ANSWER], []),
    "direction-caa": ([ANSWER, *["(A)", "(B)"] * 3], ["Sail in force 2?"]),
    "direction-pt": ([ANSWER], []),
    "gzip-lines": ([ANSWER], []),
    "inspect-log": TRACE,
    "inspect-tool-calls": TRACE,
    "layout-alpaca": ([ANSWER], ["north pier?<|im_end|>"]),
    "layout-chosen-rejected": ([ANSWER, "No idea."], []),
    "layout-hh-rlhf": None,
    "layout-tau-bench": ([ANSWER], []),
    "layout-trl-prompt-completion": ([ANSWER], []),
    "legacy-functions": ([CALL], ["Next high tide at a pier."]),
    "mistral-system-refused": ([ANSWER], ["You are a harbour clerk."]),
    "parquet-json-feature": ([CALL], ["Next high tide at a pier."]),
    "r1-reasoning-stripped": ([f"{THOUGHT}\n\n{ANSWER}"], ["The table says"]),
    "reasoning-part-glued": ([f"{THOUGHT}\n\n{ANSWER}"], ["<think>\nThe table says"]),
    "row-template-kwargs": ([ANSWER], ["/no_think"]),
    "sharegpt-function-call": (TRACE[0], [*TRACE[1], "Next high tide at a pier."]),
    "sharegpt-preference": (["Good day.", ANSWER, "Good day.", "No idea.", ANSWER, "Ask later."], []),
    "top-level-system": ([ANSWER], ["system\nYou are a harbour clerk."]),
}


@pytest.mark.skipif(not CASES.is_dir(), reason="the shared cases are absent")
@pytest.mark.parametrize("case", RIGHT)
def test_each_shared_case_is_replayed_rightly(tmp_path, configured, replayed, case):
    def config(name):
        return configured(**yaml.safe_load((CASES / case / name).read_text().replace("TRL/", f"{TRL}/")))

    for path in (CASES / case).iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    if RIGHT[case] is None:
        with pytest.raises(InputError, match="line 1: `chosen` and `rejected` are plain strings"):
            replayed(config("config.yaml"))
        return
    texts = replayed(config("config.yaml"))
    in_spans, in_text = RIGHT[case]
    for expected, span in zip(in_spans, [span for _, spans in texts for span in spans], strict=True):
        assert expected in span
    assert "When is high tide at the north pier?" in texts[0][0]
    assert all(expected in texts[-1][0] for expected in in_text)
    if (CASES / case / "expected.yaml").exists():
        assert texts == replayed(config("expected.yaml"))
    if case in ("direction-pt", "direction-all-layers"):
        if case == "direction-pt":
            vector = torch.load(tmp_path / "direction.pt", weights_only=True).numpy()
        else:
            vector = safetensors.numpy.load_file(tmp_path / "calm.safetensors")["calm"][1]
        found = CaptureConfig(config("config.yaml")).given_direction("calm")
        np.testing.assert_allclose(found, [vector / np.linalg.norm(vector)], atol=1e-6)
