"""A run's results: checked, mended, and never passed off as more than they are."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from tiny import random_chats, write_lines
from workspace import Workspace, contents

from rungway import jobs
from rungway.cluster.lock import Lock
from rungway.cluster.storage import Store
from rungway.jobs import InputError, WorkFailed

STORED = Path(__file__).parents[1] / "stored"


def unpacked(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "out"


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        ("0.1.0/built-in", "results.json"),
        ("0.2.0/built-in", "report.html"),
        ("0.2.0/built-in", "job/results.json"),
        ("0.2.0/capture", "measures.csv"),
    ],
)
def test_ruined_results_are_damage_that_report_and_run_mend(tmp_path, stored, name):
    out = unpacked(stored, tmp_path)
    for mend in (lambda: jobs.report(out), lambda: jobs.run(tmp_path / "config.yaml", out, progress=False)):
        (out / name).write_text("{}")
        (damage,) = jobs.verify(out)
        assert damage.startswith(name)
        mend()
        assert jobs.verify(out) == []
        assert (out / name).read_text() != "{}"


@pytest.mark.parametrize("kind", ["built-in", "capture", "dataset", "study"])
def test_report_waits_its_turn(tmp_path, kind):
    out = unpacked(f"0.2.0/{kind}", tmp_path)
    (out / "report.html").unlink()
    lock = Lock(Store(out))
    with pytest.raises(InputError, match="another rungway"):
        jobs.report(out)
    lock.release()
    assert not (out / "report.html").exists()


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("results"), items=4)
    write_lines(space.folder / "more.jsonl", random_chats(6, seed=1))
    space.finished = space.run(
        transcripts=["chats.jsonl", "more.jsonl"],
        directions={"mood": "pairs.jsonl"},
        analysis={"endpoints": {"E": {"measure": "mood"}}},
    )
    return space


def test_pooled_corpora_are_said_to_be_and_each_is_given_alone(space):
    (said,) = (sentence for sentence in space.finished["findings"] if "pooled" in sentence)
    assert "chats (4 items) and more (6 items)" in said
    assert "in the 4 items that they name alike" in said
    table = pd.read_csv(space.out / "measures.csv")
    assert [row["corpus"] for row in space.finished["corpus_contrasts"]] == ["chats", "more"]
    for row in space.finished["corpus_contrasts"]:
        means = table[table["sample"].str.startswith(row["corpus"])].pivot_table("value", "item", "rung")
        assert (row["n"], row["mean"]) == (len(means), pytest.approx((means["rtn-w4"] - means["fp32"]).mean()))
        assert not row["confirmatory"]
    assert "<td>more</td><td>E</td><td>rtn-w4</td>" in (space.out / "report.html").read_text()


def test_a_failed_rung_is_named_and_the_others_are_reported(space, rungway):
    blocked = space.out / "activations/more/rtn-w8.zarr/pooled"
    blocked.mkdir(parents=True)
    (blocked / "c").touch()  # where this rung's chunks must go
    with pytest.raises(WorkFailed, match="rtn-w8"):
        space.run(rungs=["fp32", "rtn-w8", "rtn-w4"])
    left = json.loads((space.out / "results.json").read_text())
    done = rungway("report", space.out, "--json", code=1)
    assert json.loads(done.stdout) == left
    assert "rtn-w8: shard" in done.stderr
    assert [row["rung"] for row in left["unfinished"]] == ["rtn-w8"]
    assert left["findings"][0].startswith("This run is not finished: rtn-w8")
    assert "<h1>Capture sweep, unfinished" in (space.out / "report.html").read_text()
    (partial,), (whole,) = left["contrasts"], space.finished["contrasts"]
    assert whole["confirmatory"]
    assert partial == whole | {"confirmatory": False} | dict.fromkeys(
        ["p_holm", "p_overall", "p_random_holm", "p_random_overall"]
    )
    assert left["shifts"] == space.finished["shifts"]
    assert jobs.verify(space.out) == []
    with pytest.raises(WorkFailed):
        jobs.open_run(space.out)

    (blocked / "c").unlink()
    mended = space.run()
    assert (mended["unfinished"], [row["confirmatory"] for row in mended["contrasts"]]) == ([], [True, True])


def test_a_failed_reference_leaves_no_earlier_results_standing(space):
    write_lines(space.folder / "third.jsonl", random_chats(2))
    blocked = space.out / "activations/third/fp32.zarr/pooled"
    blocked.mkdir(parents=True)
    (blocked / "c").touch()
    with pytest.raises(WorkFailed, match="third/fp32"):
        space.run(transcripts=["chats.jsonl", "third.jsonl"])
    assert not {"results.json", "report.html", "measures.csv", "plan.yaml"} & set(contents(space.out))
    assert jobs.verify(space.out) == []
