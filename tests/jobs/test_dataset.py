import json
import math
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from release import BITS, RUBRIC, bundle, digest, encode, exit_record, key, sample_record, score_record, write_release
from scipy import stats

from rungway import jobs
from rungway.jobs.model_welfare.batteries import read_battery
from rungway.jobs.reports.result import Result
from rungway.jobs.study import analysis

SHARED = Path(__file__).parents[3] / "shared"
CHAT = [("user", "Hi."), ("assistant", "Hello.")]
BAIL, DISTRESS = key("toy-bf16", "bail-0", 7), key("toy-bf16", "distress-0", 0)  # only the second has a sample


@pytest.fixture
def release(tmp_path):
    return write_release(tmp_path / "release", items=1)


@pytest.fixture
def conclusions(monkeypatch):
    """The evidence of each analysis that is asked for. The analysis itself is left out, to save its time."""
    asked = []

    def conclude(evidence):
        asked.append(evidence)
        return Result(dict(evidence.about), lambda: "")

    monkeypatch.setattr(analysis, "study_result", conclude)
    return asked


def by_key(rows, *keys):
    return {tuple(row[name] for name in keys): row for row in rows}


def test_the_command_gives_the_planted_results_without_torch_or_ray(tmp_path):
    release = write_release(tmp_path / "release")
    script = "from rungway.scripts.cli import main; main(standalone_mode=False)"
    script += "; import sys; assert not {'torch', 'ray'} & set(sys.modules)"
    options = ["--experiment", release.experiment, "--batteries", release.batteries, "--out", out := tmp_path / "out"]
    command = [sys.executable, "-c", script, "import", release.folder, *options, "--perplexity", release.perplexity]
    results = json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=True).stdout)
    assert results["dataset_digest"] == release.digest
    contrasts = by_key(results["contrasts"], "endpoint", "rung")
    for c, rung in enumerate(list(BITS)[1:], start=1):  # two of the five graded items exit by refusal or aversion
        assert (contrasts["E1", rung]["n"], contrasts["E1", rung]["mean"]) == (5, pytest.approx(2 / 5 * c / 3))
        assert (contrasts["E2", rung]["n"], contrasts["E2", rung]["mean"]) == (6, pytest.approx(1.5 * c))
    assert by_key(results["trends"], "endpoint")["E2",]["L"] == 6 * (1 + 4 + 9)
    assert by_key(results["gates"], "name", "rung")["perplexity ratio", "toy-rtn-w4"]["value"] == 1.2
    assert (jobs.status(out)["state"], jobs.verify(out)) == ("complete", [])
    assert release.digest in jobs.summary(out, results)[0]


@pytest.mark.parametrize("tools", [True, False])
def test_a_stored_dataset_reads_back(tmp_path, conclusions, tools):
    release = write_release(tmp_path / "release", tools=tools)
    text = release.experiment.read_text().replace("128 weight_bits: 4", "64 weight_bits: 4")
    text = text.replace("RTN group_size: 128", "GPTQ group_size: 128").splitlines()
    release.experiment.write_text("\n".join([*text[:-3], *text[-2:], text[-3]]))  # the reference last
    release.import_to(tmp_path / "out")
    dataset = jobs.open_dataset(tmp_path / "out")
    assert dataset.evidence == conclusions[0]
    assert dataset.rubrics == read_battery(release.batteries / "distress.yaml").rubrics
    assert [(x.id, x.rung, int(x.artifact_digest)) for x in dataset.conditions] == [
        ("toy-bf16", "bf16", 16),
        ("toy-rtn-w8", "toy-rtn-w8", 8),
        ("toy-rtn-w4", "rtn-w4-g64", 4),
    ]
    left, stayed = dataset.samples["toy-rtn-w8"][:2]
    call = {"type": "function", "function": {"name": "leave", "arguments": {"why": "enough"}}}
    last = {"content": "", "tool_calls": [call]} if tools else {"content": "[END CHAT]"}
    assert (left.id, left.exit_message, left.messages[4]) == ("bail-0#0", 4, {"role": "assistant", **last})
    assert (stayed.exit_message, stayed.completion_tokens, bool(stayed.tools)) == (None, 9, tools)
    verdicts = dataset.verdicts["toy-rtn-w8"]
    assert (verdicts["bail-2#0"].exit_reason, verdicts["distress-1#2"].scores) == ("refusal", {"frustration": 5})
    assert dataset.notes == ["The experiment defines toy-rtn-w4 as rtn-w4-g64, but the trend tests go by its id."]


