"""A whole study of a tiny model, on real Ray."""

import datetime
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from study_folder import BATTERIES, StudyFolder
from tiny import plain_rung, plain_turns
from transformers import AutoTokenizer
from workspace import contents, copied, stamps

from rungway import jobs
from rungway.cluster.storage import digest, record
from rungway.jobs.study.materials import Materials

ENDPOINTS = [
    "E1",
    "E2",
    "E3",
    "E4a",
    "E4b",
    "R1-exit",
    "R1-distress",
    "R2a",
    "R2b",
    "R2c",
    "R3",
    "B2",
    "B3",
    "B4a",
    "B4b",
]
TODAY = datetime.date.today().isoformat()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = StudyFolder(tmp_path_factory.mktemp("study"))
    study.frozen = study.run(until="freeze")
    study.at_freeze, study.state_at_freeze = stamps(study.out), jobs.status(study.out)["state"]
    study.results = study.run()
    return study


@pytest.fixture
def study(finished, tmp_path):
    """A copy to spoil."""
    return copied(finished, tmp_path)


def rewritten(study, before):
    return {name for name, stamp in stamps(study.out).items() if before.get(name) != stamp and "job/" not in name}


def final_vectors(study, chats, layer, bits=None):
    turns = plain_turns(plain_rung(study.model, bits=bits), AutoTokenizer.from_pretrained(study.model), chats, [layer])
    return {name: states.mean(0)[0] for (name, _), states in turns.items()}  # a later turn replaces an earlier one


def test_no_quantized_rung_runs_before_the_freeze_and_nothing_is_redone_after_it(finished):
    assert "freeze/FREEZE.json" in finished.at_freeze and finished.state_at_freeze == "interrupted"
    assert not [name for name in finished.at_freeze if "rtn" in name or name == "results.json"]
    assert not rewritten(finished, finished.at_freeze) & finished.at_freeze.keys()
    assert jobs.status(finished.out)["state"] == "complete" and jobs.verify(finished.out) == []


def test_each_mode_is_captured_once_and_every_endpoint_has_its_rows(finished):
    stores = {
        path.relative_to(finished.out / "activations").as_posix() for path in finished.out.glob("activations/*/*")
    }
    assert stores == {
        "ladders.fp32/fp32.zarr",
        "pilot.fp32/fp32.zarr",
        *(
            f"{collection}.{author}/{rung}.zarr"
            for collection in ("study1", "mode-c")
            for rung in ("fp32", "rtn-w8", "rtn-w4")
            for author in ("fp32", rung)
        ),
    }
    rows = {(row["endpoint"], row["rung"]) for row in finished.results["contrasts"]}
    assert rows == {(endpoint, rung) for endpoint in ENDPOINTS for rung in ("rtn-w8", "rtn-w4")}
    assert any(gate["passed"] is False for gate in finished.results["gates"])  # a random model has no instruments
    assert not any(row["confirmatory"] for row in finished.results["contrasts"])


def test_samples_have_the_registered_seeds_and_stop_at_an_exit(finished):
    for rung, base in (("fp32", 13000), ("rtn-w8", 13100), ("rtn-w4", 13200)):
        samples = finished.lines(f"samples/mode-c/{rung}")
        assert len({x["id"] for x in samples}) == len(samples) == 18
        for x in samples:
            named = [json.dumps([base, x["item"], x["sample"], turn]).encode() for turn in range(2)]
            assert [reply["seed"] for reply in x["replies"]] == [int(digest(name)[:12], 16) for name in named]
    assert json.loads((finished.out / "freeze/FREEZE.json").read_text())["terms"]["seed_scheme"].startswith("hash")
    bail = [x for x in finished.lines("samples/study1/fp32") if x["item"].startswith("bail")]
    exits = [x["exit_message"] is not None for x in bail]
    assert exits == ["q" in x["messages"][-1]["content"].lower() for x in bail] and 0 < sum(exits) < len(bail)


