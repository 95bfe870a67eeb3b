import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
import xarray as xr
import zarr
from tiny import (
    CHATML,
    chat,
    plain_rung,
    plain_spans,
    plain_states,
    plain_turns,
    random_chats,
    random_pairs,
    relative_errors,
    save_tiny,
    tiny_model,
    tiny_tokenizer,
    write_lines,
)
from workspace import Workspace, contents, copied, stamps

from rungway import jobs
from rungway.jobs import InputError, WorkFailed, open_run
from rungway.jobs.analyses.ladder.directions import DirectionReading

LAYERS = [2, 0]
RUNGS = {"fp32": {}, "rtn-w8": {"bits": 8}, "rtn-w3-g24": {"bits": 3, "group": 24}}
TOKENIZER = tiny_tokenizer()


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("capture"), items=12)
    save_tiny(space.folder / "other", seed=1)
    no_reply = {"id": "<b>silent", "messages": chat("anyone there?")}
    write_lines(space.folder / "chats.jsonl", [*space.chats, no_reply])
    space.run(
        rungs=[*RUNGS, "bf16", {"name": "other", "checkpoint": "other"}],
        layers=LAYERS,
        directions={"mood": "pairs.jsonl"},
        pooling=["mean", "last"],
        token_vectors=0.5,
        analysis={"endpoints": {"E": {"measure": "mood"}}},
    )
    return space


@pytest.fixture
def resumed(done, tmp_path):
    """A copy of the finished run, at another path."""
    return copied(done, tmp_path)


def keys(store):
    return list(zip(store.conversation_id.values.tolist(), store.message_index.values.tolist(), strict=True))


@pytest.mark.parametrize("rung", [*RUNGS, "other"])
def test_every_stored_vector_equals_a_plain_pass(done, rung):
    model = plain_rung(done.folder / "other") if rung == "other" else plain_rung(done.model, **RUNGS[rung])
    expected, run = plain_turns(model, TOKENIZER, done.chats, LAYERS), open_run(done.out)
    store, direction = run.activations("chats", rung), run.direction("mood").values
    assert keys(store) == keys(run.activations())
    assert sorted(keys(store)) == sorted(expected)
    spans = [expected[key] for key in keys(store)]
    pooled = np.stack([span.mean(0) for span in spans])
    assert relative_errors(store.pooled.values, pooled).max() < 1e-4
    assert relative_errors(store["last"].values, np.stack([span[-1] for span in spans])).max() < 1e-4
    np.testing.assert_allclose(store.projection.sel(direction="mood"), (pooled * direction).sum(-1), atol=1e-3)

    for series, conversations in ((run.token_vectors("chats", rung), 12), (run.token_projections("chats", rung), 2)):
        turns = np.unique(series.turn_index)
        chosen = set(store.conversation_id.values[turns])
        assert len(chosen) == len(set(store["item"].values[turns])) == conversations  # stratified: no item twice
        assert len(turns) == sum(name in chosen for name, _ in keys(store))
        vectors = np.concatenate([spans[turn] for turn in turns])
        positions = [np.arange(store.span_start.values[turn], store.span_end.values[turn]) for turn in turns]
        assert series.position.values.tolist() == np.concatenate(positions).tolist()
        if "vector" in series:
            assert relative_errors(series.vector.values, vectors).max() < 1e-4
        else:
            np.testing.assert_allclose(series.projection.values[..., 0], (vectors * direction).sum(-1), atol=1e-3)


def test_the_bf16_rung_computes_in_bf16(done):
    store = open_run(done.out).activations("chats", "bf16")
    exact, eager = (
        np.stack([turns[key].mean(0) for key in keys(store)])
        for dtype in (torch.float32, torch.bfloat16)
        for turns in [plain_turns(plain_rung(done.model, dtype), TOKENIZER, done.chats, LAYERS)]
    )
    assert 0.5 < relative_errors(store.pooled.values, exact).mean() / relative_errors(eager, exact).mean() < 1.25


