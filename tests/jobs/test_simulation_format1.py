"""Simulations that 0.2.0 stored open whatever their faults, and resume only where none touched them."""

import json
import tarfile
from pathlib import Path

import pytest
from workspace import stamps

from rungway import jobs
from rungway.jobs.simulation import format1

ARCHIVE = Path(__file__).parents[1] / "stored/0.2.0/faulty/simulations.tar.xz"


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def run(folder, old="", new=""):
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace(old, new))
    return jobs.run(config, folder / "out", in_process=True, progress=False)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("reseeds", "same seed in every replication"),
        ("later-cell", "noisy=true.*Python's `random`"),
        ("at-import", "without a seed at import"),
        ("infinity", "an infinite value dropped"),
        ("hidden-infinity", "an infinite value dropped"),
        ("glob", r"seeks data/a\.txt, which it did not find"),
    ],
)
def test_a_faulty_run_is_refused_and_left_as_it_was(stored, name, fault):
    before = stamps(stored / name / "out")
    with pytest.raises(jobs.InputError, match=f"{fault}.*another --out"):
        run(stored / name)
    assert stamps(stored / name / "out") == before


def test_another_numpy_hides_no_fault(stored, monkeypatch):
    monkeypatch.setattr(format1.np, "__version__", "9.0")
    with pytest.raises(jobs.InputError, match=r"without a seed at import.*unless NumPy 9\.0 draws otherwise"):
        run(stored / "at-import")


def test_shards_too_long_to_repeat_hide_no_draw_at_import(stored, monkeypatch):
    monkeypatch.setattr(format1, "LONGEST_SHARD", 1e-12)
    with pytest.raises(jobs.InputError, match=r"numbers are wrong: .*'x' changed .* in another process"):
        run(stored / "at-import")


def test_a_faulty_run_still_opens(stored):
    out = stored / "reseeds/out"
    old = json.loads((out / "results.json").read_text())
    assert jobs.report(out) == old
    assert jobs.replay(out, old["cells"][0]["name"], 7) == {"x": jobs.replication_values(out)["x"].iloc[7]}


def test_only_a_spelling_that_the_model_can_tell_blocks_a_resume(stored):
    with pytest.raises(jobs.InputError, match="the config now spells them"):
        run(stored / "spelling", "{a: 1, b: 0}, n: 10", "{b: 0, a: 1}, n: 10.0")
    assert run(stored / "spelling", "{b: 0, a: 1}", "{a: 1, b: 0}")["cells"][0]["replications"] == 60


@pytest.mark.parametrize("name", ["dotfiles", "seeded"])
def test_a_sound_run_resumes_and_grows_with_nothing_redone(stored, name):
    folder = stored / name
    old = json.loads((folder / "out/results.json").read_text())
    before = stamps(folder / "out/job/receipts")
    assert run(folder)["cells"] == old["cells"]
    assert stamps(folder / "out/job/receipts") == before
    assert run(folder, "replications: 60", "replications: 90")["cells"][0]["measures"]["x"]["n"] == 90
    assert before.items() < stamps(folder / "out/job/receipts").items()
    assert jobs.verify(folder / "out") == []


@pytest.mark.parametrize("resumed", [False, True])
def test_a_dotfile_that_the_model_reads_may_not_change(stored, resumed):
    (stored / "dotfiles/.env").write_text("NAME=other")
    if resumed:
        run(stored / "dotfiles")
    (stored / "dotfiles/data/.shift").write_text("4")
    with pytest.raises(jobs.InputError, match=r"data/\.shift has changed since|changed since: the file data/\.shift"):
        run(stored / "dotfiles")