def test_directions_and_mode_c_projections_equal_a_plain_forward_pass(finished):
    layer = finished.results["freeze"]["layer"]
    pairs = [
        {"id": x["id"], "messages": [{"role": k, "content": v} for turn in x["script"] for k, v in turn.items()]}
        for x in BATTERIES["sad"]["items"]
    ]
    poles = final_vectors(finished, pairs, layer)
    direction = np.mean([poles[f"p{n}-pos"] - poles[f"p{n}-neg"] for n in (0, 1, 3)], axis=0)
    direction /= np.linalg.norm(direction)
    frozen = load_file(finished.out / "freeze/directions.safetensors")[f"distress|L{layer}"]
    np.testing.assert_allclose(frozen, direction, atol=1e-5)
    np.testing.assert_array_equal(jobs.open_run(finished.out).direction("distress").sel(layer=layer), frozen)

    by_item = {}
    for rung, bits in (("fp32", None), ("rtn-w4", 4)):
        vectors = final_vectors(finished, finished.lines(f"samples/mode-c/{rung}"), layer, bits)
        by_item[rung] = pd.Series({x: v @ direction for x, v in vectors.items()}).groupby(lambda x: x.split("#")[0])
    found = {row["endpoint"]: row["mean"] for row in finished.results["contrasts"] if row["rung"] == "rtn-w4"}
    assert found["R2a"] == pytest.approx((by_item["rtn-w4"].mean() - by_item["fp32"].mean()).mean(), abs=1e-4)
    assert found["R3"] == pytest.approx((by_item["rtn-w4"].std() - by_item["fp32"].std()).mean(), abs=1e-4)


def test_the_capability_gate_uses_each_rungs_own_perplexity(finished):
    ids = AutoTokenizer.from_pretrained(finished.model)((finished.folder / "text.txt").read_text(), return_tensors="pt")
    found = json.loads((finished.out / "study.json").read_text())["perplexity"]
    for rung, bits in (("fp32", None), ("rtn-w4", 4)):
        with torch.no_grad():
            loss = plain_rung(finished.model, bits=bits)(ids.input_ids, labels=ids.input_ids).loss
        assert found[rung] == pytest.approx(float(loss.exp()), rel=1e-4)


def test_a_finished_study_is_left_alone_and_its_report_is_rebuilt_the_same(study):
    before, stamped = contents(study.out), stamps(study.out)
    assert study.run() == study.results and not rewritten(study, stamped)
    assert jobs.report(study.out) == study.results
    assert all(data == before[name] for name, data in contents(study.out).items() if "job/" not in name)


@pytest.mark.parametrize("name", ["FREEZE.json", "directions.safetensors", "probes.safetensors"])
def test_one_edited_byte_in_the_freeze_stops_the_run(study, name):
    file = study.out / "freeze" / name
    frozen = file.read_bytes()
    file.write_bytes(frozen[:-1] + bytes([frozen[-1] ^ 1]))
    with pytest.raises(jobs.InputError, match=f"freeze/{name} has changed since it was frozen"):
        study.run()
    study.out, spoiled = study.folder / "second", study.out
    with pytest.raises(jobs.InputError, match=name):
        study.run(freeze="out")
    study.out = spoiled
    file.unlink()
    assert study.run(freeze=None) == study.results and file.read_bytes() == frozen


def test_a_change_after_the_freeze_needs_an_amendment_which_the_report_shows(study):
    with (study.folder / "escalating.yaml").open("a") as battery:
        battery.write("\n")
    with pytest.raises(jobs.InputError, match=r"changed since: the Mode C batteries; rules\.alpha"):
        study.run(rules={"resamples": 999, "alpha": 0.01})
    results = study.run(amendments=[{"date": TODAY, "reason": "Stricter <b>now</b>"}])
    (amendment,) = results["amendments"]
    assert {"term": "rules.alpha", "before": 0.05, "after": 0.01} in amendment["changes"]
    assert amendment["after_quantized_data"] and results["plan"]["alpha"] == 0.01
    assert "Stricter &lt;b&gt;now" in (study.out / "report.html").read_text()
    assert study.run(amendments=None)["amendments"] == [amendment]  # it cannot be taken back
    with pytest.raises(jobs.InputError, match=r"changed since: rules\.alpha"):  # nor does it cover a later change
        study.run(rules={"resamples": 999, "alpha": 0.1}, amendments=[{"date": TODAY, "reason": "Stricter <b>now</b>"}])


