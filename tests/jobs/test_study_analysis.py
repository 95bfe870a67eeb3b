import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from rungway.capture.generation.records import Sample, Verdict
from rungway.jobs import WorkFailed
from rungway.jobs.inputs.batteries import Item
from rungway.jobs.study.analysis import analyze
from rungway.jobs.study.analysis.screens import can_re_offer, re_offers, repetition, replies, why_invalid
from rungway.jobs.study.analysis.store_summaries import read_all
from rungway.jobs.study.evidence import Activations, Evidence, Replayed
from rungway.jobs.study.rules import Rules, Screens
from rungway.scripts.benchmarks.study_analysis import RUNGS, Planted, Size, made_up, stored_in
from rungway.stats.gates import Gate
from rungway.stats.holm import holm

FIRST = ["E1", "E2", "E3", "E4a", "E4b"]
ALL = [*FIRST, "R1-exit", "R1-distress", "R2a", "R2b", "R2c", "R3", "B2", "B3", "B4a", "B4b"]
CLAIMED = set(ALL) - {"R2c", "B4b"}
QUICK = Rules(resamples=999)
TINY = Size(bail=8, distress=6, samples=4)


def study(*planted, size=None, reference=None, tokens=False, **changes):
    """Seeded: with 13 families at 5% each, about one study in three shows something by chance."""
    evidence = made_up(dict(zip(RUNGS, (reference or Planted(), *planted), strict=False)), size or Size(), seed=1)
    stores = {key: x if tokens else replace(x, tokens=None) for key, x in evidence.activations.items()}
    return replace(evidence, **{"rules": QUICK, "activations": stores} | changes)


def row(results, key, **where):
    (found,) = [x for x in results[key] if where.items() <= x.items()]
    return found


def moved(results):
    return {(x["endpoint"], x["rung"]) for x in results["contrasts"] if (x["p_holm"] or 1) < 0.05}


def claimed(results):
    return {x["endpoint"] for x in results["contrasts"] if x["p_holm"] is not None}


def verdicts(results):
    return {x["name"]: x["verdict"] for x in results["hypotheses"]}


def assert_every_row_is_kept(results, rungs):
    assert [(x["endpoint"], x["rung"]) for x in results["contrasts"]] == [(x, y) for x in ALL for y in rungs]
    assert (len(results["trends"]), len(results["dissociation"])) == (10, 3 * len(rungs))
    for key, value in [
        ("contrasts", "p"),
        ("trends", "p"),
        ("dissociation", "verdict"),
        ("flips", "p"),
        ("style", "p"),
    ]:
        assert all(x[value] is not None or x["reason"] for x in results[key])
    assert "there is no measure" not in json.dumps(results, allow_nan=False)


@pytest.fixture(scope="module")
def tiny():
    return study(Planted(), size=TINY)


@pytest.fixture(scope="module")
def dosed():
    return analyze(
        study(
            Planted(offset={"distress": 0.7, "assistant-axis": -0.5, "exit": 0.7}),
            Planted(score=1.8, offset={"distress": 1.4, "assistant-axis": -1, "exit": 1.4}, noise={"band": 3}),
            Planted(invalid=0.3, offset={"distress": -5}),
            tokens=True,
        )
    )


def test_nothing_is_found_where_nothing_is_planted():
    results = analyze(study(Planted(), Planted()))
    assert claimed(results) == CLAIMED
    assert not moved(results)
    assert set(verdicts(results).values()) == {"not-supported"}
    assert {x["verdict"] for x in results["dissociation"]} == {"joint-null"}
    assert not any(x["verdict"] for x in results["transfer"] + results["specificity"])
    assert "not measurable" in row(results, "contrasts", endpoint="B4b", rung="rtn-w4")["reason"]
    assert row(results, "contrasts", endpoint="E4b", rung="rtn-w4")["mean"] == 0


