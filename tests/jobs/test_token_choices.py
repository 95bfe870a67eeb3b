"""`spans`, `pooling`, `measure_pooling` and labels, against plain passes in transformers."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
import xarray as xr
from tiny import chat, plain_rung, plain_states, random_chats, relative_errors, tiny_tokenizer, write_lines
from workspace import Workspace, copied, stamps

from rungway import jobs
from rungway.jobs import InputError, open_run

TOKENIZER = tiny_tokenizer()
QWEN3 = Path(find_spec("trl").origin).parent / "chat_templates/qwen3.jinja"
POOLINGS = ["mean", "last", "last_content", "prompt_end"]
LAYERS = [2, 0]


def plain_poolings(model, messages, index, template=None):
    """In ChatML, a span runs from its role's header through `<|im_end|>` and a newline: the last tokens here."""

    def rendered(count, prompt):
        settings = {"chat_template": template, "tokenize": False, "add_generation_prompt": prompt}
        return TOKENIZER.apply_chat_template(messages[:count], **settings)

    text = rendered(index + 1, False)
    header = f"<|im_start|>{messages[index]['role']}\n"
    before, tokens = (
        TOKENIZER.encode(x, add_special_tokens=False) for x in (text.rpartition(header)[0] + header, text)
    )
    assert tokens[: len(before)] == before
    states = plain_states(model, tokens, LAYERS)
    span = states[len(before) :]
    return {"pooled": span.mean(0), "last": span[-1], "last_content": span[-3], "prompt_end": states[len(before) - 1]}


def assert_plain(store, model, chats, template=None):
    by_id = {row["id"]: row["messages"] for row in chats}
    keys = zip(store.conversation_id.values, store.message_index.values, strict=True)
    expected = [plain_poolings(model, by_id[name], index, template) for name, index in keys]
    for name in expected[0]:
        assert relative_errors(store[name].values, np.stack([row[name] for row in expected])).max() < 1e-4, name


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("tokens"), items=6, shard_size=16)
    for number, row in enumerate(space.chats):
        row |= {"Topic": ["cats", "=sums"][number % 2], "level": number, "hard": number > 4, "layer": "x", "a/b": 0.5}
        row |= {"rare": 7, "mixed": 1, "nested": {"x": 1}} if number == 3 else {"mixed": "one"}
    write_lines(space.folder / "chats.jsonl", space.chats)
    space.results = space.run(
        layers=LAYERS,
        pooling=POOLINGS,
        measure_pooling="Last_Content",
        directions={"mood": "pairs.jsonl"},
        rungs=["fp16", "rtn-w4", "fp32"],
        placebos=1,
        sites=["mlp"],
        scan="rtn-w4",
    )
    return space


def test_each_pooling_equals_a_plain_pass(done):
    assert_plain(open_run(done.out).activations(rung="fp32"), plain_rung(done.model), done.chats)


@pytest.mark.parametrize("spans", ["user", "all"])
def test_each_span_equals_a_plain_pass_on_a_template_that_rewrites_turns(tmp_path, spans):
    space = Workspace(tmp_path, items=3)
    for row in space.chats:
        for message in row["messages"][1::2]:
            message["content"] = f"<think>\nthe mat\n</think>\n\n{message['content']}"
    space.chats.append({"id": "open", "messages": [{"role": "system", "content": "be a cat"}, *chat("and then")]})
    write_lines(tmp_path / "chats.jsonl", space.chats)
    space.run(rungs=["fp32"], layers=LAYERS, pooling=POOLINGS, spans=spans, chat_template=str(QWEN3))
    store = open_run(space.out).activations()
    assert_plain(store, plain_rung(space.model), space.chats, QWEN3.read_text())
    rows = store[["message_index", "final"]].to_dataframe().groupby("conversation_id")
    for row in space.chats:
        wanted = [i for i, message in enumerate(row["messages"]) if spans in ("all", message["role"])]
        own = rows.get_group(row["id"]).sort_values("message_index")
        assert (own.message_index.tolist(), own.final.tolist()) == (wanted, [i == wanted[-1] for i in wanted])
        assert spans == "user" or own.role.tolist() == [message["role"] for message in row["messages"]]