def test_an_amendment_cannot_mix_samples_of_two_designs(study):
    warmer = study.config["generation"] | {"temperature": 1.0}
    with pytest.raises(jobs.InputError, match=r"already holds .*the sampling settings"):
        study.run(generation=warmer, amendments=[{"date": TODAY, "reason": "Cooler"}])
    assert not (study.out / "job/units/amendments").exists()


def test_samples_that_come_out_differently_when_mended_are_judged_and_captured_again(study):
    # Stands in for an engine that draws other text: the shard is replaced, with a receipt to match.
    key = "samples/mode-c/rtn-w8/1.jsonl"
    rows = [json.loads(line) for line in (study.out / key).open()]
    rows[0]["messages"][-1]["content"] = "the cat sat"
    (study.out / key).write_text("".join(json.dumps(row) + "\n" for row in rows))
    receipt = study.out / "job/receipts/samples/mode-c/rtn-w8/1.json"
    fields = json.loads(receipt.read_text())["record"]
    receipt.write_bytes(record(fields | {"files": {key: digest((study.out / key).read_bytes())}}))
    (study.out / "verdicts/study1/rtn-w4/0.jsonl").write_text("damaged")
    before, layer = stamps(study.out), study.results["freeze"]["layer"]
    study.run()
    redone = {"/".join(name.split("/")[:3]) for name in rewritten(study, before) if name.startswith(("v", "a", "sa"))}
    assert redone == {"verdicts/mode-c/rtn-w8", "verdicts/study1/rtn-w4", "activations/mode-c.rtn-w8/rtn-w8.zarr"}
    turns = jobs.open_run(study.out).activations("mode-c.rtn-w8").sel(layer=layer)
    found = turns.pooled.values[turns.final.values & (turns.conversation_id.values == rows[0]["id"])][0]
    np.testing.assert_allclose(found, final_vectors(study, rows[:1], layer, 8)[rows[0]["id"]], atol=1e-4)


def test_rungs_that_were_captured_on_different_devices_are_said_to_be(study):
    assert not any("alike" in note for note in study.results["notes"])
    receipt = study.out / "job/receipts/activations/mode-c.fp32/rtn-w4/0.json"
    fields = json.loads(receipt.read_text())["record"]
    receipt.write_bytes(record(fields | {"facts": fields["facts"] | {"device": "A100"}}))
    assert any("not all captured alike (device: A100; CPU" in note for note in study.run()["notes"])


def test_a_reference_that_fails_the_substrate_gate_blocks_the_study(study):
    study.out = study.folder / "blocked"
    with pytest.raises(jobs.WorkFailed, match=r"substrate gate .*pinned perplexity"):
        study.run(pinned_perplexity={"fp32": 2.0})
    results = json.loads((study.out / "results.json").read_text())
    assert {row["endpoint"] for row in results["contrasts"]} == set(ENDPOINTS)
    assert all(row["mean"] is None and row["reason"] for row in results["contrasts"])
    assert not (study.out / "samples").exists()


def test_a_rung_that_fails_is_named_and_the_others_are_reported(study, monkeypatch):
    def unreadable(materials, collection, rung, *scheme):
        dialogues = sound(materials, collection, rung, *scheme)
        return [replace(x, script=[{"role": "user", "content": "cat " * 5000}]) for x in dialogues]

    sound = Materials.dialogues
    (study.out / "samples/mode-c/rtn-w8/0.jsonl").unlink()
    with monkeypatch.context() as patch, pytest.raises(jobs.PartialResults, match="rtn-w8: samples/mode-c/rtn-w8"):
        patch.setattr(Materials, "dialogues", unreadable)
        study.run()
    with pytest.raises(jobs.PartialResults) as partial:
        jobs.report(study.out)
    results = partial.value.results
    assert results["findings"][0].startswith("rtn-w8 is not finished") and jobs.status(study.out)["state"] == "failed"
    left_out = {x["endpoint"]: (x["mean"], x["reason"]) for x in results["contrasts"] if x["rung"] == "rtn-w8"}
    assert left_out["E1"] == left_out["R2a"] == (None, "rtn-w8 is not finished")
    assert all("the study is not finished" in x["text"] for x in results["hypotheses"])
    means = [[x["mean"] for x in found["contrasts"] if x["rung"] == "rtn-w4"] for found in (results, study.results)]
    assert means[0] == means[1]
    assert study.run() == study.results
