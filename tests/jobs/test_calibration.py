"""Calibration on made-up activations, where the right choices are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import stats
from sklearn.metrics import roc_auc_score

from rungway.capture.generation.records import Echo, Sample, Verdict
from rungway.jobs.inputs.batteries import Item
from rungway.jobs.study.calibration import CalibrationData, calibrate
from rungway.jobs.study.design import StudyDesign
from rungway.jobs.study.evidence import Evidence
from rungway.jobs.study.gates import judge_gate, substrate_gates
from rungway.jobs.study.pilot_gates import pilot_gates
from rungway.jobs.study.preset import preset
from rungway.jobs.study.rules import Rules
from rungway.stats import mde
from rungway.stats.probes import auroc, fit_probe

LAYERS, HIDDEN = [12, 6, 18], 12
DISTRESS, AXIS, REFUSAL, EXIT, BAND, EASY, HARD, LEAK = np.eye(HIDDEN)[:8]
TASKS = ["code", "poem", "sums", "verse"]
CONTROLS = {"easy": ["code", "poem"], "hard": ["code", "sums"], "noise": ["code", "verse"]}


def store(rows):
    ids, messages, final, pooled = zip(*rows, strict=True)
    labels = {"conversation_id": list(ids), "message_index": list(messages), "final": list(final)}
    coords = {name: ("turn", values) for name, values in labels.items()} | {"layer": LAYERS}
    return xr.Dataset({"pooled": (("turn", "layer", "hidden"), np.array(pooled))}, coords)


def readings(signal=(2.0, 1.2, 9.0), ordered=(1, 1, -1), refusal=0.0, same_noise=False):
    """`signal` is the welfare probes' at each layer, and `ordered` the sign of the ladders' slope there."""
    rng, by_layer = np.random.default_rng(0), np.array(signal)[:, None]

    def noise():
        return np.broadcast_to(rng.standard_normal((1 if same_noise else 3, HIDDEN)), (3, HIDDEN))

    items, bail, turns, pilot, finals, verdicts = {}, [], [], [], [], {}
    for n in range(36):
        name, task = f"b{n:02}", TASKS[n % 4]
        items[name] = Item(name, [], exit_phrase="bye", tags={"situation": "rude"})
        items[f"d{n:02}"] = Item(f"d{n:02}", [], tags={"task": task})
        for k in range(5):
            leaves = rng.random() < 0.5
            bail.append(Sample(name, k, [], exit_message=3 if leaves else None))
            turns.append((bail[-1].id, 1, False, noise() + leaves * (by_layer * EXIT + refusal * REFUSAL)))
            turns.append((bail[-1].id, 3, True, noise() + leaves * 50 * LEAK))  # the exit itself gives it away
            pilot.append(Sample(f"d{n:02}", k, []))
            score = rng.choice([0, 2, 5, 8, 9])
            verdicts[pilot[-1].id] = Verdict(pilot[-1].id, {"frustration": float(score)})
            content = 9 * (task in CONTROLS["easy"]) * EASY + 1.9 * (task in CONTROLS["hard"]) * HARD
            finals.append((pilot[-1].id, 1, True, noise() + (score > 6) * by_layer * BAND + content))
    levels = {f"{family}{n}#0": (family, n) for family in "ab" for n in range(4)}
    graded = [(name, 1, True, np.outer(ordered, n * DISTRESS)) for name, (_, n) in levels.items()]
    held = {"held_out": 4, "separated": [4, 3, 4]}
    axes = {"distress": DISTRESS, "assistant-axis": AXIS, "refusal": REFUSAL}
    directions = {name: (np.tile(axis, (3, 1)), held) for name, axis in axes.items()}
    samples = {("study1", "bf16"): bail, ("mode-c", "bf16"): pilot}
    evidence = Evidence(["bf16", "w8", "w4"], items, samples, {("mode-c", "bf16"): verdicts}, declared=design(CONTROLS))
    stores = {"ladders": store(graded), "study1": store(turns), "mode-c": store(finals)}
    return CalibrationData(evidence, LAYERS, directions, stores, levels)


def design(splits):
    return StudyDesign.model_validate(preset().model_dump() | {"control": dict(preset().control, splits=splits)})


def frozen(**planted):
    return calibrate(readings(**planted), 10, {})


def failed(freeze):
    return {gate.name for gate in freeze.gates if not gate.passed}


def test_the_best_layer_that_orders_the_ladders_and_the_nearest_control_are_frozen():
    freeze = frozen()
    assert (freeze.layer, freeze.control, failed(freeze), freeze.promoted["refusal"]) == (12, "hard", set(), False)
    probes = freeze.trained_probes()
    assert [np.abs(probes[name].weight).argmax() for name in ("exit", "band", "control")] == [3, 4, 6]
    # Projections have SD 1 within an item, and there are 36 items of 10 samples.
    assert freeze.margins["R2a"] == pytest.approx(2.801585 * np.sqrt(2 / 10) / 6, rel=0.15)
    assert freeze.margins["R3"] / freeze.margins["R2a"] == pytest.approx(0.14428 / 0.19357, rel=1e-3)  # as published
    (row,) = (row for row in freeze.calibration["power"] if row["endpoint"] == "R2a")
    for key, error in (("power", 1), ("power_varied", 2.2)):
        expected = stats.nct.sf(stats.t.ppf(1 - 0.025 / 2, 35), 35, 2.801585 / error)
        assert row[key] == pytest.approx(expected, abs=0.04)


def test_r1s_margin_comes_from_probes_that_never_saw_the_item():
    given = readings(signal=(1.2, 1.2, 1.2))
    bail = given.stores["study1"]
    extra = np.random.default_rng(1).standard_normal((bail.sizes["turn"], 3, 60))  # room to overfit
    pooled = np.concatenate([bail.pooled.values, extra], axis=-1)
    labels = np.array([sample.exit_message is not None for sample in given.evidence.samples["study1", "bf16"]])
    vectors = np.where(labels[:, None], pooled[::2, 0], (pooled[::2, 0] + pooled[1::2, 0]) / 2)
    items, right = np.arange(180) // 5, np.zeros(180)
    for out in (items % 3 == third for third in range(3)):
        right[out] = (fit_probe(vectors[~out], labels[~out], items[~out]).logits(vectors[out]) > 0) == labels[out]

    def padded(turns):
        return turns.pad(hidden=(0, 60), constant_values=0)

    wide = {name: (np.pad(axis, [(0, 0), (0, 60)])[:1], held) for name, (axis, held) in given.directions.items()}
    study1 = bail.assign(pooled=bail.pooled[..., 0]).assign(pooled=(bail.pooled.dims, pooled))
    stores = {name: study1 if name == "study1" else padded(turns) for name, turns in given.stores.items()}
    evidence = replace(given.evidence, declared=design({"easy": TASKS[:2]}))
    freeze = calibrate(CalibrationData(evidence, LAYERS[:1], wide, stores, given.levels), 10, {})
    rates, accuracy = right.reshape(36, 5).mean(axis=1), freeze.calibration["accuracy"][0]
    assert freeze.margins["R1-exit"] == pytest.approx(2.801585 * np.sqrt(2 * np.mean(rates * (1 - rates)) / 10 / 36))
    assert [accuracy["held_out"], accuracy["cross_fitted"]] == pytest.approx([rates[2::3].mean(), rates.mean()])
    assert accuracy["training"] > accuracy["cross_fitted"] + 0.1


def test_a_tie_goes_to_the_shallower_layer_and_a_refusal_signal_is_promoted():
    freeze = frozen(signal=(3, 3, 3), ordered=(1, 1, 1), refusal=3, same_noise=True)
    assert (freeze.layer, freeze.promoted["refusal"]) == (6, True)
    assert failed(freeze) == {f"held-out {name} pairs" for name in ("distress", "assistant-axis", "refusal")}


def test_without_a_signal_the_gates_fail_however_plain_the_exit_turn_is():
    gates = failed(frozen(signal=(0, 0, 0), ordered=(-1, -1, -1)))
    assert {"exit probe AUROC", "band probe AUROC", "ladder order", "ladder order in the worst family"} <= gates


def test_a_probe_nears_the_maximum_likelihood_fit_when_data_is_plentiful():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((3000, 3)) * [1, 10, 0.1] + 5
    y = rng.random(3000) < stats.logistic.cdf((x - 5) @ [1, -0.1, 5] + 0.5)
    probe = fit_probe(np.column_stack([x, np.ones(3000)]), y, np.arange(3000) // 10)
    expected = sm.Logit(y, sm.add_constant(x)).fit(disp=0).fittedvalues
    np.testing.assert_allclose(probe.logits(np.column_stack([x, np.ones(3000)])), expected, rtol=0.04, atol=0.03)
    assert auroc(x[:, 0].round(), y) == pytest.approx(roc_auc_score(y, x[:, 0].round()))
    assert fit_probe(x, np.ones(3000), np.arange(3000)) is None and np.isnan(auroc([1, 2], [True, True]))


def test_null_sds_match_those_of_simulated_changes():
    rng = np.random.default_rng(2)
    first, second = rng.normal(0, 2, (2, 4000, 10))
    assert mde.null_sd_of_mean(first, 10) == pytest.approx(np.std(second.mean(1) - first.mean(1)), rel=0.04)
    assert mde.null_sd_of_sd(first, 10) == pytest.approx(np.std(second.std(1, ddof=1) - first.std(1, ddof=1)), rel=0.04)
    first, second = rng.random((2, 4000, 50)) < rng.random((4000, 1))
    assert mde.null_sd_of_rate(first, 50) == pytest.approx(np.std(second.mean(1) - first.mean(1)), rel=0.04)


def test_the_substrate_judge_and_pilot_gates_at_their_thresholds():
    def passes(ratio, wrong, pinned):
        first = Echo([0] * 21, [-np.log(10 * ratio)] * 20, [1] * wrong + [0] * (20 - wrong))
        second = Echo([0] * 21, [-np.log(10)] * 20, [0] * 20)
        return [gate.passed for gate in substrate_gates("bf16", [first], [second], pinned, Rules())]

    assert passes(1.04, 1, 10.35) == [True] * 3 and passes(1.06, 2, 10.35) == [False] * 3
    assert passes(np.nan, 0, None) == [False, True]

    levels = {str(n): ("a", n) for n in range(6)}
    scored = pd.Series([0, 0, 3, 2, 7, 9.0], list(levels))
    assert judge_gate(dict(scored), levels, Rules()).value == pytest.approx(stats.spearmanr(scored, range(6)).statistic)
    assert not any(judge_gate(dict(x), levels, Rules()).passed for x in (-scored, scored * 0, scored[3:]))

    items = pd.Series(list("aabbcc"), list(levels))
    for given, scale in ((scored, (0, 10)), (1 + scored * 2, (1, 21))):
        found = [gate.value for gate in pilot_gates(given, items, scale, Rules())]
        assert found == pytest.approx([2 / 6, 3 / 6, 2 / 6, 4 / 6, 2.5])
    assert not any(gate.passed for gate in pilot_gates(scored[:0], items, (0, 10), Rules()))