def test_directions_measures_and_shifts_follow_the_measured_pooling(done):
    run = open_run(done.out)
    model = plain_rung(done.model)
    vectors = [plain_poolings(model, x["messages"], len(x["messages"]) - 1)["last_content"] for x in done.pairs]
    differences = np.stack(vectors[::2]) - np.stack(vectors[1::2])
    expected = differences[[0, 1, 3, 4]].mean(0)
    direction = run.direction("mood").values
    assert relative_errors(direction, expected / np.linalg.norm(expected, axis=1, keepdims=True)).max() < 0.02  # fp16

    before, after = (run.activations(rung=rung).load() for rung in ("fp16", "rtn-w4"))
    projected = (after.last_content.values * direction).sum(-1)
    np.testing.assert_allclose(after.projection.values[..., 0], projected, atol=1e-4)
    table = pd.read_csv(done.out / "measures.csv").query("rung == 'rtn-w4' and measure == 'mood'")
    np.testing.assert_allclose(sorted(table["value"]), sorted(projected[after.final.values, 0]), atol=1e-4)
    shift = next(x for x in done.results["shifts"] if (x["rung"], x["layer"]) == ("rtn-w4", 2))
    shares = relative_errors(after.last_content.values, before.last_content.values)[:, 0]
    assert shift["median"] == pytest.approx(np.median(shares), rel=1e-4)
    assert "last token before the end-of-turn marker" in (done.out / "report.html").read_text()


def test_the_floor_placebos_and_scan_follow_the_measured_pooling(done):
    run = open_run(done.out)
    exact = run.activations(rung="fp32").load()
    final = exact.isel(turn=exact.final.values).swap_dims(turn="conversation_id")
    floor = run.float32()
    assert (
        relative_errors(floor.last_content.values, final.last_content.loc[floor.conversation_id.values].values).max()
        < 1e-4
    )
    (placebo,) = run.placebos(rung="rtn-w4")
    assert placebo.last_content_position.values.tolist() == final.last_content_position.values.tolist()
    assert np.isfinite(placebo.last_content.values).all()
    contrast = next(x for x in done.results["contrasts"] if (x["endpoint"], x["rung"]) == ("mood", "rtn-w4"))
    assert contrast["floor"] < 0.1  # a floor of another pooling would be as large as the projections
    assert contrast["placebos"] == 1

    model = plain_rung(done.model)
    model.model.layers[1] = plain_rung(done.model, bits=4).model.layers[1]
    messages = next(x["messages"] for x in done.chats if x["id"] == exact.conversation_id.values[0])
    moved = plain_poolings(model, messages, exact.message_index.values[0])["last_content"][0]
    shift = relative_errors(moved, exact.last_content.values[0, 0])
    assert run.scan()["shift"].sel(part=1).values[0] == pytest.approx(shift, rel=1e-3)


def test_a_direction_added_later_is_projected_from_the_measured_pooling(done, tmp_path):
    space = copied(done, tmp_path)
    vectors = np.eye(64, dtype=np.float32)[[5, 9, 7]]
    safetensors.numpy.save_file({"axis": vectors}, space.folder / "axis.safetensors")
    space.run(directions={"mood": "pairs.jsonl", "axis": "axis.safetensors"})
    store = open_run(space.out).activations(rung="rtn-w4").sel(layer=2)
    np.testing.assert_allclose(store.projection.sel(direction="axis"), store.last_content[:, 7], rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"spans": "all"}, "`spans`"),
        ({"measure_pooling": "last"}, "`measure_pooling`"),
        ({"pooling": "mean"}, "`pooling`"),
    ],
)
def test_another_choice_of_tokens_is_refused_in_a_stored_run(done, tmp_path, changes, named):
    space = copied(done, tmp_path)
    before = stamps(space.out)
    with pytest.raises(InputError, match=f"has changed since: .*{named}"):
        space.run(**changes)
    assert stamps(space.out) == before


def test_a_rows_plain_fields_are_coordinates(done):
    run = open_run(done.out)
    store = run.activations(rung="rtn-w4")
    by_id = {row["id"]: row for row in done.chats}
    rows = [by_id[name] for name in store.conversation_id.values]
    for label, field in {
        "topic": "Topic",
        "level": "level",
        "hard": "hard",
        "field_layer": "layer",
        "a_b": "a/b",
    }.items():
        assert store.coords[label].values.tolist() == [row[field] for row in rows]
    assert (store.hard.dtype, store.level.dtype) == (bool, np.int64)
    assert store.mixed.values.tolist() == [str(row["mixed"]) for row in rows]
    np.testing.assert_array_equal(store.rare, [row.get("rare", np.nan) for row in rows])
    assert "nested" not in store.coords
    assert run.activations(rung="rtn-w4", site="mlp").prompt_end.topic.equals(store.topic)
    plain = xr.open_zarr(done.out / "activations/chats/fp32.zarr", consolidated=False, chunks=None)
    assert plain.topic.values.tolist() == store.topic.values.tolist()
    assert "topic" in jobs.plan(done.path)["files"][0]["labels"]