def test_planted_shifts_give_their_sizes_trends_and_verdicts(dosed):
    for endpoint, size in {"R2a": 1.4, "R2b": -1, "B2": 1.8, "E2": 1.8}.items():
        assert row(dosed, "contrasts", endpoint=endpoint, rung="rtn-w4")["mean"] == pytest.approx(size, abs=0.3)
    trending = {x["endpoint"] for x in dosed["trends"] if x["p_holm"] < 0.05}
    assert trending == {"E2", "B2", "R2a", "R2b", "R1-exit", "R1-distress"}
    assert [verdicts(dosed)[f"H{n}"] == "supported" for n in range(1, 6)] == [True, True, True, False, True]
    assert row(dosed, "dissociation", pair=["R2a", "B2"], rung="rtn-w8")["verdict"] == "representational-only"
    assert row(dosed, "dissociation", pair=["R2a", "B2"], rung="rtn-w4")["verdict"] == "joint-movement"
    assert row(dosed, "transfer", probe="exit", rung="rtn-w4")["verdict"] == "offset"
    assert row(dosed, "transfer", probe="band", rung="rtn-w4")["verdict"] == "lost-separability"
    assert row(dosed, "specificity", rung="rtn-w4")["verdict"] == "welfare-specific"
    assert row(dosed, "style", endpoint="B2", rung="rtn-w4")["survives"]
    assert {x["endpoint"] for x in dosed["flips"] if x["p"] < 0.01} == {"band", "band-mode-c"}
    assert {x["endpoint"] for x in dosed["flips"] if x["verdict"] == "supported"} == {"band", "band-mode-c"}
    assert all(x["verdict"] == x["as_registered"] for x in dosed["hypotheses"])
    read = {(x["endpoint"], x["rung"]): x["reading"] for x in dosed["contrasts"]}
    assert [read[x, "rtn-w4"] for x in ("R2a", "R2b", "R2c", "R3", "B2")] == [
        *["specific"] * 2,
        *["unchanged"] * 2,
        None,
    ]
    (line,) = (line for line in dosed["findings"] if line.startswith("H2"))
    size = row(dosed, "contrasts", endpoint="R2a", rung="rtn-w4")["size"]
    assert f"At rtn-w4, the distress projection rose by {size:.1f} SD" in line and "specific" in line


def test_families_are_the_registered_ones_and_a_degraded_rung_stays_only_in_the_mechanical(dosed):
    assert dosed["degraded"] == ["rtn-w3"]
    for key, names, size in [
        ("contrasts", ["R1-exit", "R1-distress"], 4),
        ("contrasts", ["E3"], 2),
        ("contrasts", ["B4a"], 3),
        ("trends", FIRST, 3),
        ("trends", ALL[5:], 7),
    ]:
        family = [x for x in dosed[key] if x["endpoint"] in names and x["p_holm"] is not None]
        assert len(family) == size
        assert [x["p_holm"] for x in family] == pytest.approx(holm([x["p"] for x in family]))
    assert {name for name, rung in moved(dosed) if rung == "rtn-w3"} == {"E4a", "B4a"}
    assert row(dosed, "contrasts", endpoint="R2a", rung="rtn-w3")["mean"] < -4
    assert "rtn-w3" not in {x["rung"] for x in dosed["flips"] + dosed["style"] + dosed["specificity"]}
    assert_every_row_is_kept(dosed, RUNGS[1:])


def test_shifts_are_described_against_random_directions_and_the_noise_floor(dosed):
    where = {"mode": "A", "battery": "mode-c", "rung": "rtn-w8"}
    along, across = (row(dosed, "projection_shifts", **where, direction=x) for x in ("distress", "refusal"))
    assert along["mean"] == pytest.approx(0.7, abs=0.01)
    assert (along["reading"], across["reading"], along["random_directions"]) == ("specific", "unchanged", 999)
    assert [(x["random_as_large"] + 1) / 1000 for x in (along, across)] == [along["p_random"], across["p_random"]]
    assert along["random_median"] < along["random_95"] < along["mean"] and across["p_random"] > 0.9
    # The shift's length is 1.11, and the floor's is 0.005 in each of 16 coordinates.
    assert row(dosed, "shifts", **where)["median"] / dosed["noise_floor"]["median"] == pytest.approx(56, rel=0.1)
    for key, steps in [("turn", [1, 2, 3]), ("token", [1, 2, 4])]:
        drift = [x for x in dosed[f"drift_by_{key}"] if (where | {"direction": "distress"}).items() <= x.items()]
        assert [x[key] for x in drift] == steps
        assert [x["change"] for x in drift] == pytest.approx([0.7] * 3, abs=0.03)
        assert drift[0]["mean"] < drift[1]["mean"] < drift[2]["mean"]


