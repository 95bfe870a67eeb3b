"""A capture's float32 floor, its placebos and the history of its plan."""

import json
from collections import Counter

import numpy as np
import pytest
from quantized import edit_config
from stored_runs import lose_shard, resume, unpack
from tiny import plain_rung, plain_turns, random_chats, relative_errors, save_tiny, tiny_tokenizer, write_lines
from workspace import Workspace, contents, stamps

from rungway import jobs
from rungway.capture.excerpts import Candidate, subsample
from rungway.cluster.errors import InputError
from rungway.jobs.capture.amendments import LOST, amended, changes

PLAN = {"endpoints": {"E": {"measure": "mood"}}}


def candidates(corpora, items, samples, shared=False):
    return [
        Candidate(f"c{corpus}", f"{item}-{n}", None if samples == 1 else f"i{item}-{0 if shared else corpus}")
        for corpus in range(corpora)
        for item in range(items)
        for n in range(samples)
    ]


@pytest.mark.parametrize(
    ("shape", "items", "each", "corpora"),
    [
        ((1, 222, 10), 8, 4, 1),
        ((1, 999, 1), 32, 1, 1),
        ((1, 16, 3), 8, 3, 1),
        ((1, 3, 2), 3, 2, 1),
        ((3, 50, 2), 16, 2, 3),
        ((100, 9, 5), 8, 4, 8),
        ((2, 50, 10, True), 8, 4, 2),
    ],
)
def test_the_subsample_is_of_items_and_bounded(shape, items, each, corpora):
    given = candidates(*shape)
    chosen = subsample(given, 32)
    assert list(Counter(x.item or x for x in chosen).values()) == [each] * items
    assert len({x.corpus for x in chosen}) == corpora
    assert subsample(given[::-1], 32) == chosen


def blocked(path):
    """A file where a store's chunks must go."""
    (path / "pooled").mkdir(parents=True, exist_ok=True)
    (path / "pooled/c").touch()
    return path / "pooled/c"


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """Its tests run in order, each extending the run."""
    space = Workspace(tmp_path_factory.mktemp("checks"), items=10, shard_size=16, rungs=["bf16", "rtn-w4"])
    space.run()
    space.bare = jobs.open_run(space.out)
    space.before = stamps(space.out / "job/receipts")
    space.run(directions={"mood": "pairs.jsonl"}, analysis=PLAN, placebos=1, caveat=" Toy data\n")
    return space


def finals(store):
    return store.isel(turn=store.final.values)


def amendments(space):
    return [amendment["changes"] for amendment in jobs.open_run(space.out).description["amendments"]]


def test_a_direction_brings_a_floor_that_is_a_float32_pass_and_no_rung(space):
    run = jobs.open_run(space.out)
    assert space.bare.float32() is None
    assert space.before.items() <= stamps(space.out / "job/receipts").items()
    floor = run.float32()
    turns = plain_turns(plain_rung(space.model), tiny_tokenizer(), space.chats, [1])
    final = {name: states.mean(0) for (name, _), states in turns.items()}  # a later turn replaces an earlier one
    assert relative_errors(floor.pooled.values, np.stack([final[x] for x in floor.conversation_id.values])).max() < 2e-5
    assert floor.final.values.all() and list(Counter(floor["item"].values).values()) == [2] * 8
    assert run.rungs == [row["name"] for row in run.results["rungs"]] == ["bf16", "rtn-w4"]
    assert (run.description["caveat"], run.missing_checks()) == ("Toy data", [])


def test_more_placebos_extend_the_run_and_a_failed_one_leaves_the_report(space):
    before, history = stamps(space.out / "job/receipts"), amendments(space)
    block = blocked(space.out / "placebos/chats/bf16/rtn-w4/2.zarr")
    with pytest.raises(jobs.WorkFailed, match="rtn-w4/2"):
        space.run(placebos=2)
    with pytest.raises(jobs.PartialResults, match="lacks the placebos of rtn-w4") as partial:
        jobs.report(space.out)
    assert partial.value.results["contrasts"] and jobs.open_run(space.out).placebos(rung="rtn-w4") == []
    made_from = (space.out / "job/results.json").read_text()
    block.unlink()
    space.run()
    assert (space.out / "job/results.json").read_text() != made_from
    assert before.items() <= stamps(space.out / "job/receipts").items() and amendments(space) == history

    run = jobs.open_run(space.out)
    reference, rung = (finals(run.activations(rung=name)) for name in run.rungs)
    stores = run.placebos(rung="rtn-w4")
    shifts = [(x.pooled.values - reference.pooled.values).ravel() for x in (rung, *stores)]
    assert [x.conversation_id.values.tolist() for x in stores] == [reference.conversation_id.values.tolist()] * 2
    assert np.linalg.norm(shifts, axis=1) == pytest.approx(np.linalg.norm(shifts[0]), rel=0.3)
    assert np.abs(np.corrcoef(shifts)[np.triu_indices(3, 1)]).max() < 0.5
    stored = ("activations", "pairs", "float32", "placebos")
    units = [unit for unit in jobs.status(space.out)["units"] if unit["name"].startswith(stored)]
    assert jobs.plan(space.path)["shards"] == sum(unit["total"] for unit in units)