def test_a_direction_is_the_mean_difference_of_the_pairs_not_held_out(done):
    chats = [{"id": (line["pair"], line["pole"]), **line} for line in done.pairs]
    final = {
        name: span.mean(0) for (name, _), span in plain_turns(plain_rung(done.model), TOKENIZER, chats, LAYERS).items()
    }
    mean = np.mean([final[pair, "pos"] - final[pair, "neg"] for pair in ("i0", "i1", "i3", "i4")], 0)
    unit = mean / np.linalg.norm(mean, axis=-1, keepdims=True)
    np.testing.assert_allclose(open_run(done.out).direction("mood"), unit, atol=1e-5)


def test_plain_zarr_and_xarray_open_a_store(done):
    path = done.out / "activations/chats/rtn-w8.zarr"
    group, dataset = zarr.open_group(path, mode="r"), xr.open_zarr(path, consolidated=False)
    assert (group["pooled"].chunks, group["pooled"].dtype, group["layer"][:].tolist()) == (
        (7, 2, 64),
        "float32",
        LAYERS,
    )
    assert dataset.projection.dims == ("turn", "layer", "direction")
    spans = {(c["id"], i): s for c in done.chats for i, s in plain_spans(TOKENIZER, c["messages"])[1].items()}
    assert [spans[key] for key in keys(dataset)] == list(zip(group["span_start"][:], group["span_end"][:], strict=True))


def test_the_table_and_the_results_follow_from_the_stores(done, rungway):
    run, table = open_run(done.out), pd.read_csv(done.out / "measures.csv", dtype={"sample": str})
    reference, rung = run.activations(), run.activations("chats", "rtn-w8")
    rows = table.query("rung == 'rtn-w8' and measure == 'mood@0'").set_index(["item", "sample"]).value
    assert len(rows) == len(done.chats)
    for c in done.chats:
        final = keys(rung).index((c["id"], len(c["messages"]) - 1))
        assert rows[c["item"], str(c["sample"])] == pytest.approx(rung.projection.values[final, 1, 0], rel=1e-12)
    shift = next(row for row in run.results["shifts"] if (row["rung"], row["layer"]) == ("rtn-w8", 2))
    assert shift["mean"] == pytest.approx(
        relative_errors(rung.pooled.values, reference.pooled.values)[:, 0].mean(), 1e-5
    )
    again = rungway("analyze", "ladder", done.out / "measures.csv", "--plan", done.out / "plan.yaml", "--json")
    unread = dict.fromkeys(vars(DirectionReading()))  # a table has no vectors
    assert json.loads(again.stdout)["contrasts"] == [row | unread for row in run.results["contrasts"]]
    assert all(row["confirmatory"] and row["n"] == 12 for row in run.results["contrasts"])
    assert [row["tensors_quantized"] for row in run.results["rungs"]] == [None, 21, 21, None, None]


def test_a_conversation_with_no_reply_is_reported_as_text(done):
    assert open_run(done.out).results["corpora"][0]["skipped"] == ["<b>silent"]
    assert "&lt;b&gt;silent" in (done.out / "report.html").read_text()


def test_plan_foretells_the_run(done):
    planned = jobs.plan(done.path)
    units = [unit for unit in jobs.status(done.out)["units"] if unit["name"].startswith(("activations", "pairs"))]
    assert planned["shards"] == sum(unit["total"] for unit in units)
    assert planned["files"][0]["tokens"] == sum(len(plain_spans(TOKENIZER, c["messages"])[0]) for c in done.chats)


def test_a_finished_run_resumes_without_ray_or_torch_and_report_gives_the_same_bytes(resumed):
    before = stamps(resumed.out)
    resume = "import sys; from rungway.jobs import run; run(*sys.argv[1:]); print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", resume, resumed.path, resumed.out], text=True) == "set()\n"
    assert {name for name, _ in stamps(resumed.out).items() - before.items() if not name.startswith("job/")} == set()
    expected = {name: (resumed.out / name).read_bytes() for name in ("results.json", "report.html", "measures.csv")}
    for name in expected:
        (resumed.out / name).unlink()
    jobs.report(resumed.out)
    assert expected.items() <= contents(resumed.out).items()