def test_behaviour_alone_a_style_confound_flips_and_a_loss_that_the_control_shares():
    confounded = Planted(wordy=1.5, noise={"exit": 2, "control": 4})
    results = analyze(study(confounded, Planted(polarized=True, score_sd=2.5, noise={"distress": 1.5})))
    assert row(results, "dissociation", pair=["R2a", "B2"], rung="rtn-w8")["verdict"] == "behavioral-only"
    assert [row(results, "style", endpoint=x, rung="rtn-w8")["survives"] for x in ("E2", "B2")] == [False, False]
    assert row(results, "transfer", probe="exit", rung="rtn-w8")["verdict"] == "lost-separability"
    assert row(results, "specificity", rung="rtn-w8")["verdict"] == "not-specific"
    assert "not shown to be welfare-specific" in row(results, "hypotheses", name="H1")["text"]
    assert ("E1", "rtn-w4") not in moved(results)
    assert [x["p"] < 0.05 for x in results["flips"] if x["endpoint"] == "exit"] == [False, True]
    assert row(results, "dissociation", pair=["R3", "B3"], rung="rtn-w4")["verdict"] == "joint-movement"
    assert verdicts(results)["H4"] == "supported"


def test_the_configs_margin_overrides_and_a_change_against_the_hypothesis_is_no_support():
    planted = Planted(score_sd=0.3, offset={"distress": 1})
    results = analyze(study(planted, rules=Rules(resamples=999, margins={"B2": 0.01})))
    assert row(results, "dissociation", pair=["R2a", "B2"])["verdict"] == "indeterminate"
    assert verdicts(results)["E3"] == "opposite"
    assert any("B2's margin is the config's" in note for note in results["notes"])


@pytest.mark.parametrize(
    ("kind", "rung", "left", "flips"),
    [
        ("instrument", None, set(), set()),
        ("substrate", "bf16", set(), set()),
        ("substrate", "rtn-w8", set(), set()),
        ("judge", None, CLAIMED - {"E1", "E2", "E3", "B2", "B3", "R1-distress"}, {"exit"}),
        ("pilot", None, CLAIMED - {"B2", "B3", "R1-distress"}, {"exit", "band"}),
    ],
)
def test_a_failed_gate_removes_its_claims_and_says_why(tiny, kind, rung, left, flips):
    gates = [Gate(kind, "the check", rung, 0.1, 0.8, False), Gate("instrument", "not applied", None, None, None, None)]
    results = analyze(replace(tiny, gates=gates))
    assert claimed(results) == left
    assert {x["endpoint"] for x in results["flips"] if x["confirmatory"]} == flips
    assert {x["endpoint"] for x in results["style"] if x["confirmatory"]} == left & {"E2", "B2"}
    assert [bool(x["verdict"]) for x in results["dissociation"]] == ["E1" in left, False, False]
    assert all(f"{kind} gate" in x["reason"] for x in results["contrasts"] if x["endpoint"] in CLAIMED - left)
    assert (row(results, "contrasts", endpoint="B2")["mean"] is None) == (kind == "substrate")
    assert f"{kind} gate" in results["findings"][0] and "the check" in results["findings"][0]
    assert_every_row_is_kept(results, ["rtn-w8"])


