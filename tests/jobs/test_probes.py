"""A capture's `probes`, from the config to the report."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tiny import WORDS, chat, write_lines
from workspace import Workspace, copied, stamps

from rungway import jobs
from rungway.jobs import InputError, open_run
from rungway.jobs.capture.probe_targets import targets
from rungway.jobs.capture.spec import ProbeSpec
from rungway.stats.probes import fit_probe


def labelled_chats():
    rng = np.random.default_rng(0)
    rows = []
    for item in range(30):
        words = WORDS[:6] if item % 2 else WORDS[8:]
        labels = {"feline": bool(item % 2), "coin": ["heads", "tails"][rng.integers(2)], "rare": item < 3, "same": 1}
        rows += [
            {"item": f"i{item}", **labels, "messages": chat("go", " ".join(rng.choice(words, 8)))} for _ in range(2)
        ]
    return rows


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("probes"), shard_size=64)
    write_lines(space.folder / "chats.jsonl", labelled_chats())
    np.save(space.folder / "far.npy", np.ones(64, np.float32))
    far = {"name": "far", "rung": "fp32", "steer": {"direction": "far", "layer": 0, "strength": 2000}}
    space.results = space.run(
        rungs=["fp32", "rtn-w8", far], directions={"far": "far.npy"}, probes=["Feline", "coin", "rare"]
    )
    return space


def test_only_a_probe_that_works_gets_verdicts(done):
    works = {row["probe"]: (row["works"], row["reason"]) for row in done.results["probes"]}
    assert works == {
        "Feline": (True, None),
        "coin": (False, "it was not shown to beat chance at the reference"),
        "rare": (False, "each class needs 6 items or more"),
    }
    verdicts = {(row["probe"], row["rung"]): row["verdict"] for row in done.results["probe_transfer"]}
    assert verdicts.pop(("Feline", "far")) in ("offset", "lost-separability", "undetermined")
    assert verdicts == {("Feline", "rtn-w8"): "no-loss-shown", ("coin", "rtn-w8"): None, ("coin", "far"): None}
    assert any("The accuracy of the probe Feline (layer 1) fell" in line for line in done.results["findings"])
    assert "<h2>Probes</h2>" in (done.out / "report.html").read_text()


def test_a_rung_is_scored_by_the_references_probe_of_the_other_items(done):
    table = pd.read_csv(done.out / "probes.csv").query("probe == 'Feline' and rung == 'rtn-w8'")
    assert (table.groupby("item")["fold"].nunique() == 1).all()
    before, after = (open_run(done.out).activations(rung=rung).sel(layer=1) for rung in ("fp32", "rtn-w8"))
    assert table["positive"].tolist() == before.feline.values.tolist()
    held_out = (table["fold"] == 0).to_numpy()
    ranks = table.groupby("item")["positive"].transform("mean") * 100 + pd.factorize(table["item"], sort=True)[0]
    probe = fit_probe(before.pooled.values[~held_out], before.feline.values[~held_out], ranks[~held_out])
    np.testing.assert_allclose(table["logit"][held_out], probe.logits(after.pooled.values[held_out]), atol=1e-4)
    row = done.results["probe_transfer"][0]
    assert row["auroc"] == pytest.approx(roc_auc_score(table["positive"], table["logit"]))
    assert row["accuracy"] == pytest.approx(((table["logit"] > 0) == table["positive"]).mean())


def test_a_run_stored_without_labels_gains_them_for_a_probe_and_not_before(tmp_path, monkeypatch):
    space = Workspace(tmp_path, rungs=["fp32"], shard_size=64)
    write_lines(tmp_path / "chats.jsonl", labelled_chats())
    with monkeypatch.context() as earlier:
        earlier.setattr("rungway.jobs.inputs.transcripts.fields.TranscriptRow.plain_fields", lambda _row: {})
        space.run()
    before = stamps(space.out / "activations")
    space.run()
    assert stamps(space.out / "activations") == before
    assert space.run(probes="feline")["probes"][0]["works"]
    assert stamps(space.out / "activations").items() > before.items()
    assert json.loads((space.out / "results.json").read_text())["findings"][0].startswith("On fp32, the probe feline")


@pytest.mark.parametrize(
    ("probes", "message"),
    [
        ("felin", "probes: felin: no row has a plain field 'felin'; did you mean 'feline'"),
        ("same", "'same' has the same value wherever"),
        ("corpus", "'corpus' has the same value wherever"),
        ({"coin": {"positive": "head"}}, "no row's 'coin' is 'head'; did you mean 'heads'"),
        ({"coin": {"above": 1}}, "`above` needs numbers"),
        ({"p": {"label": "feline", "layers": 2}}, "probes: p: layers: layer 2 is not captured"),
        ([{"label": "coin"}], "list labels alone, or name each probe"),
    ],
)
def test_a_probe_that_cannot_be_trained_is_refused_before_any_work(done, tmp_path, probes, message):
    space = copied(done, tmp_path)
    space.configure(probes=probes)
    for call in (lambda: jobs.plan(space.path), space.run):
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(
    ("values", "keys", "expected"),
    [
        ([1, "1", 1.0, "Yes", True, 0, "false", "", np.nan], {}, {"p": [1, 1, 1, 1, 1, 0, 0, None, None]}),
        (["Sums", "code", "sums "], {"positive": "SUMS"}, {"p": [1, 0, 1]}),
        ([1.0, 0.0, np.nan], {"positive": False}, {"p": [0, 1, None]}),
        (["a", "b", "c"], {}, {"p=a": [1, 0, 0], "p=b": [0, 1, 0], "p=c": [0, 0, 1]}),
        ([0, 3, 10, 10, 10], {}, {"p": [0, 0, 1, 1, 1]}),
        (["2", "10", "9"], {"above": 9}, {"p": [0, 1, 0]}),
        ([1, 2, 3], {"positive": [1, "3"]}, {"p": [1, 0, 1]}),
    ],
)
def test_the_classes_that_a_label_gives(values, keys, expected):
    found = targets("p", ProbeSpec(label="x", **keys), values)
    assert {x.name: [None if np.isnan(c) else c for c in x.classes] for x in found} == expected


def test_rows_that_share_a_prompt_and_name_no_item_stay_in_one_fold(tmp_path):
    rng = np.random.default_rng(0)
    prompts = [(" ".join(rng.choice(WORDS, 6)), bool(rng.integers(2))) for _ in range(24)]
    rows = [{"coin": coin, "messages": chat(prompt, WORDS[n])} for prompt, coin in prompts for n in range(4)]
    space = Workspace(tmp_path, shard_size=64)
    write_lines(tmp_path / "chats.jsonl", rows)
    (probe,) = space.run(rungs=["fp32"], measure_pooling="prompt_end", probes="coin")["probes"]
    assert (probe["items"], probe["works"]) == (24, False)


def test_a_marker_of_a_missing_truth_value_is_in_neither_class():
    (target,) = targets("p", ProbeSpec(label="ok", positive=True), ["TRUE", "NA", "false"])
    np.testing.assert_array_equal(target.classes, [1, np.nan, 0])
