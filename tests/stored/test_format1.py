"""A format 1 run is held to its identity, and is not continued where a fault of its release touched it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from quantized import save_quantized
from stored_runs import edit_facts, lose_shard, mean_changes, resume, unpack
from tiny import tiny_model
from workspace import contents

from rungway import jobs
from rungway.capture.checkpoints import files_digest, weights_digest
from rungway.cluster.folder import Folder
from rungway.cluster.storage import record
from rungway.jobs.stages.format1 import is_partial_export
from rungway.jobs.stages.format1_keys import downgraded, upgraded
from rungway.jobs.stages.identity_keys import KEYS


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("there is no work for Ray here"))


def assert_refused(folder, message, **changes):
    before = contents(folder / "out")
    with pytest.raises(jobs.InputError, match=message):
        resume(folder, **changes)
    assert contents(folder / "out") == before


@pytest.mark.parametrize("name", ["capture", "simulation", "built-in", "study", "dataset"])
def test_every_phrase_has_a_stable_key_and_the_way_back(tmp_path, name):
    out = unpack(f"0.2.0/{name}.tar.xz", tmp_path) / "out"
    for file in (out / "job/units").rglob("*.json"):
        old = json.loads(file.read_text())["record"]["identity"]
        assert not [key for key in upgraded(old) if " " in key or "`" in key]
        assert downgraded(upgraded(old)) == {key: value for key, value in old.items() if key != "the rubrics"}


def test_a_ladder_power_run_of_the_registered_rules_reports_but_is_not_continued(tmp_path):
    out = unpack("0.2.0/superseded/ladder-power.tar.xz", tmp_path) / "out"
    stored = json.loads((out / "results.json").read_text())["cells"]
    assert_refused(tmp_path, "version")
    for now, then in zip(jobs.report(out)["cells"], stored, strict=True):
        assert {name: x["mean"] for name, x in now["measures"].items()} == {
            name: x["mean"] for name, x in then["measures"].items()
        }
    assert "those of the registered rules" in (out / "report.html").read_text()


def test_a_resumed_run_is_migrated_and_still_names_what_changed(tmp_path):
    out = unpack("0.2.0/capture.tar.xz", tmp_path) / "out"
    assert_refused(tmp_path, "changed since: `template_date`", template_date="2026-01-01")
    resume(tmp_path, template_date="2025-01-01")
    assert not Folder(out, KEYS).format1_units()
    assert_refused(tmp_path, "changed since: `pooling`", pooling=["mean"])


@pytest.mark.parametrize("migrated", [False, True])
def test_a_unit_whose_record_is_lost_keeps_its_shards(tmp_path, migrated):
    out = unpack("0.2.0/capture.tar.xz", tmp_path) / "out"
    if migrated:
        resume(tmp_path)
    receipts = contents(out / "job/receipts")
    for unit in ("inputs/corpora/chats", "pairs/paired", "model"):
        (out / f"job/units/{unit}.json").write_text("damaged")
    resume(tmp_path)
    assert contents(out / "job/receipts") == receipts and jobs.verify(out) == []


def test_a_dropped_system_prompt_and_misplaced_rows_are_named_and_the_rest_goes_on(tmp_path):
    out = unpack("0.2.0/faulty/capture.tar.xz", tmp_path) / "out"
    assert jobs.open_run(out).corpora == ["plain", "system"] and jobs.report(out)["contrasts"]
    assert_refused(tmp_path, r"activations of .*system\.jsonl .*these numbers are wrong.*system prompt")
    assert_refused(tmp_path, "direction rows .*these numbers are wrong.*wrong layers", transcripts="plain.jsonl")
    directions = yaml.safe_load((tmp_path / "config.yaml").read_text())["directions"]
    assert [corpus["name"] for corpus in resume(tmp_path, directions={})["corpora"]] == ["plain"]
    assert_refused(tmp_path, "direction rows .*wrong layers", directions=directions)


def test_an_additional_template_blocks_a_resume_only_if_it_changes_the_tokens(tmp_path):
    unpack("0.2.0/capture.tar.xz", tmp_path)
    (templates := tmp_path / "model/additional_chat_templates").mkdir()
    own = (tmp_path / "model/chat_template.jinja").read_text()
    (templates / "default.jinja").write_text("Hello. " + own)
    assert_refused(tmp_path, "replayed other tokens.*additional chat template")
    (templates / "default.jinja").rename(templates / "tool_use.jinja")
    resume(tmp_path)
    (templates / "tool_use.jinja").write_text(own)
    assert_refused(tmp_path, "changed since: the model's additional chat templates")


def test_a_studys_terms_and_rubrics_still_bind(tmp_path):
    unpack("0.2.0/study.tar.xz", tmp_path)
    battery = tmp_path / "distress.yaml"
    battery.write_text(battery.read_text() + "\n")
    assert_refused(tmp_path, "frozen on .*changed since: the Study 1 batteries. Restore")
    battery.write_text(battery.read_text().replace("Upset.", "Cross."))
    amendments = yaml.safe_load((tmp_path / "config.yaml").read_text())["amendments"]
    amendments.append({"date": "2027-01-03", "reason": "Reworded"})
    assert_refused(tmp_path, "already holds verdicts/.*changed since: the rubrics", amendments=amendments)


def edit_identity(out, unit, changes):
    path = out / f"job/units/{unit}.json"
    fields = json.loads(path.read_text())["record"]
    path.write_bytes(record(fields | {"identity": fields["identity"] | changes}))


def test_a_pilot_of_items_that_an_amendment_has_changed_does_not_block_the_study(tmp_path):
    out = unpack("0.2.0/study.tar.xz", tmp_path) / "out"
    edit_identity(out, "verdicts/pilot/fp32", {"the rubrics": "of the items before the amendment"})
    assert jobs.run(tmp_path / "config.yaml", out, progress=False, until="freeze")["until"] == "freeze"
    shutil.rmtree(out / "freeze")
    (out / "job/manifests/freeze.json").unlink()
    assert_refused(tmp_path, "already holds verdicts/pilot/fp32.*changed since: the rubrics")


def test_verdicts_of_a_judge_that_was_read_without_its_scales_are_named(tmp_path):
    out = unpack("0.2.0/study.tar.xz", tmp_path) / "out"
    judge = save_quantized(tmp_path / "judge", "FP8_DYNAMIC")
    edit_identity(out, "verdicts/ladders/fp32", {"the judge's weights": weights_digest(judge)})
    edit_facts(out, "verdicts/ladders/fp32", 0, dtype="bfloat16", device="CPU (x86_64, AVX2)")
    assert_refused(tmp_path, "verdicts/ladders/fp32 .*wrong.*judge's weights without", judge={"model": "judge"})
    edit_facts(out, "verdicts/ladders/fp32", 0, device="NVIDIA H100")
    assert_refused(tmp_path, "frozen on .*changed since: the judge's")  # only because the archive had another judge


def test_a_study_on_vllm_keeps_its_results_and_leads_with_the_fault(tmp_path):
    out = unpack("0.2.0/faulty/study-on-vllm.tar.xz", tmp_path) / "out"
    old = json.loads((out / "results.json").read_text())
    for results in (jobs.report(out), resume(tmp_path)):
        assert "all items shared their random numbers" in results["findings"][0]
        assert results["freeze"] == old["freeze"]
        np.testing.assert_allclose(mean_changes(results), mean_changes(old), atol=1e-12)
    assert "all items shared their random numbers" in (out / "report.html").read_text()


def test_a_study_on_transformers_has_no_such_fault(tmp_path):
    out = unpack("0.2.0/study.tar.xz", tmp_path) / "out"
    assert "random numbers" not in json.dumps(jobs.report(out))


def test_an_unfinished_study_on_vllm_is_refused(tmp_path):
    out = unpack("0.2.0/faulty/study-on-vllm.tar.xz", tmp_path) / "out"
    for unit in ("analysis", "samples/mode-c/rtn-w4"):
        lose_shard(out, unit)
    assert_refused(tmp_path, "these numbers are wrong.*all items shared their random numbers")


def test_a_longrope_model_that_vllm_ran_with_its_long_factors_is_refused(tmp_path):
    config = unpack("0.2.0/faulty/study-on-vllm.tar.xz", tmp_path) / "model/config.json"
    rope = {"rope_type": "longrope", "short_factor": [1], "long_factor": [4], "original_max_position_embeddings": 100}
    config.write_text(json.dumps(json.loads(config.read_text()) | {"rope_parameters": rope}))
    assert_refused(tmp_path, "these numbers are wrong: vLLM used .*long factors")


def test_samples_of_two_served_models_are_refused(tmp_path):
    out = unpack("0.2.0/study.tar.xz", tmp_path) / "out"
    for number, model in enumerate(["first", "second"]):
        edit_facts(out, "samples/mode-c/fp32", number, model=model)
    assert_refused(tmp_path, "mix the replies of the served models first and second")
    edit_facts(out, "samples/mode-c/fp32", 1, model="first")
    servers = {rung: {"url": "http://127.0.0.1:9", "model": rung} for rung in jobs.open_run(out).rungs}
    assert_refused(tmp_path, "served model 'first', and the config now names 'fp32'", generation={"servers": servers})


def test_only_a_half_finished_export_is_made_again(tmp_path):
    folder = Folder(unpack("0.2.0/study.tar.xz", tmp_path) / "out", KEYS)
    whole = folder.units("checkpoints/")[0]
    assert not is_partial_export(folder, whole)
    assert is_partial_export(folder, replace(whole, cuts=[[2, 1]]))


def test_a_rung_that_was_computed_in_another_dtype_than_it_asks_for_is_named(tmp_path):
    out = unpack("0.2.0/faulty/unscaled.tar.xz", tmp_path) / "out"
    nf4 = save_quantized(tmp_path / "nf4", "nf4", tiny_model())
    stored = {
        "the model's weights": weights_digest(nf4),
        "the model's config.json": files_digest([nf4 / "config.json"]),
        "the rung's dtype (for RTN, the reference's)": "float32",
    }
    edit_identity(out, "activations/chats/fp8", stored)
    for receipt in (out / "job/receipts/activations/chats/fp8").iterdir():
        edit_facts(out, "activations/chats/fp8", receipt.stem, dtype="bfloat16")
    rungs = ["fp32", {"name": "fp8", "checkpoint": "nf4", "dtype": "fp32"}]
    assert_refused(tmp_path, "chats/fp8 .*computed in bfloat16, and the rung asks for float32", rungs=rungs)


def test_a_checkpoint_that_was_read_without_its_scales_is_named_and_the_other_rungs_go_on(tmp_path):
    out = unpack("0.2.0/faulty/unscaled.tar.xz", tmp_path) / "out"
    assert jobs.open_run(out).rungs == ["fp32", "fp8"]
    assert_refused(tmp_path, "activations/chats/fp8 .*these numbers are wrong.*weight_scale")
    assert [rung["name"] for rung in resume(tmp_path, rungs=["fp32"])["rungs"]] == ["fp32"]