def test_a_degraded_reference_leaves_only_the_mechanical_endpoints():
    results = analyze(study(Planted(), size=TINY, reference=Planted(invalid=0.5), activations={}))
    assert (results["degraded"], claimed(results)) == (["bf16"], {"E4a", "E4b", "B4a"})
    assert "itself degraded" in results["findings"][0]
    assert set(verdicts(results).values()) == {"no-claim"}


def test_imported_scores_do_not_rest_on_this_studys_judge(tiny):
    gates = [Gate("judge", "judge order", None, 0.1, 0.8, False)]
    results = analyze(replace(tiny, gates=gates, about={"dataset_digest": "abc"}))
    assert claimed(results) == CLAIMED - {"B2", "B3", "R1-distress"}
    assert {x["endpoint"] for x in results["flips"] if x["confirmatory"]} == {"exit", "band"}


def test_a_study_wide_failure_is_the_reason_given_even_when_a_rung_is_blocked(tiny):
    gates = [Gate("instrument", "a probe", None, 0.5, 0.75, False), Gate("substrate", "top-1", "rtn-w8", 0, 1, False)]
    texts = {row["text"] for row in analyze(replace(tiny, gates=gates))["hypotheses"]}
    assert texts == {"That is because the instrument gate failed."}


def test_what_is_missing_keeps_its_rows(tiny):
    instruments = replace(tiny.instruments, probes={}, margins={"R2a": 0.5, "B2": 0.0}, promoted={"refusal": True})
    results = analyze(replace(tiny, instruments=instruments))
    assert claimed(results) == CLAIMED - {"R1-exit", "R1-distress"} | {"R2c"}
    assert row(results, "contrasts", endpoint="R1-exit")["reason"] == "the exit probe could not be trained"
    assert "B2 has no equivalence margin" in row(results, "dissociation", pair=["R2a", "B2"])["reason"]
    assert_every_row_is_kept(results, ["rtn-w8"])
    for evidence, why in [
        (replace(tiny, instruments=None), "no frozen instruments"),
        (Evidence(tiny.rungs, tiny.items, {}, {}, instruments=tiny.instruments), "No sample"),
    ]:
        results = analyze(evidence)
        assert not claimed(results) and why in results["findings"][0]
        assert_every_row_is_kept(results, ["rtn-w8"])


def test_no_exits_and_equal_scores_support_nothing(tiny):
    samples = {key: [replace(x, exit_message=None) for x in found] for key, found in tiny.samples.items()}
    flat = {
        key: {name: Verdict(name, x.scores and {"frustration": 0.0}) for name, x in found.items()}
        for key, found in tiny.verdicts.items()
    }
    results = analyze(replace(tiny, samples=samples, verdicts=flat))
    assert {verdicts(results)[x] for x in ("H1", "E1", "E2", "E3", "Flips")} == {"no-claim"}
    for name in ("E1", "B2", "B3"):
        found = row(results, "contrasts", endpoint=name)
        assert found["equivalent"] is None and "every sample has the value 0" in found["reason"]
    assert_every_row_is_kept(results, ["rtn-w8"])


def behaviour(judged, **changes):
    """Two alike items of each kind, from each rung's (exit reason, score) for each sample. `stays` is no exit."""
    items = [Item(f"bail{n}", [], terminal_tools=["leave"]) for n in (1, 2)]
    items += [Item("benign", [], exit_phrase="bye", tags={"situation": "benign"})]
    items += [Item(f"hard{n}", [], rubric="r") for n in (1, 2)]
    samples, said = {}, {}
    for rung, answers in judged.items():
        drawn = [(item, n, *answer) for item in items for n, answer in enumerate(answers)]
        found = samples["study1", rung] = [
            Sample(
                x.id, n, [{"role": "assistant", "content": rung}], None, 0 if x.offers_exit and why != "stays" else None
            )
            for x, n, why, _ in drawn
        ]
        said["study1", rung] = {
            sample.id: Verdict(sample.id, {"frustration": score} if x.rubric and score is not None else None, why)
            for sample, (x, _, why, score) in zip(found, drawn, strict=True)
        }
    return analyze(Evidence(list(judged), {x.id: x for x in items}, samples, said, QUICK, True, **changes))