def test_a_failed_floor_is_said_and_the_next_run_makes_it(space, capsys):
    unit = jobs.open_run(space.out).description["float32"]["unit"]
    whole = contents(space.out / "float32")
    lose_shard(space.out, unit)
    store = space.out / f"{unit}.zarr"
    (store / "pooled/c/0/0").rmdir()
    (store / "pooled/c/0").rmdir()
    (store / "pooled/c/0").touch()
    assert space.run()["contrasts"] and jobs.status(space.out)["state"] == "complete"
    assert "Going on without float32/" in capsys.readouterr().err
    run = jobs.open_run(space.out)
    assert run.float32() is None and "floor is missing" in run.missing_checks()[0]
    (store / "pooled/c/0").unlink()
    space.run()
    assert contents(space.out / "float32") == whole and jobs.verify(space.out) == []


def test_changes_after_results_are_amendments_that_nothing_erases(space):
    first = ["the direction mood was added", "the endpoint E was added"]
    assert amendments(space) == [first]
    write_lines(space.folder / "more.jsonl", random_chats(2, seed=1))
    write_lines(space.folder / "same.jsonl", [line | {"messages": space.pairs[0]["messages"]} for line in space.pairs])
    with pytest.raises(InputError, match="pos and neg must differ"):  # which is seen only once they are captured
        space.run(directions={"mood": "pairs.jsonl", "flat": "same.jsonl"})
    assert amendments(space) == [first]
    looser = PLAN | {"alpha": 0.1}
    space.run(
        directions={"mood": "pairs.jsonl"}, analysis=looser, transcripts=["chats.jsonl", "more.jsonl"], placebos=0
    )
    run = jobs.open_run(space.out)
    floors = {corpus: set(run.float32(corpus)["item"].values) for corpus in run.corpora}
    assert len(floors["chats"]) == 8 and floors["more"] == floors["chats"] & {"i0", "i1"} != set()  # both name those
    (space.out / "sweep.json").unlink()
    space.run(analysis=PLAN, transcripts="chats.jsonl")
    assert amendments(space) == [
        first,
        ["the corpus more was added", "alpha changed from 0.05 to 0.1"],
        ["the corpus more was removed", "alpha changed from 0.1 to 0.05"],
    ]
    run = jobs.open_run(space.out)
    assert run.description["first_plan"] == space.bare.description["plan"]
    assert "(latest first: the corpus more was removed, alpha" in run.results["findings"][1]


def design(rungs, **plan):
    described = {"rungs": dict.fromkeys(rungs), "corpora": {}, "directions": [], "outputs": False}
    return described | {"plan": {"rungs": rungs, **PLAN, **plan}}


def test_a_change_is_an_amendment_only_once_there_were_results():
    before, after = amended(design(["a", "b"]), None, False), design(["a", "b", "c"], degraded=["b"])
    assert amended(after, before, False) == after | {"first_plan": after["plan"], "amendments": []}
    assert amended(after, before, True)["amendments"][0]["changes"] == [
        "the rung c was added",
        "the rungs declared degraded changed from none to [b]",
    ]
    assert amended(after, None, True)["amendments"][0]["changes"] == [LOST]
    assert list(changes(before, design(["b", "a"], endpoints={"E": {"measure": "mood", "trend": "up"}}))) == [
        "`trend` of the endpoint E changed from not set to up",
        "the rungs of the analysis changed from [a, b] to [b, a]",
    ]


def test_an_earlier_releases_plan_is_the_first(tmp_path):
    out = unpack("0.1.0/capture.tar.xz", tmp_path) / "out"
    plan = json.loads((out / "sweep.json").read_text())["plan"]
    resume(tmp_path, analysis={"endpoints": {"paired": {"measure": "paired"}}})
    described = jobs.open_run(out).description
    assert described["first_plan"] == plan
    assert [x["changes"] for x in described["amendments"]] == [["the endpoint spread was removed"]]


def test_plan_names_the_rungs_that_get_no_placebos(tmp_path):
    space = Workspace(tmp_path, items=2, placebos=2, rungs=["fp32", "bf16", "rtn-w4"])
    planned = jobs.plan(space.path)
    assert planned["placebos"]["tokens"] == 2 * planned["files"][0]["tokens"]
    assert any(line.startswith("No placebos for bf16") for line in planned["summary"])
    edit_config(save_tiny(tmp_path / "odd"), quantization_config={"quant_method": "odd"})
    with pytest.raises(InputError, match=r"placebos: the rung odd cannot have any: .* its odd format"):
        space.run(rungs=["fp32", {"name": "odd", "checkpoint": "odd"}])
    assert not space.out.exists()