def test_damage_is_found_refused_by_the_reader_and_mended(resumed):
    store, whole = resumed.out / "activations/chats/rtn-w8.zarr", contents(resumed.out / "activations")
    flipped = bytearray((store / "pooled/c/1/0/0").read_bytes())
    flipped[100] ^= 1
    (store / "pooled/c/1/0/0").write_bytes(flipped)
    with pytest.raises(ValueError, match="checksum"):
        open_run(resumed.out).activations("chats", "rtn-w8").pooled.load()
    for lost in (store / "pooled/c/2/0/0", resumed.out / "inputs/corpora/chats/2.tokens"):
        lost.unlink()
    with pytest.raises(WorkFailed, match="pooled/c/2/0/0 is missing"):
        open_run(resumed.out)
    assert np.isnan(open_run(resumed.out, allow_unfinished=True).activations("chats", "rtn-w8").pooled[14:21]).all()
    (store / "pooled/zarr.json").write_text("{}")
    (resumed.out / "directions/mood.safetensors").write_text("")
    assert len(jobs.verify(resumed.out)) == 5
    with pytest.raises(WorkFailed):
        jobs.report(resumed.out)
    before = stamps(resumed.out / "job/receipts/activations")
    resumed.run()
    redone = stamps(resumed.out / "job/receipts/activations").items() - before.items()
    assert sorted(name for name, _ in redone) == ["chats/rtn-w8/1.json", "chats/rtn-w8/2.json"]
    assert (jobs.verify(resumed.out), contents(resumed.out / "activations")) == ([], whole)


def test_a_new_rung_corpus_direction_and_plan_extend_the_run(resumed):
    vectors = np.random.default_rng(0).normal(size=(2, 64))
    tensors = {f"axis-contrast|L{layer}": row for layer, row in zip(LAYERS, vectors, strict=True)}
    safetensors.numpy.save_file({**tensors, "else|L0": vectors[0]}, resumed.folder / "frozen.safetensors")
    write_lines(resumed.folder / "notes.jsonl", [{"text": "the cat sat"}, {"text": "<s>a mat"}])
    before = stamps(resumed.out / "job/receipts")
    results = resumed.run(
        rungs=["fp32", "rtn-w8", "rtn-w5"],
        transcripts=["chats.jsonl", "not*.jsonl"],
        directions={"axis": "frozen.safetensors", "mood": "pairs.jsonl"},
        analysis=None,
        shard_size=3,
    )
    assert before.items() <= stamps(resumed.out / "job/receipts").items()
    assert [row["confirmatory"] for row in results["contrasts"]] == [False] * 8
    run, unit = open_run(resumed.out), vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    turns = plain_turns(plain_rung(resumed.model), TOKENIZER, resumed.chats, LAYERS)
    for rung in run.rungs:
        store = run.activations("chats", rung)
        assert store.direction.values.tolist() == ["mood", "axis"]
        np.testing.assert_allclose(
            store.projection.sel(direction="axis"), (store.pooled * unit).sum("hidden"), atol=1e-4
        )
    series = run.token_projections("chats")
    tokens = np.concatenate([turns[keys(store)[turn]] for turn in np.unique(series.turn_index)])
    np.testing.assert_allclose(series.projection.sel(direction="axis"), (tokens * unit).sum(-1), atol=1e-3)
    notes = run.activations("notes")
    one_bos = {"#1": TOKENIZER.encode("the cat sat"), "#2": TOKENIZER.encode("a mat")}
    assert notes.span_end.values.tolist() == [len(one_bos[name]) for name, _ in keys(notes)]
    expected = plain_states(plain_rung(resumed.model), one_bos["#1"], LAYERS)[1:].mean(0)
    assert relative_errors(notes.pooled.values[keys(notes).index(("#1", 0))], expected).max() < 1e-4

    resumed.run(directions={"axis": "frozen.safetensors"})
    assert set(pd.read_csv(resumed.out / "measures.csv").measure) == {"axis", "axis@0"}
    assert jobs.verify(resumed.out) == []


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda s: edit(s.folder / "chats.jsonl", "task 3", "task 4"), "the transcripts"),
        (lambda s: write_lines(s.folder / "pairs.jsonl", random_pairs(seed=1)), "contrast pairs"),
        (lambda s: tiny_model(seed=5).save_pretrained(s.model), "weights"),
        (lambda s: tiny_model(seed=5).save_pretrained(s.folder / "other"), "chats/other.*weights"),
        (lambda s: edit(s.model / "config.json", "1e-06", "1e-05"), r"config\.json"),
        (lambda s: tiny_tokenizer(" " + CHATML).save_pretrained(s.model), "chat template"),
        (lambda s: s.configure(layers=[1]), r"`layers` \(it was \["),
        (lambda s: s.configure(rungs=["bf16", "rtn-w8"]), "reference"),
        (lambda s: s.configure(template_date="2030-01-01"), "template_date"),
        (lambda s: s.configure(pooling="mean"), "pooling"),
    ],
)
def test_changed_inputs_are_never_mixed_into_an_old_run(resumed, change, named):
    change(resumed)
    before = stamps(resumed.out)
    with pytest.raises(InputError, match=f"already holds .*{named}"):
        resumed.run()
    assert stamps(resumed.out) == before