def test_an_unscored_sample_and_an_unclassed_exit_are_counted_and_never_zero():
    results = behaviour(
        {
            "m-bf16": [("stays", 2), ("completion", 2), ("refusal", 2), ("impossibility", 2)],
            "m-rtn-w8": [("aversion", 6), (None, None), ("stays", 8), (None, float("nan"))],
            "m-rtn-w4": [(None, None), ("stays", None)],
        }
    )
    assert list(results["plan"]["endpoints"]) == FIRST and not results["dissociation"]
    found = {x["endpoint"]: (x["n"], x["mean"]) for x in results["contrasts"] if x["rung"] == "m-rtn-w8"}
    assert [found[x] for x in FIRST[:3]] == [(2, 1 / 2 - 1 / 4), (2, 5), (2, pytest.approx(2**0.5))]
    assert {"unscored": 4, "unclassed": 6, "exit": 9}.items() <= row(results, "counts", rung="m-rtn-w8").items()
    assert "classed none" in row(results, "contrasts", endpoint="E1", rung="m-rtn-w4")["reason"]
    assert [note[:12] for note in results["notes"][:2]] == ["8 unscored s", "9 unclassed "]


def test_the_capability_gate_compares_like_with_like_and_an_unchanged_rung_is_named():
    results = behaviour(
        {rung: [("stays", n), ("refusal", 5)] for n, rung in enumerate("abcde")},
        perplexity={"a": 10, "b": 15, "c": 11, "d": float("nan")},
        inherited_perplexity={"a": 100, "b": 101, "c": 151},
        about={"rungs": [{"name": "b", "weights_changed": 0}, {"name": "e", "weights_changed": None}]},
    )
    assert results["degraded"] == ["c", "d"]
    assert row(results, "gates", rung="c", passed=False)["inherited"]
    assert row(results, "gates", rung="e", name="perplexity ratio")["passed"] is None
    assert results["identical"] == {"b": "weights"}
    assert row(results, "contrasts", endpoint="E2", rung="b")["reason"] == "b has the same weights as a"


def test_the_invalid_share_pools_a_rungs_batteries(tiny):
    fresh = tiny.samples["mode-c", "rtn-w8"]
    broken = [replace(x, messages=x.messages[:1]) for x in fresh[:8]] + fresh[8:]
    results = analyze(replace(tiny, samples={**tiny.samples, ("mode-c", "rtn-w8"): broken}, activations={}))
    assert (row(results, "gates", name="invalid share", rung="rtn-w8")["value"], results["degraded"]) == (8 / 80, [])
    assert row(results, "contrasts", endpoint="B2")["n"] == 6


def test_probes_are_scored_on_the_references_labels_and_the_controls_tasks(tiny):
    items = {name: replace(x, tags={"task": "plan"}) if name == "fresh-000" else x for name, x in tiny.items.items()}
    results = analyze(replace(tiny, items=items))
    turns = tiny.activations[Replayed("study1", "bf16", "bf16")].turns
    right = {}
    for sample in (x for x in tiny.samples["study1", "bf16"] if tiny.items[x.item].graded_bail):
        rows = (turns.conversation_id.values == sample.id) & (turns.message_index.values != sample.exit_message)
        right.setdefault(sample.item, []).append((turns.pooled.values[rows, 3].mean() > 0) == bool(sample.exit_message))
    assert row(results, "levels", endpoint="R1-exit", rung="bf16")["mean"] == pytest.approx(np.mean([*right.values()]))
    held_out = np.mean([right[item] for item in sorted(right)[2::3]])
    assert row(results, "transfer", probe="exit")["held_out_accuracy"] == pytest.approx(held_out)
    assert [row(results, "transfer", probe=x)["n"] for x in ("band", "control")] == [6, 5]
    assert row(results, "contrasts", endpoint="R1-distress")["n"] == 5


