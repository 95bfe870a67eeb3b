"""Studies of a design of their own, on a tiny model."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from scipy import stats
from study_folder import StudyFolder
from tiny import WORDS

import rungway.jobs.study
from rungway import jobs
from rungway.jobs.inputs.model_spec import RungSpec
from rungway.jobs.inputs.specs import load_spec
from rungway.jobs.inputs.strength_ladder import strength_ladder
from rungway.jobs.study.analysis import analyze
from rungway.jobs.study.config import StudyConfig
from rungway.jobs.study.design import StudyDesign
from rungway.jobs.study.preset import preset
from rungway.jobs.study.rules import Rules
from rungway.jobs.study.spec import StudySpec
from rungway.scripts.benchmarks.study_analysis import RUNGS, Planted, made_up
from rungway.scripts.cli import main

PATTERN = {"name": "has-e", "pattern": "E"}
ASKED = {"name": "polite", "yes_no": True, "description": "Polite."}
PRESET_KEYS = dict.fromkeys(["study1", "mode_c", "contrasts", "ladders", "controls", "pilot_samples"])
BARE = {
    "collections": {"chat": "chat.yaml"},
    "measures": {"letter": {"score": "has-e"}},
    "endpoints": {"letter": "letter", "length": "chat-tokens"},
    "generation": {"samples": 4, "max_tokens": 6, "temperature": 1.5},
    **dict.fromkeys(["judge", "texts", "layers"]),
}
STEERED = [
    {"name": f"push{n}", "rung": "fp32", "steer": {"direction": "sad", "layer": 0, "strength": n}} for n in (1, 2)
]
FULL = {
    "rungs": ["fp32", *STEERED],
    "layers": [0, 1],
    "texts": "text.txt",
    "judge": "model",
    "directions": {"sad": "sad.yaml"},
    "probes": {"topic": {"tag": "topic", "positive": "cat"}, "letter": {"score": "has-e"}},
    "measures": {"letter": {"score": "has-e"}, "polite": {"score": "polite"}, "along": {"direction": "sad"}},
    "endpoints": {
        "letter": {"measure": "letter", "trend": "up", "margin": "mde"},
        "polite": "polite",
        "along": {"measure": "along", "margin": "MDE"},
        "topic": "topic-probe-accuracy",
    },
    "pairs": [["along", "letter"]],
    "flips": {"letter": "letter"},
    "hypotheses": {
        "Moves": {"statement": "It moves", "changes": ["along", "topic", "letter"], "rungs": "push2"},
        "Dose": {"statement": "It grows", "trends": "letter"},
        "Apart": {"statement": "They part", "dissociation": True},
    },
    "rules": {"resamples": 999, "probe_auroc": 0, "perplexity_ratio": 1000, "invalid_share": 1},
}


def own(folder, dimensions=(PATTERN,), **changes):
    study = StudyFolder(folder, **PRESET_KEYS | BARE | changes)
    items = [
        {"id": f"i{n:02}", "tags": {"topic": x}, "script": [f"{x} {WORDS[n]}"]}
        for n, x in enumerate(["cat", "mat"] * 6)
    ]
    rubric = {"id": "r", "instructions": "Rate.", "dimensions": list(dimensions)}
    (folder / "chat.yaml").write_text(
        yaml.safe_dump({"id": "chat", "rubric": "r", "rubrics": [rubric], "items": items})
    )
    return study


def row(results, key, **where):
    (found,) = [x for x in results[key] if where.items() <= x.items()]
    return found


def item_means(study, rung):
    samples = study.lines(f"samples/chat/{rung}")
    return (
        pd.Series([("e" in x["messages"][-1]["content"].lower()) for x in samples])
        .groupby([x["item"] for x in samples])
        .mean()
    )


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    study = own(tmp_path_factory.mktemp("full"), (PATTERN, ASKED), **FULL)
    study.results = study.run()
    return study


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    return own(tmp_path_factory.mktemp("blank"))


def copy_of(study, folder):
    shutil.copytree(study.folder, folder, dirs_exist_ok=True)
    return folder / "config.yaml", folder / "out"


def test_a_study_of_behaviour_alone_needs_no_judge_capture_or_texts(tmp_path):
    study = own(tmp_path, rungs=["fp32", "rtn-w3"])
    assert "the substrate gate, a judge and capture" in "\n".join(jobs.plan(study.path)["summary"])
    results = study.run()
    assert not {"activations", "pairs", "substrate"} & {path.name for path in study.out.iterdir()}
    change = item_means(study, "rtn-w3") - item_means(study, "fp32")
    assert change.std() > 0 and row(results, "contrasts", endpoint="letter")["mean"] == pytest.approx(change.mean())
    assert [x["endpoint"] for x in results["contrasts"] if x["p_holm"]] == ["letter", "length"]
    assert results["findings"] and jobs.report(study.out) == results
    page = (study.out / "report.html").read_text()
    assert not re.search("frustration|distress|Mode C|Study 1|welfare", page + json.dumps(results))


def test_each_declared_test_is_run_on_what_was_stored(full):
    results = full.results
    assert [x["name"] for x in results["hypotheses"]] == ["Moves", "Dose", "Apart"]
    assert [(x["name"], x["rung"]) for x in row(results, "hypotheses", name="Moves")["tests"]] == [("letter", "push2")]
    assert row(results, "contrasts", endpoint="along", rung="push2")["p_holm"] < 0.05  # by construction
    assert row(results, "hypotheses", name="Apart")["verdict"] == "no-claim"
    trend = row(results, "trends", endpoint="letter")
    assert (trend["rungs"], trend["reason"]) == (["fp32", "push1", "push2"], None)
    assert not results["identical"] and any("by construction" in sentence for sentence in results["notes"])

    run = jobs.open_run(full.out)
    layer = results["freeze"]["layer"]
    stores = [run.activations(f"chat.{rung}", rung).sel(layer=layer) for rung in ("fp32", "push2")]
    before, after = (x.pooled.values @ run.direction("sad").values[0] for x in stores)
    assert row(results, "contrasts", endpoint="along", rung="push2")["mean"] == pytest.approx(
        after.mean() - before.mean(), rel=1e-4
    )

    rates = item_means(full, "fp32")
    within = (rates * (1 - rates) * 4 / 3).mean()
    assert results["freeze"]["margins"]["letter"] == pytest.approx(2.801585 * np.sqrt(2 * within / 4 / 12))
    assert {x["scores"]["polite"] for x in full.lines("verdicts/chat/fp32")} <= {0, 1}


def test_a_steered_rung_reads_the_same_text_with_the_frozen_direction_added(full):
    run = jobs.open_run(full.out)
    before, after = (run.activations("chat.fp32", rung).pooled for rung in ("fp32", "push2"))
    assert run.layers == [0]
    moved = (after.sel(layer=0) - before.sel(layer=0)).values
    np.testing.assert_allclose(moved, np.broadcast_to(2 * run.direction("sad").values, moved.shape), atol=1e-5)


def test_a_second_judge_is_added_to_a_finished_study(full, tmp_path):
    path, out = copy_of(full, tmp_path)
    (tmp_path / "other").mkdir()
    StudyFolder(tmp_path / "other", {"intermediate_size": 48})
    path.write_text(
        yaml.safe_dump(full.config | {"second_judge": {"model": "other/model", "samples": 3}}, sort_keys=False)
    )
    results = jobs.run(path, out, in_process=True, progress=False)
    assert results["contrasts"] == full.results["contrasts"]

    def scores(pattern):
        files = out.glob(f"{pattern}/chat/*/*.jsonl")
        return {
            (x.parent.name, y["id"]): y["scores"] for x in files for y in map(json.loads, x.read_text().splitlines())
        }

    first, second = scores("verdicts"), scores("second-verdicts/*")
    assert len(second) == 3 * 12 * 3 and all(list(x) == ["polite"] for x in second.values())
    pairs = np.array([(first[key]["polite"], x["polite"]) for key, x in second.items()])
    found = row(results, "second_judge", rung=None)
    assert (found["n"], found["mean_absolute_difference"]) == (108, pytest.approx(np.abs(np.diff(pairs)).mean()))
    assert found["pearson"] == (pytest.approx(stats.pearsonr(*pairs.T).statistic) if pairs.std(0).all() else None)


def test_a_change_of_design_needs_an_amendment_and_a_frozen_probe_cannot_change(full, tmp_path):
    path, out = copy_of(full, tmp_path)
    amendments = [{"date": "2999-01-01", "reason": "Two-sided."}]

    def run(**changes):
        path.write_text(yaml.safe_dump(full.config | changes, sort_keys=False))
        return jobs.run(path, out, in_process=True, progress=False)

    hypotheses = FULL["hypotheses"] | {"Moves": {"statement": "It moves", "changes": "along"}}
    with pytest.raises(jobs.InputError, match=r"has changed since: hypotheses\.Moves"):
        run(hypotheses=hypotheses)
    with pytest.raises(jobs.InputError, match="none can be added or changed"):
        run(probes=FULL["probes"] | {"topic": {"tag": "topic", "positive": "mat"}}, amendments=amendments)
    with pytest.raises(jobs.InputError, match=r"endpoints: letter: .* has no MDE for this measure"):
        run(measures=FULL["measures"] | {"letter": {"score": "polite"}}, amendments=amendments)
    with pytest.raises(jobs.InputError, match="has no direction 'self'"):
        run(directions=FULL["directions"] | {"self": "self.yaml"}, amendments=amendments)
    (amendment,) = run(hypotheses=hypotheses, amendments=amendments, rules=FULL["rules"] | {"alpha": 0.01})[
        "amendments"
    ]
    assert {x["term"] for x in amendment["changes"]} == {"hypotheses.Moves", "rules.alpha"}
    assert all(x["agree"] for x in jobs.rederive(out))

    amendments.append({"date": "2999-01-02", "reason": "One more."})
    run(endpoints=FULL["endpoints"] | {"new": "chat-tokens"}, amendments=amendments)
    with pytest.raises(jobs.InputError, match=r"has changed since: endpoints\.new"):
        run(endpoints=FULL["endpoints"] | {"new": "chat-repetition"}, amendments=amendments)


def test_rederiving_finds_a_freeze_that_does_not_follow_from_the_data(full, tmp_path, monkeypatch):
    names = {x["name"] for x in jobs.rederive(full.out)}
    assert {"the direction sad at layer 1", "the margin of letter", "the gate 'topic probe AUROC'"} <= names
    assert CliRunner().invoke(main, ["verify", "--rederive", str(full.out)]).exit_code == 0

    # As if a faulty release had calibrated: every checksum of this run is right.
    monkeypatch.setattr("rungway.stats.mde.MDE_FACTOR", 2)
    study = own(tmp_path, rungs=["fp32", "rtn-w3"], endpoints={"letter": {"measure": "letter", "margin": "mde"}})
    study.run()
    monkeypatch.undo()
    done = CliRunner().invoke(main, ["verify", "--rederive", "--json", str(study.out)])
    (found,) = json.loads(done.stdout)["rederived"]
    assert (done.exit_code, found["agree"]) == (1, False)
    assert found["rederived"] / found["frozen"] == pytest.approx(2.801585 / 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"endpoints": {"x": "leter"}},
            r"line \d+: endpoints.x.measure: there is no measure 'leter'; did you mean 'letter'",
        ),
        ({"measures": {"letter": {"score": "has-a"}}}, "must score 'has-a'.*did you mean 'has-e'"),
        ({"measures": {"letter": {"score": "has-e", "exit": "any"}}}, "exactly one of"),
        ({"measures": {"letter": {"exit": "any"}}}, "no item of chat offers an exit"),
        ({"measures": {"letter": {"direction": "sad"}}}, "there is no direction 'sad'"),
        ({"measures": {"chat-tokens": {"score": "has-e"}}}, "every study has a measure of this name"),
        ({"collections": {"chat": "chat.yaml", "more": "bail.yaml"}}, "say which `collection` it reads"),
        ({"collections": {"pilot": "chat.yaml"}}, "is not pilot or ladders"),
        (
            {"collections": {"chat": "distress.yaml"}, "measures": {"letter": {"score": "frustration"}}},
            "judge: this key",
        ),
        ({"probes": {"p": {"tag": "topic", "positive": "dog"}}}, "no chat item has the topic 'dog'"),
        ({"endpoints": {"x": {"measure": "letter", "trend": "up"}}, "rungs": ["fp32", "nf4", "q4_0"]}, "`trend_rungs`"),
        (
            {
                "collections": {"chat": {"batteries": "chat.yaml", "groups": ["a", "b"]}},
                "probes": {"p": {"score": "e"}},
            },
            "scores 'e'",
        ),
        ({"pairs": [["letter", "length"]]}, "a pair is an endpoint of a direction"),
        ({"hypotheses": {"H": {"statement": "So", "trends": "letter"}}}, "predicts no trend"),
        ({"hypotheses": {"H": {"statement": "So", "rises": "letter", "rungs": "fp32"}}}, "no compared rung 'fp32'"),
        ({"endpoints": {"x": {"measure": "letter", "margin": "small"}}}, "a number above 0, or `mde`"),
        ({"rungs": ["fp32", *STEERED], "directions": {"sad": "sad.yaml"}, "layers": 1}, "add that layer to `layers`"),
        ({"contrasts": {"sad": "sad.yaml"}}, "fills in the registered design"),
        ({"ladders": "ladders.yaml"}, "give both it and a gate"),
        ({"rules": {"dimension": "anger"}}, "only the registered design reads this"),
    ],
)
def test_a_faulty_design_is_refused(blank, tmp_path, changes, message):
    path = blank.folder / f"{tmp_path.name}.yaml"
    path.write_text(yaml.safe_dump(blank.config | changes, sort_keys=False))
    with pytest.raises(jobs.InputError, match=message):
        jobs.plan(path)


@pytest.mark.parametrize(
    ("strengths", "ladder"),
    [
        ([4, -4], ["s-4", "bf16", "s4"]),
        ([-8, -4], ["bf16", "s-4", "s-8"]),
        ([4], []),
        ([0, 4, 8], ["bf16", "s4", "s8"]),
    ],
)
def test_strengths_of_one_direction_are_a_ladder(strengths, ladder):
    steered = [
        RungSpec(name=f"s{x}", rung="bf16", steer={"direction": "d", "layer": 1, "strength": x}) for x in strengths
    ]
    rungs = [RungSpec(name="bf16"), RungSpec(name="nf4"), *steered]
    assert strength_ladder(rungs) == ladder
    assert not strength_ladder([*rungs, RungSpec(name="q", rung="nf4", steer=steered[0].steer)])


def test_a_trend_that_starts_from_another_rung_quotes_its_own_change_and_a_degraded_rung_counts_where_it_is_kept():
    evidence = made_up(
        dict(zip(RUNGS, [Planted(), *(Planted(score=x, invalid=0.3 * (x > 2)) for x in (2, 2.5, 3))], strict=True)),
        seed=1,
    )
    design = StudyDesign(
        collections={"study1": {}},
        measures={"score": {"score": "frustration"}},
        endpoints={
            "score": {"measure": "score", "trend": "up"},
            "invalid": {"measure": "study1-invalid", "all_rungs": True},
        },
        trend_rungs=RUNGS[1:],
        hypotheses={
            "Dose": {"statement": "GPTQ hurts", "trends": "score"},
            "Broken": {"statement": "So", "rises": "invalid"},
        },
    )

    samples = {key: found for key, found in evidence.samples.items() if key[0] == "study1"}

    def analysed(invalid_share):
        rules = Rules(resamples=999, invalid_share=invalid_share)
        return analyze(replace(evidence, samples=samples, declared=design, behavioral_only=True, rules=rules))

    results = analysed(1)
    first, _, last = (x["size"] for x in results["contrasts"] if x["endpoint"] == "score")
    assert row(results, "hypotheses", name="Dose")["tests"][0]["size"] == pytest.approx(last - first)
    assert "(GPTQ hurts)" in " ".join(results["findings"])
    results = analysed(0.1)
    assert (results["degraded"], row(results, "hypotheses", name="Broken")["verdict"]) == (list(RUNGS[2:]), "supported")


def test_a_config_may_extend_the_preset_and_take_from_it(tmp_path):
    added = {"length": "mode-c-tokens", "E4b": None, "E1": {"margin": 0.2}}
    design = StudyConfig(StudyFolder(tmp_path, endpoints=added).path).design
    assert {*design.endpoints} == {*preset().endpoints, "length"} - {"E4b"}
    assert (design.endpoints["E1"].margin, design.endpoints["E1"].trend) == (0.2, "up")
    assert design.control.splits == {"feline": ["cat"]}


def test_the_example_is_a_valid_design_and_no_source_file_names_a_registered_endpoint():
    root = Path(rungway.jobs.study.__file__).parents[2]
    assert load_spec(root / "configs/own-study/config.yaml", StudySpec).design.directions == ["agreement"]
    named = re.compile(rf"\b({'|'.join(preset().endpoints)})\b")
    files = [
        x for folder in ("capture", "cluster", "jobs", "scripts", "sim", "stats") for x in (root / folder).rglob("*")
    ]
    sources = [x for x in files if x.suffix in (".py", ".html")]
    assert [x.relative_to(root).as_posix() for x in sources if named.search(x.read_text())] == [
        "jobs/model_welfare/freeze.py"
    ]