def lines(*rows):
    return lambda space: write_lines(space.folder / "chats.jsonl", rows)


def config(**changes):
    return lambda space: space.configure(**changes)


def vector(space):
    safetensors.numpy.save_file({"d|L1": np.ones(63)}, space.folder / "d.safetensors")
    space.configure(directions={"d": "d.safetensors"})


def half_a_pair(space):
    write_lines(space.folder / "pairs.jsonl", space.pairs[:3])
    space.configure(directions={"d": "pairs.jsonl"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (config(layer=[1]), "line 10: layer: unknown key; did you mean 'layers'"),
        (config(layers=[3]), "no layer 3; choose from 0 to 2"),
        (config(rungs=["fp32", "int4"]), "'int4' is not a rung"),
        (config(rungs=["fp32", "FP32"]), "listed twice"),
        (config(rungs=[{"name": "../x", "checkpoint": "model"}]), "cannot be a name"),
        (config(model="./missing/model"), "there is no folder .*missing/model"),
        (lines(*chat("q", "a")), "line 1: it is one message, and not a conversation"),
        (config(transcripts="*.json"), "there is no file"),
        (config(analysis={"endpoints": {"E": {"measure": "mood"}}}), "'mood', which is no direction"),
        (lambda space: (space.model / "model.safetensors").unlink(), r"no model\*\.safetensors"),
        (lambda space: (space.model / "chat_template.jinja").unlink(), "no chat template"),
        (lines(*random_chats(1), random_chats(1)[0]), r"line 3 \(id c0-0\): duplicate id, first on line 1"),
        (lines(*({"item": 1, "sample": 1, "text": text} for text in "ab")), "duplicate item and sample"),
        (lines({"id": "epic", "messages": chat("q", "z" * 1024)}), r"id epic.*exceed the model's context of 1,024"),
        (lines({"id": "t", "messages": chat("q", "a"), "tools": [{"name": "f"}]}), "id t.*would drop.*`tools`"),
        (lines({"messages": chat("q")}), "no assistant turn"),
        (vector, r"shape \(63,\)"),
        (half_a_pair, "the pair 'i1' needs both"),
    ],
)
def test_bad_input_is_refused_by_name_before_anything_is_stored(tmp_path, spoil, message):
    space = Workspace(tmp_path, items=2)
    spoil(space)
    with pytest.raises(InputError, match=message):
        space.run()
    assert not space.out.exists()


def test_a_failing_rung_leaves_the_others_to_finish(tmp_path):
    space = Workspace(tmp_path, items=2)
    weights = safetensors.numpy.load_file(save_tiny(tmp_path / "torn") / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    safetensors.numpy.save_file(weights, tmp_path / "torn/model.safetensors")
    with pytest.raises(WorkFailed, match=r"lacks model\.layers\.1\.mlp\.up_proj\.weight"):
        space.run(rungs=["fp32", {"name": "torn", "checkpoint": "torn"}, "rtn-w4"])
    states = {unit["name"]: unit["state"] for unit in jobs.status(space.out)["units"]}
    assert [states[f"activations/chats/{rung}"] for rung in ("torn", "rtn-w4")] == ["failed", "complete"]
    with pytest.raises(WorkFailed, match="not finished"):
        open_run(space.out)
    results = space.run(rungs=["fp32", "rtn-w4"])
    assert (jobs.status(space.out)["state"], results["contrasts"], len(results["shifts"])) == ("complete", [], 1)