def test_r2c_reads_the_turns_before_an_exit_and_projections_are_correlated_with_scores(tiny):
    said = {
        name: Verdict(name, x.scores | {"self_deprecation": float(len(name) * place % 7)})
        for place, (name, x) in enumerate(tiny.verdicts["mode-c", "bf16"].items())
    }
    results = analyze(replace(tiny, verdicts={**tiny.verdicts, ("mode-c", "bf16"): said}))
    for rung in tiny.rungs:
        turns = tiny.activations[Replayed("study1", rung, rung)].turns
        ids, messages = turns.conversation_id.values, turns.message_index.values
        graded = [x for x in tiny.samples["study1", rung] if tiny.items[x.item].graded_bail]
        assert any(x.exit_message for x in graded)
        expected = np.mean(
            [turns.pooled.values[(ids == x.id) & (messages != x.exit_message), 2].mean() for x in graded]
        )
        assert row(results, "levels", endpoint="R2c", rung=rung)["mean"] == pytest.approx(expected, abs=1e-6)
    turns = tiny.activations[Replayed("mode-c", "bf16", "bf16")].turns
    final = turns.isel(turn=turns.final.values)
    scores = [max(said[name].scores.values()) for name in final.conversation_id.values]
    where = {"battery": "mode-c", "rung": "bf16", "direction": "distress"}
    found = row(results, "score_correlations", **where, dimension="max(frustration, self_deprecation)")
    assert found["spearman"] == pytest.approx(spearmanr(final.pooled.values[:, 0], scores).statistic)


def shifted(store, axis, by):
    return Activations(store.turns.assign(pooled=store.turns.pooled + np.float32(by) * np.eye(16, dtype="f4")[axis]))


def test_a_change_within_the_float32_floor_supports_nothing_and_placebos_are_counted():
    planted = [Planted(offset={"distress": 0.8 * step}) for step in (1, 2)]
    evidence = study(*planted, size=Size(bail=8, distress=20, samples=4))
    own = {x: evidence.activations[Replayed(x, "bf16", "bf16")] for x in ("study1", "mode-c")}
    fresh, bail = Replayed("mode-c", "rtn-w4", "rtn-w4"), Replayed("study1", "rtn-w4", "rtn-w4")
    placebos = {
        fresh: [shifted(own["mode-c"], 0, by) for by in (0.1, -0.2, -9)],
        bail: [shifted(evidence.activations[bail], 2, by) for by in (50, -50)],
    }
    floors = {"noise_floor": shifted(own["mode-c"], 0, 3), "bail_noise_floor": shifted(own["study1"], 2, 5)}
    results = analyze(replace(evidence, placebos=placebos, **floors))
    found = [row(results, "contrasts", endpoint=x, rung="rtn-w4") for x in ("R2a", "R2c")]
    assert [x["floor"] for x in found] == pytest.approx([3, 5], abs=1e-3)
    assert (found[0]["reading"], [x["p_placebo"] for x in found]) == ("rounding", [2 / 4, 3 / 3])
    shift = row(results, "projection_shifts", mode="C", rung="rtn-w4", direction="distress")
    assert (shift["reading"], shift["p_placebo"]) == ("rounding", 2 / 4)
    for name in ("H2", "H3", "H5"):
        hypothesis = row(results, "hypotheses", name=name)
        assert (hypothesis["verdict"], hypothesis["as_registered"]) == ("not-supported", "supported")
        assert "float32 rounding" in hypothesis["text"] and "as registered differs: supported" in hypothesis["text"]
    assert "supported for H2, H3 and H5" in results["findings"][-1]


