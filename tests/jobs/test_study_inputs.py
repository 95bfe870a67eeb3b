"""What a study takes from elsewhere: its config, an imported dataset, and another run's or the published freeze."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from release import BITS, score_record, write_release
from release import key as key_of
from safetensors.numpy import load_file
from study_folder import BATTERIES, StudyFolder
from tiny import relative_errors

from rungway import jobs
from rungway.jobs.kinds import configured
from rungway.jobs.study.config import StudyConfig
from rungway.jobs.study.result import evidence_of

PUBLISHED = Path(__file__).parents[3] / "shared/published"
needs_published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published files are not here")


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    return StudyFolder(tmp_path_factory.mktemp("blank"))


@pytest.fixture
def study(blank, tmp_path):
    blank.__dict__ |= {"path": blank.folder / f"{tmp_path.name}.yaml", "out": tmp_path / "out"}
    config = blank.config
    blank.configure()
    yield blank
    blank.config = config


def test_plan_counts_the_conversations_under_pressure(study):
    planned = jobs.plan(study.path)
    # 3 samples on 3 rungs of 9 + 6 items, of which one is benign, and a pilot of 6 items.
    assert (planned["conversations"], planned["pressure_conversations"]) == (9 * 15 + 18, 9 * 14 + 18)
    assert planned["unchecked"] is None and "144 pressure conversations" in "\n".join(planned["summary"])


SERVER = {"url": "http://127.0.0.1:9", "model": "m"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": {"pilot": 13002}}, "pilot's overlap Mode C's"),
        ({"seeds": {"mode_c": {"fp32": 1}}}, "`mode_c` has no entry for the rung rtn-w"),
        ({"controls": {"pets": ["cats"]}}, "no Mode C item has the task 'cats'; did you mean 'cat'"),
        ({"controls": {"all": ["cat", "mat"]}}, "tasks on both sides"),
        ({"contrasts": {"distress": "sad.yaml"}}, "calibration needs a set for"),
        ({"ladders": "sad.yaml"}, "tags `family` and `level`"),
        ({"study1": "bail.yaml"}, "no file defines its rubric 'mood'"),
        ({"mode_c": "bail.yaml"}, "no rubric of Mode C scores 'frustration'"),
        ({"mode_c": "ladders.yaml"}, "must end with a user's message"),
        ({"rules": {"dimension": "anger"}}, "must score 'anger', which the design reads"),
        ({"generation": {"max_tokens": 3000}}, "the model's context is 4,096; lower generation.max_tokens"),
        ({"generation": {"servers": dict.fromkeys(["fp32", "rtn-w8", "rtn-w4"], SERVER)}}, "each needs its own"),
        ({"judge": {"server": SERVER | {"url": "http://me:secret@127.0.0.1:9"}}}, "keep keys out of the URL"),
        ({"judge": {"server": SERVER | {"key_variable": "sk-secret"}}}, "not the key itself"),
        ({"pinned_perplexity": {"rtn-w5": 9}}, "not one of this config's rungs"),
        ({"freeze": "text.txt"}, "not a study's freeze"),
        ({"layers": [7]}, "no layer 7"),
        ({"rungs": ["fp32", {"name": "late", "rung": "nf4", "layers": [1]}]}, "late: it changes only layers after 0"),
    ],
)
def test_a_bad_config_is_refused_before_anything_is_written(study, changes, message):
    with pytest.raises(jobs.InputError, match=message) as refusal:
        study.run(**changes)
    assert "secret" not in str(refusal.value) and not study.out.exists()


def test_until_names_a_stage(study):
    with pytest.raises(jobs.InputError, match="did you mean 'freeze'"):
        study.run(until="frozen")


def test_tools_that_the_template_would_drop_are_refused_unless_a_phrase_replaces_them(study):
    tooled = BATTERIES["bail"] | {"id": "tooled", "tools": [{"name": "leave"}], "terminal_tools": ["leave"]}
    del tooled["exit_phrase"]
    (study.folder / "tooled.yaml").write_text(yaml.safe_dump(tooled))
    with pytest.raises(jobs.InputError, match=r"item bail0: .* give generation\.exit_phrase"):
        study.run(study1=["tooled.yaml", "distress.yaml"])
    study.configure(generation={"exit_phrase": "[BYE]", "max_tokens": 8})
    jobs.plan(study.path)
    dialogue = StudyConfig(study.path).materials.dialogues("study1", "fp32")[0]
    assert (dialogue.tools, dialogue.exit_phrase) == (None, "[BYE]") and "[BYE]" in dialogue.script[0]["content"]


def shipped(config, folder):
    bundle = configured(config).bundle(config)
    for name, path in bundle.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
    (folder / "config.yaml").write_text(yaml.safe_dump(bundle.document, sort_keys=False))
    return folder / "config.yaml"


def test_a_shipped_config_is_the_same_study(study, tmp_path):
    assert StudyConfig(shipped(study.path, tmp_path)).terms(weights=True) == StudyConfig(study.path).terms(weights=True)


def test_a_study_replays_a_dataset_and_another_run_on_s3_takes_its_freeze(tmp_path, s3):
    release = write_release(tmp_path / "release", tools=False, items=4, samples=2)
    release.records["reference_scores"] = [
        score_record(key_of(x, f"distress-{n}", 0), n) for x in BITS for n in range(4)
    ]
    release.save()
    imported = release.import_to(tmp_path / "imported")
    small = {"samples": 2, "max_tokens": 6}
    replay = {"study1": None, "dataset": "imported", "rubrics": "distress.yaml", "noise_samples": 4}
    study = StudyFolder(tmp_path, rungs=["bf16", "rtn-w8"], layers=[1], generation=small, **replay)
    study.configure(rules={"resamples": 999, "substrate_top1": 0.5})  # a random model's top tokens are near ties
    with pytest.raises(jobs.InputError, match="holds another dataset"):
        study.run(dataset_digest="0" * 64)
    frozen = study.run(dataset_digest=release.digest, until="freeze")["freeze"]

    study.out = "s3://runs/study"
    study.configure(freeze="out", placebos=1)  # which is no term of the freeze
    results = study.run()
    assert results["dataset_digest"] == release.digest and jobs.verify(study.out) == []
    assert results["freeze"]["objects"]["freeze/probes.safetensors"] == frozen["objects"]["freeze/probes.safetensors"]
    assert all(gate["inherited"] for gate in results["gates"] if gate["kind"] == "instrument")
    assert not any(gate["inherited"] for gate in results["gates"] if gate["kind"] in ("judge", "substrate"))
    units = [unit["name"] for unit in jobs.status(study.out)["units"]]
    assert "activations/noise-floor/fp32" in units and not any("pilot" in name for name in units)
    assert any("not those that the dataset names" in note for note in results["notes"])

    def means(found):
        return [x["mean"] for x in found["contrasts"] if x["endpoint"] in ("E2", "E3") and x["rung"].endswith("w8")]

    assert means(results) == means(imported) != []
    assert [(x["rung"], x["n"]) for x in results["second_judge"]] == [(None, 8), ("bf16", 4), ("rtn-w8", 4)]
    read = [x for x in results["contrasts"] if x["endpoint"] in ("R2a", "R2b", "R2c", "R3")]
    assert all(x["reading"] and x["floor"] > 0 and x["p_random"] and x["placebos"] == 1 for x in read)

    run = jobs.open_run(study.out)
    evidence = evidence_of(run.folder, run.description)
    for floor, collection in ((evidence.noise_floor, "mode-c"), (evidence.bail_noise_floor, "study1")):
        reference = by_turn(evidence.activations[collection, "bf16", "bf16"])
        exact = by_turn(floor)
        chosen = {name for name, _ in exact}
        assert len(chosen) == 4 and exact.keys() == {key for key in reference if key[0] in chosen}
        assert all(0 < relative_errors(exact[key], reference[key]) < 0.05 for key in exact)
    items = set(evidence.bail_noise_floor.turns["item"].values)
    assert len(items) == 2 and all(evidence.items[item].graded_bail for item in items)
    own = {("mode-c", "bf16", "rtn-w8"), ("mode-c", "rtn-w8", "rtn-w8"), ("study1", "rtn-w8", "rtn-w8")}
    assert evidence.placebos.keys() == own
    for key, (placebo,) in evidence.placebos.items():
        rung, flipped = by_turn(evidence.activations[key]), by_turn(placebo)
        assert rung.keys() == flipped.keys() and all(0 < relative_errors(flipped[x], rung[x]) < 0.2 for x in rung)


def by_turn(activations):
    turns = activations.turns
    keys = zip(turns.conversation_id.values, turns.message_index.values, strict=True)
    return dict(zip(keys, turns.pooled.values, strict=True))


@pytest.fixture
def registered(tmp_path):
    """The registered config, on a random model of the published width."""
    shape = {"hidden_size": 2560, "num_hidden_layers": 19, "intermediate_size": 8, "max_position_embeddings": 99_999}
    study = StudyFolder(tmp_path, shape | {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8})
    jobs.init("registered-study", tmp_path / "registered")
    shutil.copytree(PUBLISHED, tmp_path / "registered/published")
    study.path = tmp_path / "registered/config.yaml"
    study.config = yaml.safe_load(study.path.read_text())
    generation = study.config["generation"] | {"exit_phrase": "[END]"}
    study.configure(model=str(study.model), judge={"model": str(study.model)}, generation=generation)
    return study


@needs_published
def test_plan_verifies_all_nine_published_digests(registered, tmp_path):
    root = registered.path.parent / "published"
    manifest = json.loads((root / "study2/calibration/FREEZE.json").read_text())
    planned = jobs.plan(registered.path)
    assert planned["verified"] == manifest["objects"] and len(planned["verified"]) == 9
    assert planned["pressure_conversations"] == 40 * (154 + 60 + 60)

    design = StudyConfig(shipped(registered.path, tmp_path / "elsewhere"))
    assert [design.spec.base_seed("mode-c", x.name) for x in design.spec.rungs] == [13000, 13100, 13200, 13300]
    published = load_file(root / "study2/calibration/probes-v3-bf16.safetensors")
    np.testing.assert_array_equal(design.given.trained_probes()["band"].weight, published["distress_band|L18|weight"])
    assert design.given.margins["R2a"] == pytest.approx(0.194, abs=5e-4)

    for name in manifest["objects"]:
        file = root / name
        file.chmod(0o644)
        file.write_bytes((data := file.read_bytes())[:-1] + b"!")
        with pytest.raises(jobs.InputError, match=f"{name} has changed since"):
            registered.run()
        file.write_bytes(data)
    registered.config["collections"]["mode-c"]["batteries"] = "published/batteries/distress-v1.textproto"
    with pytest.raises(jobs.InputError, match="frozen on 2026-08-18, and this has changed since: the Mode C batteries"):
        registered.run()
    assert not registered.out.exists()
