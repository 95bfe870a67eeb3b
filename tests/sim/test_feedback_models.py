"""The kernels against published long-run figures, and against an independent version in NumPy."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import numpy_models
import pytest

from rungway.sim.benchmark_rate import benchmark_rules
from rungway.sim.catalog import BUILT_INS
from rungway.sim.feedback import Labelling
from rungway.sim.streams import block_seeds

KERNELS = ["flip-test", "sample-size", "side-bias", "labelling"]


def simulate(model, count, key=1, **parameters):
    return BUILT_INS[model].simulate(BUILT_INS[model].parameters(**parameters), block_seeds(key, 0, count))


def mean_and_error(values):
    return np.nanmean(values), np.nanstd(values) / np.sqrt((~np.isnan(values)).sum())


def assert_near(values, stated, scale=1):
    """Within Monte Carlo error and a unit in the last stated digit."""
    mean, error = mean_and_error(values * scale)
    assert abs(mean - float(stated)) < 3.5 * error + 10.0 ** -len(stated.partition(".")[2])


LONG = {"item_kind": "long", "timer": "fixed", "unread_choice": 0.25}


@pytest.mark.parametrize(
    ("model", "parameters", "figures"),
    [
        ("flip-test", {}, {"significant": "5.1%", "confirmed": "0.3%", "m": "30.0", "item_level": "8%"}),
        ("flip-test", {"pull": 0.1}, {"significant": "36.8%", "confirmed": "9.1%", "d": "1.5"}),
        ("flip-test", {"pull": 0.2}, {"significant": "82.6%", "confirmed": "48.8%", "d": "3.0"}),
        ("flip-test", {"pull": 0.35}, {"significant": "99.7%", "confirmed": "96.9%", "d": "5.2", "pi_rule": "22%"}),
        ("flip-test", {"pull": 0.35, "carry": 0.6}, {"d": "2.44"}),
        ("flip-test", {"pull": 0.35, **LONG}, {"d": "-21.4"}),
        ("flip-test", {"liking": 0.5}, {"significant": "19.8%", "confirmed": "2.4%", "d": "0.9"}),
        ("sample-size", {}, {"significant": "5.1%", "people": "63.3"}),
        ("sample-size", {"sd": 11}, {"significant": "5.2%", "people": "81.4"}),
        ("side-bias", {}, {"significant": "5.0%", "d": "0.000"}),
        ("side-bias", {"randomize": False}, {"significant": "100.00%"}),
    ],
)
def test_reference_figures(model, parameters, figures):
    found = simulate(model, 60_000, **parameters)
    for measure, stated in figures.items():
        assert_near(found[measure], stated.rstrip("%"), 100 if stated.endswith("%") else 1)


def assert_removed(before, after, stated):
    ratio = after.mean() / before.mean()
    assert_near(1 - ratio - (after - ratio * before) / before.mean(), stated, 100)


def test_reference_figures_of_labelling():
    usual, fixed = simulate("labelling", 10_000), simulate("labelling", 10_000, source_fix=0.15)
    night = simulate("labelling", 10_000, threshold=True, night_queue=True)
    for found, lean, ess in [(usual, "5.4", ".59"), (fixed, "3.6", None), (night, "7.15", ".47")]:
        assert_near(found["lean.equal"], lean)
        assert_near(found["ess.sharp_within" if ess else "ess.equal"], ess or "1.000")
    stated = {"attention": "5", "dawid_skene": "11", "gentle_within": "8", "gentle_raw": "14.5"}
    for weighting, removed in (stated | {"sharp_within": "18.6", "sharp_raw": "31.6"}).items():
        assert_removed(usual["lean.equal"], usual[f"lean.{weighting}"], removed)
    assert_removed(usual["lean.equal"], fixed["lean.equal"], "34")
    assert_removed(night["lean.equal"], night["lean.sharp_within"], "55.6")


COLUMNS = ["share", "skill", "lapse", "attenuation", "susceptibility", "words_per_second", "style", "depletion"]
TWO_PERSONAS = [
    {"name": name, **dict(zip(COLUMNS, row, strict=True)), "report_bias": -0.1, "slowness": slowness}
    for name, slowness, row in [
        ("night_shift", 0.7, (0.3, 0.4, 0.25, 0.7, 2, 2.5, 0.6, 0.8)),
        ("expert", 0, (0.7, 3, 0, 0.1, 0.2, 6, -0.3, 0.1)),
    ]
]
OTHER_PEOPLE = {"personas": TWO_PERSONAS, "skill_sd": 0.7, "skill_min": 0.5, "lapse_sd": 0.1, "lapse_max": 0.2}
OTHER_PEOPLE |= {"attenuation_sd": 0.3, "attenuation_max": 0.6, "susceptibility_sd": 0.8, "style_sd": 0.5}
OTHER_ITEMS = {"clarity_mean": 0.8, "clarity_sd": 0.5, "clarity_min": 0.1, "clarity_max": 1.2, "appeal_sd": 0.5}
OTHER_TIMER = {"words_per_second_sd": 1.5, "words_per_second_min": 2, "skim_factor": 1.3, "seconds_min": 6}
OTHER_TIMER |= {"seconds_per_word": 0.15, "timeout_limits": 1.5, "timeout_softness": 2, "unread_limits": 0.9}
OTHER_SESSIONS = {"depletion_sd": 0.3, "rested_lapse": 1, "session_lapse_max": 0.2, "attenuation_slope": 3}
OTHER_SESSIONS |= {"session_attenuation_max": 0.5, "pull_slope": 1, "check_slope": 6, "check_failure_max": 0.7}
OTHER_SCORES = {"spread_depletion": 0.3, "spread_slowness": 0.7, "gentle_floor": 0.3, "gentle_power": 0.5}
OTHER_SCORES |= {"sharp_floor": 0.001, "sharp_power": 6, "rounds": 2, "accuracy_min": 0.6, "accuracy_max": 0.8}
OTHER_NIGHTS = {"night_queue": True, "night_share": 0.3, "night_depletion": 0.5, "threshold": True}
OTHER_NIGHTS |= {"threshold_slope": 5, "threshold_depletion": 0.3}


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("flip-test", {"people": 21, "items": 33, "pull": -0.2, "carry": 0.4, "liking": 1, "pressured_first": 0.9}),
        ("flip-test", {"people": 3, "items": 12, "pull": 1, "timer": "fixed", "fixed_seconds": 4, "pull_sd": 1}),
        ("flip-test", {"people": 15, "items": 20, "item_kind": "long", "unread_choice": 0.8, **OTHER_TIMER}),
        ("flip-test", {"people": 15, "items": 20, "long_words_max": 60, "short_words_min": 0, **LONG, "min_items": 3}),
        ("flip-test", {"people": 25, "items": 20, "pull": 0.4, **OTHER_PEOPLE, **OTHER_ITEMS, **OTHER_TIMER}),
        ("flip-test", {"items": 10, "pull": 0.4, "alpha": 0.2, "smallest_drift": 7, "pi_threshold": 0.55}),
        ("flip-test", {"people": 10, "items": 20, "matched_words_min": 70, "matched_words_max": 71, "timer": "fixed"}),
        ("sample-size", {"mean": 2, "sd": 10}),
        (
            "sample-size",
            {"mean": 1, "sd": 5, "pilot": 5, "people_min": 7, "people_max": 41, "power": 0.9, "alpha": 0.1},
        ),
        ("side-bias", {"people": 9, "items": 11, "randomize": False, "bias_max": 0.1, "reflective_rate": 0.45}),
        ("side-bias", {"people": 30, "items": 20, "bias_max": 0.5}),
        ("labelling", {"raters": 20, "items": 100, "pull": 0.6, "report_noise": 0.45, "timing_noise": 0.35}),
        ("labelling", {"raters": 13, "items": 61, "labels_per_item": 4, "session_length": 7, **OTHER_NIGHTS}),
        ("labelling", {"raters": 7, "items": 30, "labels_per_item": 6, "session_length": 1, "source_fix": -0.1}),
        ("labelling", {"raters": 50, "items": 9, "labels_per_item": 2, "night_queue": True}),
        ("labelling", {"raters": 12, "items": 80, "labels_per_item": 3, **OTHER_PEOPLE, **OTHER_ITEMS}),
        ("labelling", {"raters": 15, "items": 60, "session_length": 4, **OTHER_SESSIONS, **OTHER_SCORES}),
    ],
)
def test_other_settings_agree_with_numpy(model, parameters):
    p, rng = BUILT_INS[model].parameters(**parameters), np.random.default_rng(2)
    batches = [getattr(numpy_models, model.replace("-", "_"))(rng, 500, p) for _ in range(12)]
    found = simulate(model, 30_000, **parameters)
    assert set(batches[0]) == {name for name in BUILT_INS[model].measures(p) if not name.startswith("lean_cut")}
    for name in batches[0]:
        expected = np.concatenate([batch[name] for batch in batches]).astype(float)
        assert np.isnan(found[name]).mean() == pytest.approx(np.isnan(expected).mean(), abs=0.03), name
        if not np.isnan(expected).all():
            both = np.concatenate([expected, found[name]])
            spread = np.nanstd(both) * np.sqrt(sum(1 / (~np.isnan(x)).sum() for x in (expected, found[name])))
            assert abs(np.nanmean(found[name]) - np.nanmean(expected)) < 4.2 * spread + 1e-5, name
        if name in ("d", "lean.equal", "lean.sharp_within"):
            assert np.nanstd(found[name]) == pytest.approx(np.nanstd(expected), rel=0.06), name


@pytest.mark.parametrize("changes", [{}, OTHER_PEOPLE | OTHER_ITEMS, {"skill_sd": 0, "style_sd": 0}])
def test_the_benchmark_quadrature_equals_brute_force(changes):
    p = Labelling(**changes)
    skills, styles = benchmark_rules(p)
    evidence, appeal = np.meshgrid([-p.clarity_max, p.clarity_min, p.clarity_max], [-0.7, 0, 0.2])
    logit = evidence[..., None, None] * skills[:, :1] + appeal[..., None, None] + styles[:, 0]
    rate = 1 / (1 + np.exp(-logit)) @ styles[:, 1] @ skills[:, 1]
    assert rate == pytest.approx(numpy_models.population_rate(p, evidence, appeal), abs=1e-4)


@pytest.mark.parametrize("model", KERNELS)
def test_a_replication_depends_on_its_seed_alone(model):
    p, seeds = BUILT_INS[model].parameters(), block_seeds(3, 0, 29)
    whole, part = BUILT_INS[model].simulate(p, seeds), BUILT_INS[model].simulate(p, seeds[11:14])
    for name in whole:
        np.testing.assert_array_equal(whole[name][11:14], part[name])


FINGERPRINT = """
import hashlib, numpy as np
from rungway.sim.catalog import BUILT_INS
from rungway.sim.streams import block_seeds
for model in ["flip-test", "labelling"]:
    found = BUILT_INS[model].simulate(BUILT_INS[model].parameters(pull=0.2), block_seeds(1, 0, 50))
    print(hashlib.sha256(np.nan_to_num(list(found.values())).tobytes()).hexdigest())
"""


def test_a_processor_without_avx_or_fma_gives_the_same_bits():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    other = subprocess.run([sys.executable, "-c", FINGERPRINT], env=environment, capture_output=True, check=True)
    here = [np.nan_to_num(list(simulate(model, 50, pull=0.2).values())) for model in ("flip-test", "labelling")]
    assert other.stdout.decode().split() == [hashlib.sha256(values.tobytes()).hexdigest() for values in here]