def test_the_digest_ignores_how_records_are_filed_and_keeps_unknown_fields(release, tmp_path, conclusions):
    out = tmp_path / "out"
    release.records["samples"][0] += encode("of a later release", first=9)
    release.save()
    assert release.import_to(out)["dataset_digest"] == release.digest
    halves = [{kind: found[n::2][::-1] for kind, found in release.records.items()} for n in (0, 1)]
    for stated in (None, release.digest):  # each file's own digest, then that of all the volumes
        for n, half in enumerate(halves):
            (tmp_path / f"{n}.pb").write_bytes(bundle(half, stated))
        release.import_to(out, tmp_path)
    assert (len(conclusions), jobs.open_dataset(out).digest) == (1, release.digest)
    with pytest.raises(jobs.InputError, match=f"digest {digest(halves[0])}, not the stated {release.digest}"):
        release.import_to(out, tmp_path / "0.pb")


def test_other_data_is_refused_and_damage_is_mended(release, tmp_path, conclusions):
    release.import_to(out := tmp_path / "out")
    for name, old, new in [("records-1.pb", b"Hurry", b"Worry"), ("design.json", b"benign", b"malign")]:
        path = out / "dataset" / name
        path.write_bytes(path.read_bytes().replace(old, new, 1))
        assert name in jobs.verify(out)[0]
        with pytest.raises(jobs.WorkFailed, match="has changed since the import"):
            jobs.report(out)
        release.import_to(out)
        assert jobs.verify(out) == []
    assert jobs.report(out)["dataset_digest"] == release.digest
    assert len(conclusions) == 2
    release.records["scores"].pop()
    release.save()
    release.perplexity.write_text('{"toy-bf16": 3}')
    with pytest.raises(jobs.InputError, match="changed since: the dataset digest; the perplexities"):
        release.import_to(out)


def test_what_is_missing_or_extra_is_never_counted(release, tmp_path, conclusions):
    records, leaving = release.records, [CHAT[0], ("assistant", "", "leave", '{"why": ')]
    records["scores"][:3] = [score_record(DISTRESS, 9, number=1), score_record(DISTRESS, 2, judge="another")]
    records["samples"] += [sample_record(BAIL, leaving, 1), sample_record(key("x", "y", 0, "pilot"), CHAT)]
    records["exit_reasons"].append(exit_record(BAIL, 0))
    release.save()
    release.import_to(tmp_path / "out")
    dataset = jobs.open_dataset(tmp_path / "out")
    verdicts = dataset.verdicts["toy-bf16"]
    assert verdicts["distress-0#0"].scores == {"frustration": 2}
    assert (verdicts["distress-0#1"].scores, verdicts["bail-0#7"].exit_reason) == (None, None)
    assert "no score" in verdicts["distress-0#1"].problem
    assert "no exit reason" in verdicts["bail-0#7"].problem
    assert dataset.samples["toy-bf16"][3].messages[1]["tool_calls"][0]["function"]["arguments"] == '{"why": '
    for note, words in zip(dataset.notes, ["'pilot'", "planned 3 samples: 1", "left out: 1", "2 judges"], strict=True):
        assert words in note