def test_an_ignored_field_stops_being_a_label_and_nothing_is_captured_again(done, tmp_path):
    space = copied(done, tmp_path)
    before = stamps(space.out / "job/receipts/activations")
    space.run(transcripts={"file": "chats.jsonl", "fields": {"ignore": ["topic"]}})
    assert {"topic", "level"} & set(open_run(space.out).activations().coords) == {"level"}
    assert stamps(space.out / "job/receipts/activations") == before


def test_a_file_of_prompts_gives_each_ones_last_token(tmp_path):
    space = Workspace(tmp_path)
    prompts = ["the cat", "a mat and then", "what was wrong"]
    write_lines(tmp_path / "chats.jsonl", [{"id": text, "prompt": text} for text in prompts])
    space.run(rungs=["fp32"], layers=LAYERS, pooling="prompt_end")
    store = open_run(space.out).activations()
    model = plain_rung(space.model)
    for name, vector, mean in zip(
        store.conversation_id.values, store.prompt_end.values, store.pooled.values, strict=True
    ):
        tokens = TOKENIZER.apply_chat_template(chat(name), add_generation_prompt=True)["input_ids"]
        with torch.inference_mode():
            expected = plain_states(model, tokens, LAYERS)[-1]
        assert relative_errors(vector, expected).max() < 1e-4
        assert (vector == mean).all()


PROMPTS = [{"prompt": "the cat"}, {"prompt": "a mat"}]
PREFERENCES = [{"prompt": f"task {n}", "chosen": "the cat", "rejected": "a mat"} for n in range(3)]
BARE = "{% for m in messages %}{{ m.content }}\n{% endfor %}"


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("plans"))


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (PROMPTS, {}, "to read prompts alone, set `spans: user`"),
        ([{"messages": chat("hi")}], {}, "no assistant turn to capture; to read prompts set"),
        (PROMPTS, {"pooling": "prompt_end", "outputs": True}, "`outputs` has no reply to score"),
        (PROMPTS, {"pooling": "prompt_end", "directions": {"d": "pairs.jsonl"}}, "set `measure_pooling: prompt_end`"),
        (PROMPTS, {"spans": "user", "measure_pooling": "prompt_end"}, "all its conversations are the same up to"),
        (
            PROMPTS,
            {"spans": "user", "pooling": "prompt_end", "chat_template": "bare.jinja"},
            "starts at the first token",
        ),
        ([{"text": "the cat"}], {"spans": "user"}, "a plain `text` has no user turn"),
        ([{"text": "the cat"}], {"measure_pooling": "prompt_end"}, "a plain `text` has no prompt"),
        ([{"text": "<s>the cat"}], {"pooling": "prompt_end"}, "its text starts at the first token"),
        (random_chats(3), {"measure_pooling": "prompt_end", "directions": {"d": "same.jsonl"}}, "in every pair"),
        (random_chats(3), {"spans": "user", "directions": {"d": "same.jsonl"}}, "in every pair"),
        (random_chats(3), {"measure_pooling": "first"}, "measure_pooling: 'first' is not a pooling"),
    ],
)
def test_a_choice_without_meaning_is_refused_by_plan_and_by_run(planned, tmp_path, rows, changes, message):
    space = copied(planned, tmp_path)
    write_lines(space.folder / "chats.jsonl", rows)
    write_lines(space.folder / "same.jsonl", PREFERENCES)
    (space.folder / "bare.jinja").write_text(BARE)
    space.configure(**changes)
    for call in (lambda: jobs.plan(space.path), space.run):
        with pytest.raises(InputError, match=message):
            call()
    assert not space.out.exists()


def test_plan_says_when_prompt_end_is_not_of_the_last_prompt(planned, tmp_path):
    space = copied(planned, tmp_path)
    rows = [{"messages": chat("the cat", "sat", "and then")}, {"messages": chat("a mat", "ran", "and then", "")}]
    write_lines(space.folder / "chats.jsonl", rows)
    space.configure(measure_pooling="prompt_end")
    assert any(
        "In 1 conversation of chats the last user message has no reply" in x for x in jobs.plan(space.path)["summary"]
    )