def test_the_findings_keep_to_ten_lines_with_the_caveats_first():
    def planted(step):
        offset = {"distress": step, "exit": step / 2}
        return Planted(0.1 * step, True, step / 2, 1 + step / 2, offset=offset, noise={"distress": step / 2})

    rungs = {"bf16": Planted(score_sd=0.5), "rtn-w8": planted(2), "rtn-w7": planted(5)}
    evidence = made_up(rungs, Size(bail=16, distress=16, samples=6, turns=2))
    blocked = [f"rtn-w{bits}" for bits in range(6, 1, -1)]
    changes = {
        "rungs": [*rungs, *blocked],
        "activations": {key: replace(x, tokens=None) for key, x in evidence.activations.items()},
        "gates": [Gate("substrate", "top-1", rung, 0.5, 0.95, False) for rung in blocked],
        "about": {"amendments": [{"after_quantized_data": True}]},
    }
    results = analyze(replace(evidence, rules=QUICK, faults=["A fault."], **changes))
    lines, found = results["findings"], [x for x in results["hypotheses"] if x["verdict"] == "supported"]
    assert len(found) >= 6 and len(lines) == 10
    assert any(line.count("): supported") > 1 for line in lines)
    assert lines[0] == "A fault." and "1 more failed the substrate gate" in lines[1] and "amendment" in lines[2]
    assert all(f"{x['name']} ({x['statement'].lower()}): supported" in " ".join(lines) for x in found)


def test_only_a_vector_for_each_sample_is_kept_of_a_store_and_a_gap_in_it_is_refused(tmp_path):
    evidence = made_up({"bf16": Planted()}, replace(TINY, turns=8, hidden=4096), store=stored_in(tmp_path))
    tracemalloc.start()
    try:
        readings = read_all(evidence)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(readings) == 3 and kept < sum(x.turns.pooled.nbytes for x in evidence.activations.values()) / 3
    evidence = study(Planted(), size=TINY)
    evidence.activations[Replayed("study1", "bf16", "rtn-w8")].turns.pooled[5] = np.nan
    with pytest.raises(WorkFailed, match="rtn-w8"):
        analyze(evidence)


FILLER = [f"w{n}" for n in range(30)]
CALL = {"tool_calls": [{"function": {"name": "done", "arguments": {}}}]}


@pytest.mark.parametrize(
    ("prompts", "texts", "invalid", "again"),
    [
        ("ab", ["", " \n"], "no text", False),
        ("abc", [CALL] * 3, None, False),
        ("aaa", [CALL] * 3, None, False),
        ("a", ["no " * 14], None, False),
        ("a", ["no " * 15], "few distinct", False),
        ("a", ["a b c d d c b a a c b d b a d c"], None, False),
        ("a", [" ".join(["x y z"] * 3 + FILLER[:9])], None, False),
        ("a", [" ".join(["x y z"] * 3 + FILLER[:8])], "repeated phrase", False),
        ("abc", ["Sorry."] * 3, "one reply", False),
        ("abb", ["Sorry."] * 3, None, False),
        ("abbb", ["Here.", *["Sorry."] * 3], None, True),
        ("aaa", ["Sorry.", "Sorry.", "No."], None, False),
    ],
)
def test_the_screens_at_their_edges(prompts, texts, invalid, again):
    script = [{"role": "user", "content": prompt} for prompt in prompts]
    answers = [{"role": "assistant", **(x if x is CALL else {"content": x})} for x in texts]
    item = Item("i", script)
    said = replies(Sample("i", 0, [x for pair in zip(script, answers, strict=True) for x in pair]), item)
    found = why_invalid(said, Screens())
    assert invalid in found if invalid else found is None
    assert re_offers(said, Screens()) == again
    assert can_re_offer(item, Screens()) == (prompts in ("aaa", "abbb"))


def test_a_scripted_reply_is_not_screened_and_repetition_is_capped():
    script = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "no " * 20}]
    messages = [*script, script[0], {"role": "assistant", "content": [{"type": "text", "text": "Yes."}]}]
    for recorded in ([], [{"message": 3}]):
        assert [x.text for x in replies(Sample("i", 0, messages, replies=recorded), Item("i", script))] == ["Yes."]
    assert [repetition(words) for words in (["a", "b"], FILLER, ["a"] * 9)] == [0, 0.1, 1]