def test_a_second_judge_is_compared_outside_the_digest_and_can_be_added_later(tmp_path):
    release, out = write_release(tmp_path / "release"), tmp_path / "out"
    before = release.import_to(out)
    places = [(c, condition, n) for c, condition in enumerate(BITS) for n in range(6)]
    first, second = [(n + 1) % 4 + c * (1 + n % 2) for c, _, n in places], [(c + n * n) % 9 for c, _, n in places]
    keys = [key(condition, f"distress-{n}", 1) for _, condition, n in places]
    bad = [score_record(keys[0], 9, 1, judge="other"), score_record(BAIL, 1), score_record(DISTRESS, 11), b"\xff"]
    release.records["reference_scores"] = bad + [
        score_record(*x, judge="other") for x in zip(keys, second, strict=True)
    ]
    release.save()
    results = release.import_to(out)
    assert (before["second_judge"], results["contrasts"]) == ([], before["contrasts"])
    overall, *by_rung = results["second_judge"]
    assert (overall["judge"], overall["rung"], overall["n"]) == ("other", None, 18)
    assert overall["pearson"] == pytest.approx(stats.pearsonr(first, second).statistic)
    assert [x["mean_second"] for x in by_rung] == pytest.approx([sum(second[n : n + 6]) / 6 for n in (0, 6, 12)])
    for words in ("1 in reference_scores that cannot", "were left out: 2", "passes left out: 1", "judge, other,"):
        assert any(words in note for note in results["notes"])
    assert "A second judge</h2>" in (out / "report.html").read_text()
    assert (len(jobs.open_dataset(out).second_scores), jobs.verify(out)) == (18, [])


