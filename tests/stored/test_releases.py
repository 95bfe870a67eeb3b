"""What a release stored must open, whole, in every later version."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from stored_runs import STORED, lose_shard, mean_changes, resume, unpack
from workspace import stamps

from rungway import jobs

ARCHIVES = sorted(STORED.glob("*/*.tar.xz"))


def archives(name="*"):
    chosen = [path for path in ARCHIVES if path.match(f"{name}.tar.xz")]
    assert chosen
    return pytest.mark.parametrize("stored", chosen, indirect=True, ids=lambda path: f"{path.parent.name}/{path.name}")


@pytest.fixture
def stored(request, tmp_path):
    return unpack(request.param, tmp_path)


def redefined(row):
    """A study of 0.2.0 drew isotropic directions, and projected a rung's own exit calls."""
    keys = {key for key in row if key.startswith("random_")}
    if row.get("endpoint") == "R2c" or (row.get("mode"), row.get("battery"), bool(keys)) == ("B", "bail", True):
        keys |= {"n", "mean", "ci_low", "ci_high", "p"}
    return keys


def as_registered(row):
    """Earlier releases gave only the registered rules' verdicts."""
    registered = row.get("as_registered")
    if isinstance(registered, dict):
        return row | registered
    return row | {"verdict": registered, "survives": registered} if "as_registered" in row else row


def assert_kept(old, new, place="results"):
    """Later versions may add keys, and reword sentences."""
    if isinstance(old, dict):
        assert len(new.get("caveats", ())) >= len(old.get("caveats", ())), place
        for key in old.keys() - {"findings", "caveats", "notes", "text"} - redefined(old):
            assert_kept(old[key], as_registered(new)[key], f"{place}.{key}")
    elif isinstance(old, list):
        for number, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{place}[{number}]")
    else:
        assert new == (pytest.approx(old, rel=1e-9, abs=1e-12) if isinstance(old, float) else old), place


def work(out):
    """The receipts, and all the data that they vouch for."""
    folders = ("job/receipts/", "activations/", "directions/", "inputs/", "pairs/", "values/", "dataset/")
    folders += ("checkpoints/", "freeze/", "samples/", "substrate/", "verdicts/")
    return {name: stamp for name, stamp in stamps(out).items() if name.startswith(folders)}


@archives()
def test_it_verifies_resumes_with_nothing_redone_and_reports_the_same_numbers(stored, monkeypatch):
    out = stored / "out"
    old, before = json.loads((out / "results.json").read_text()), work(out)
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("a finished run started Ray"))

    assert jobs.verify(out) == []
    assert jobs.status(out)["state"] == "complete"
    assert_kept(old, resume(stored))
    for name in ("results.json", "report.html"):
        (out / name).unlink()
    assert_kept(old, jobs.report(out))

    assert (out / "report.html").stat().st_size
    assert jobs.verify(out) == []
    assert work(out) == before
    assert json.loads((out / "run.json").read_text())["format"] == 2
    assert_kept(old, resume(stored))


@pytest.mark.parametrize(
    ("archive", "units"),
    [
        ("0.1.0/capture.tar.xz", ["inputs/corpora/chats", "activations/chats/rtn-w4"]),
        ("0.2.0/study.tar.xz", ["samples/mode-c/rtn-w4", "verdicts/study1/fp32", "activations/mode-c.fp32/rtn-w4"]),
    ],
)
def test_an_unfinished_run_does_only_what_is_missing_and_gives_the_same_data(tmp_path, archive, units):
    out = unpack(archive, tmp_path) / "out"
    old = json.loads((out / "results.json").read_text())
    for unit in units:
        lose_shard(out, unit)
    kept = work(out)
    new = resume(tmp_path)
    # A redrawn sample now records each reply's seed, so what was made from its file is made again.
    remade = re.compile(r"mode-c[./]rtn-w4")
    assert all(work(out)[name] == stamp for name, stamp in kept.items() if not remade.search(name))
    assert jobs.verify(out) == []
    found, expected = mean_changes(new), mean_changes(old)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)  # another processor rounds otherwise


@archives("capture")
def test_its_arrays_read_as_they_did(stored):
    run = jobs.open_run(stored / "out")
    for key, expected in np.load(stored / "opened.npz").items():
        part, *rung, name = key.split("/")
        found = getattr(run, part)(rung=rung[0])[name] if rung else run.direction(name)
        assert found.values.tolist() == expected.tolist(), key


@archives("study")
def test_a_studys_activations_read_as_they_did(stored):
    run = jobs.open_run(stored / "out")
    for key, expected in np.load(stored / "opened.npz").items():
        np.testing.assert_array_equal(run.activations(*key.split("/")).pooled, expected)


@archives("dataset")
def test_a_dataset_opens_with_its_digest_and_every_sample(stored):
    dataset = jobs.open_dataset(stored / "out")
    assert dataset.digest == json.loads((stored / "out/results.json").read_text())["dataset_digest"]
    assert [len(samples) for samples in dataset.samples.values()] == [18, 18, 18]


@archives("simulation")
def test_its_replications_read_as_they_did(stored):
    expected = pd.read_csv(stored / "opened.csv", index_col=[0, 1])
    pd.testing.assert_frame_equal(jobs.replication_values(stored / "out"), expected, rtol=1e-12, atol=0)
