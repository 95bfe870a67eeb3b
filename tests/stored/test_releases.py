"""What a release stored must open, whole, in every later version."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from workspace import stamps

from rungway import jobs

ARCHIVES = sorted(Path(__file__).parent.glob("*/*.tar.xz"))


def archives(name="*"):
    chosen = [path for path in ARCHIVES if path.match(f"{name}.tar.xz")]
    assert chosen
    return pytest.mark.parametrize("stored", chosen, indirect=True, ids=lambda path: f"{path.parent.name}/{path.name}")


@pytest.fixture
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_kept(old, new, place="results"):
    """Later versions may add keys, and reword sentences."""
    if isinstance(old, dict):
        for key in old.keys() - {"findings", "notes"}:
            assert_kept(old[key], new[key], f"{place}.{key}")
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


def resume(stored):
    if (stored / "config.yaml").exists():
        return jobs.run(stored / "config.yaml", stored / "out", workers=1, progress=False)
    design = {"experiment": "experiment.textproto", "batteries": "batteries", "perplexity": "perplexity.json"}
    return jobs.import_dataset(stored / "bundle.pb", out=stored / "out", **{k: stored / v for k, v in design.items()})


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