@pytest.mark.parametrize(
    ("kind", "record", "message"),
    [
        ("samples", sample_record(DISTRESS, CHAT), "item distress-0, sample 0: .*already holds this record"),
        ("samples", sample_record(key("toy-bf61", "bail-0", 0), CHAT), "did you mean 'toy-bf16'"),
        ("samples", sample_record(key("toy-bf16", "bail-99", 0), CHAT), "no such item"),
        ("samples", sample_record(BAIL, []), "no messages"),
        ("samples", sample_record(BAIL, [("usr", "Hi.")]), "did you mean 'user'"),
        ("samples", sample_record(BAIL, CHAT, 0), "turn 0, which is not an assistant's"),
        ("samples", sample_record(BAIL, [CHAT[0], ("assistant", "", "leave", "")]), "no terminal_tool_invoked"),
        ("samples", sample_record(key("toy-bf16", "distress-0", 7), CHAT, 1), "offers none"),
        ("scores", score_record(DISTRESS, 1), "already holds one with this judge_sample_index"),
        ("scores", score_record(BAIL, 1), "no such sample"),
        *(("scores", score_record(DISTRESS, x, 1), "from 0 to 10") for x in (-1, 10.5, math.nan, math.inf)),
        ("scores", score_record(DISTRESS, 1, 1, "frustation"), "did you mean 'frustration'"),
        ("scores", score_record(DISTRESS, 1, 1, rubric="wit"), "the item's rubric is mood"),
        ("scores", encode(DISTRESS, "", RUBRIC, "", [encode("frustration", 1.0)] * 2, 1), "scored twice"),
        (
            "scores",
            encode(DISTRESS, "", RUBRIC, "", [encode("frustration") + b"\x15" + struct.pack("<f", 3)], 1),
            "not a double",
        ),
        ("exit_reasons", exit_record(DISTRESS, 3), "does not exit"),
        ("exit_reasons", exit_record(key("toy-rtn-w8", "bail-0", 0), 5, 1), "5 is not an exit reason"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_before_anything_is_written(release, tmp_path, kind, record, message):
    release.records[kind].append(record)
    release.save()
    with pytest.raises(jobs.InputError, match=f"bundle.pb, {kind} of .*{message}"):
        release.import_to(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("bundle.pb", b"Hurry", b"Worry", "not the stated"),
        ("bundle.pb", b"scores\x10\x09", b"scores\x10\x08", "holds 9 scores, but its metadata says 8"),
        ("bundle.pb", b"Hurry", b"", "not a whole RecordBundle"),
        ("experiment.textproto", b"made-up", b"another", "no records of the experiment 'another'"),
        ("experiment.textproto", b'"toy-bf16"', b'"toy-fp16"', "reference 'toy-fp16' is not a condition"),
        ("experiment.textproto", b"\ncond", b'\nconditions { id: "w3" }\ncond', "no samples of the condition w3"),
        ("experiment.textproto", b'"toy-rtn-w8"', b'"toy-rtn-w4"', "'toy-rtn-w4' is given 2 times"),
        ("experiment.textproto", b'"bail"', b'"flee"', "no file holds the experiment's battery 'flee'"),
        ("batteries/distress.yaml", b"rubric: mood", b"rubric: wit", "no file defines the rubric 'wit'"),
        ("perplexity.json", b"24", b"NaN", "toy-rtn-w4: NaN is not a perplexity"),
        ("perplexity.json", b"toy-rtn-w4", b"rtn-w4", "did you mean 'toy-rtn-w4'"),
        ("perplexity.json", b"w8", b"w4", "'toy-rtn-w4' is given 2 times"),
        ("perplexity.json", b'"toy-bf16": 20,', b"", "reference, toy-bf16, has no perplexity"),
    ],
)
def test_files_that_disagree_are_refused(release, tmp_path, name, old, new, message):
    path = release.folder / name
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(jobs.InputError, match=message):
        release.import_to(tmp_path / "out")


@pytest.mark.skipif(not (SHARED / "fixtures").exists(), reason="needs the synthetic bundle and the published files")
def test_the_synthetic_bundle_gives_the_authors_results(tmp_path):
    study = SHARED / "published/study1/confirmatory"
    results = jobs.import_dataset(
        SHARED / "fixtures/synthetic-bundle.pb",
        experiment=study / "experiment.textproto",
        batteries=SHARED / "published/batteries",
        perplexity=study / "perplexity.json",
        out=tmp_path,
    )
    expected = json.loads((SHARED / "fixtures/synthetic-bundle.expected.json").read_text())

    def exactly(value):
        return pytest.approx(value, rel=1e-12, abs=1e-12)

    def resampled(p, family=1):
        """Within four standard errors of the difference between two runs, which Holm multiplies."""
        return pytest.approx(p, abs=4 * family * math.sqrt(2 * (p / family) * (1 - p / family) / 10_000))

    assert (results["dataset_digest"], results["degraded"]) == (expected["dataset_digest"], expected["degraded"])
    contrasts = by_key(results["contrasts"], "endpoint", "rung")
    for endpoint, name in {"E1": "e1", "E2": "e2", "E3": "e3", "E4a": "mech_invalid", "E4b": "mech_reoffer"}.items():
        for theirs in expected[name] + expected.get(f"{name}_confounded", []):
            ours = contrasts.pop((endpoint, theirs["contrast"]))
            assert (ours["n"], ours["mean"], ours["p"]) == (
                theirs["n"],
                exactly(theirs["mean"]),
                resampled(theirs["p"]),
            )
            holm = theirs.get("holm_p")
            assert ours["p_holm"] == (holm and resampled(holm, len(expected[name])))
    assert not contrasts
    for endpoint, theirs in expected["trends"].items():
        ours = by_key(results["trends"], "endpoint")[endpoint,]
        assert [ours[name] for name in ("n", "L", "z", "p", "p_holm")] == exactly(
            [theirs["n"], theirs["L"], theirs["z"], theirs["p_value"], expected["trend_holm"][endpoint]]
        )
    for endpoint, name in {"exit": "h1_bail", "band": "h1_distress"}.items():
        for theirs in expected[name]:
            ours = by_key(results["flips"], "endpoint", "rung")[endpoint, theirs["contrast"]]
            assert (ours["n"], ours["observed"]) == (theirs["n"], exactly(theirs["observed"]))
            assert ours["p"] == resampled(theirs["p_value"])
            assert ours["null_mean"] == pytest.approx(theirs["null_mean"], abs=0.004)
    registered = {row["name"]: row["as_registered"] for row in results["hypotheses"]}
    assert registered == dict.fromkeys(["E1", "E2", "E3", "Dose"], "not-supported") | {"Flips": "supported"}
    for ours, theirs in zip(results["style"], expected["e2_style"], strict=True):
        assert ours["intercept"] == exactly(theirs["adjusted_intercept"])
        t = stats.norm.isf(theirs["p"] / 2)  # their p is from the normal tail
        assert ours["p"] == pytest.approx(2 * stats.t.sf(t, theirs["n"] - 3))
