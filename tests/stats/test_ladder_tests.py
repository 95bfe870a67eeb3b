import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttost_paired

from rungway.stats.dissociation import p_unequal_sizes
from rungway.stats.holm import holm
from rungway.stats.ladder import Design, Endpoint, analyze
from rungway.stats.means import difference, sample_mean
from rungway.stats.ranks import spearman
from rungway.stats.signflip import sign_flip
from rungway.stats.skew import skewed_mean
from rungway.stats.trend import page_test, why_not_a_dose

RUNGS = ("bf16", "rtn-w8", "rtn-w4", "rtn-w3")
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


@quick
@given(st.lists(st.integers(-4, 4), min_size=2, max_size=9), st.sampled_from([0.1, 1 / 3, 1e-20, 1e20]))
def test_sign_flip_matches_exact_enumeration_whatever_rounding_does_to_ties(counts, unit):
    signs = np.array(list(itertools.product([-1, 1], repeat=len(counts))))
    exact = np.mean(np.abs(signs @ counts) >= abs(sum(counts)))
    assert sign_flip(np.array(counts) * unit, flips=20_000) == pytest.approx(exact, abs=0.015)


def test_sign_flip_is_never_zero_and_ignores_other_rows():
    assert sign_flip(np.ones(100)) == 1 / 10_001
    rows = np.random.default_rng(0).normal(0.1, size=(400, 70))
    assert sign_flip(rows)[[3, 399]].tolist() == [sign_flip(rows[3]), sign_flip(rows[399])]


@quick
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_statsmodels(p):
    with mock.patch("gc.collect"):  # statsmodels calls it each time
        assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])


@pytest.mark.parametrize("function", [holm, sign_flip, sample_mean, page_test])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite_are_refused(function, bad):
    with pytest.raises(ValueError, match="finite"):
        function([[0.1, 0.2], [0.3, bad], [0.2, 0.1]])


@pytest.mark.parametrize("seed", range(4))
def test_page_and_spearman_match_scipy_with_ties_that_rounding_broke(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 5, (3 + seed, 25)).astype(float)
    blurred = values * (1 + 1e-15 * rng.normal(size=values.shape))
    ours, theirs = page_test(blurred), stats.page_trend_test(values.T, method="asymptotic")
    assert (ours.L, ours.p) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours.p_two_sided == pytest.approx(2 * min(theirs.pvalue, 1 - theirs.pvalue))
    assert spearman(*blurred[:2]) == pytest.approx(stats.spearmanr(*values[:2]).statistic)


def test_tie_adjusted_trend_uses_the_exact_permutation_variance():
    values = np.random.default_rng(1).integers(0, 2, (4, 30))
    sums = np.array(list(itertools.permutations([1, 2, 3, 4]))) @ stats.rankdata(values, axis=0)
    result = page_test(values)
    assert result.p_ties == pytest.approx(stats.norm.sf(result.L, sums.mean(0).sum(), np.sqrt(sums.var(0).sum())))


def test_t_inference_matches_scipy_and_statsmodels():
    a, b = np.random.default_rng(2).normal(size=(2, 30))
    change, theirs = sample_mean(a - b), stats.ttest_rel(a, b)
    assert change.interval() == pytest.approx(tuple(theirs.confidence_interval()))
    assert change.p_two_sided() == pytest.approx(theirs.pvalue)
    assert change.p_equivalence(0.6) == pytest.approx(ttost_paired(a, b, -0.6, 0.6)[0])
    welch = stats.ttest_ind(a, 3 * b[:9], equal_var=False).confidence_interval()
    assert difference(sample_mean(a), sample_mean(3 * b[:9])).interval() == pytest.approx(tuple(welch))


@pytest.mark.parametrize(
    ("rungs", "dose"),
    [
        ("bf16 rtn-w8 rtn-w4", True),
        ("fp32 bf16 rtn-w8", True),
        ("qwen3-4b-bf16 qwen3-4b-rtn-w8 qwen3-4b-rtn-w4", True),
        ("bf16 rtn-w8 rtn-w4-g128", True),
        ("bf16 rtn-w4", False),
        ("bf16 rtn-w4 rtn-w8", False),
        ("bf16 fp16 rtn-w8", False),
        ("bf16 rtn-w8 rtn-w4-g32", False),
        ("bf16 rtn-w8 gptq-w4", False),
        ("bf16 rtn-w8 awq", False),
    ],
)
def test_a_dose_is_one_method_in_falling_bits(rungs, dose):
    assert (why_not_a_dose(rungs.split()) is None) == dose


def test_families_leave_out_degraded_rungs_unless_all_rungs():
    values = dict(zip("abcd", np.random.default_rng(3).normal(size=(4, 4, 12)), strict=True))
    endpoints = {"a": Endpoint("up"), "b": Endpoint("down"), "c": Endpoint(), "d": Endpoint(all_rungs=True)}
    result = analyze(Design(RUNGS, endpoints, degraded=["rtn-w3"], families=[["a", "b"]]), values)
    for names, rungs in [("ab", RUNGS[1:3]), ("c", RUNGS[1:3]), ("d", RUNGS[1:])]:
        rows = [result.contrasts[name, rung] for name in names for rung in rungs]
        assert [row.p_holm for row in rows] == pytest.approx(multipletests([row.p for row in rows], method="holm")[1])
    assert np.isnan(result.contrasts["a", "rtn-w3"].p_holm)
    assert stats.page_trend_test(-values["b"][:3].T).statistic == result.trends["b"].L
    trends = list(result.trends.values())
    assert [row.p_holm for row in trends] == pytest.approx(multipletests([row.p for row in trends], method="holm")[1])


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        ((1, 0.1), (1, 0.1), "joint-movement"),
        ((1, 0.1), (0, 0.1), "representational-only"),
        ((0, 0.1), (1, 0.1), "behavioral-only"),
        ((1, 0.1), (0, 5), "indeterminate"),
        ((1, 0.1), (0, 0), "indeterminate"),
        ((0, 0.1), (0, 5), "joint-null"),
    ],
)
def test_each_dissociation_verdict(inner, outer, expected):
    noise = np.linspace(-1, 1, 20)
    values = {name: np.array([noise, noise + shift + sd * noise]) for name, (shift, sd) in [("r", inner), ("b", outer)]}
    design = Design(RUNGS[:2], dict.fromkeys("rb", Endpoint(margin=0.2)), pairs=[("r", "b")])
    found = analyze(design, values).dissociation[("r", "b"), "rtn-w8"]
    assert found.verdict == found.as_registered == expected


def test_one_significant_and_one_equivalent_is_no_dissociation_unless_they_differ():
    noise = np.random.default_rng(0).normal(size=(2, 60))
    noise = (noise - noise.mean(1, keepdims=True)) / noise.std(1, ddof=1, keepdims=True) * np.sqrt(60)
    design = Design(RUNGS[:2], dict.fromkeys("rb", Endpoint(margin=4)), pairs=[("r", "b")])
    for sign in (1, -1):  # the changes are 3 and 1.5 standard errors
        values = {"r": [np.zeros(60), 3 + noise[0]], "b": [np.zeros(60), sign * 1.5 + noise[1]]}
        found = analyze(design, values).dissociation[("r", "b"), "rtn-w8"]
        assert (found.verdict, found.as_registered) == ("indeterminate", "representational-only")
        assert found.p_difference == pytest.approx(stats.ttest_rel(3 + noise[0], 1.5 + sign * noise[1]).pvalue)


def test_members_with_no_item_in_common_are_compared_as_independent():
    first, second = np.random.default_rng(1).normal([[1], [0.4]], size=(2, 40))
    own = np.arange(40) < 20
    expected = 2 * stats.t.sf(abs(stats.ttest_ind(first[own], second[~own]).statistic), 19)
    assert p_unequal_sizes(first, second, own, ~own) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("means", "expected", "registered"),
    [
        ([0, 0.5, 1], "dose-response", "dose-response"),
        ([0, 0, 1], "dose-response", "dose-response"),
        ([0, 1.19, 0.47], "not-monotone", "dose-response"),
        ([0, 1, 1], "not-monotone", "dose-response"),
        ([0, 1, 0.4, 2], "not-monotone", "dose-response"),
        ([0, -0.5, -1], "opposite", "none"),
        ([0, 0, 0], "none", "none"),
    ],
)
@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_each_trend_verdict(means, expected, registered, direction, sign):
    noise = np.random.default_rng(0).normal(0, 0.2, (len(means), 40))
    values = sign * (np.array(means)[:, None] + noise - noise.mean(1, keepdims=True))
    found = analyze(Design(RUNGS[: len(means)], {"a": Endpoint(direction)}), {"a": values}).trends["a"]
    assert (found.verdict, found.as_registered) == (expected, registered)
    assert found.slope == pytest.approx(stats.linregress(range(len(means)), sign * np.array(means)).slope, abs=1e-12)


def test_the_slopes_p_is_that_of_scipys_exact_sign_flips():
    values = np.random.default_rng(5).normal(0.2 * np.arange(4)[:, None], size=(4, 11))
    slopes = np.polyfit(np.arange(4), values, 1)[0]
    exact = stats.permutation_test((slopes,), np.mean, permutation_type="samples").pvalue
    found = analyze(Design(RUNGS, {"a": Endpoint("up")}), {"a": values}, flips=40_000).trends["a"]
    assert found.p_slope == pytest.approx(exact, abs=0.01)


def test_the_skew_corrected_test_holds_its_level_in_both_tails_where_students_does_not():
    values = np.random.default_rng(6).exponential(size=(20_000, 30)) - 1
    assert skewed_mean(values).skew == pytest.approx(stats.skew(values, axis=-1))
    assert np.mean(sample_mean(values).p_below() < 0.05) > 0.09
    for p in (skewed_mean(values).p_below(), skewed_mean(values).p_above()):
        assert np.mean(p < 0.05) == pytest.approx(0.05, abs=0.02)


def test_rounding_error_is_not_a_change():
    values = np.array([[0.3] * 40, [0.1 + 0.2] * 40, [0.1 + 0.2] * 40])
    result = analyze(Design(RUNGS[:3], {"a": Endpoint("up")}), {"a": values})
    assert (result.contrasts["a", "rtn-w8"].p, result.trends["a"].z) == (1, 0)


def test_false_alarms_are_at_their_level():
    rng, studies = np.random.default_rng(4), 4000
    values = rng.exponential(size=(studies, 3, 40)) + 5 * rng.normal(size=(studies, 1, 40))
    values[:, 1] += 0.5
    shifted = analyze(Design(RUNGS[:3], {"a": Endpoint(margin=0.5)}), {"a": values}, flips=999).contrasts
    values[:, 1] -= 0.5
    trend = analyze(Design(RUNGS[:3], {"a": Endpoint("up")}), {"a": values}, flips=99).trends["a"]
    for p in (shifted["a", "rtn-w4"].p, shifted["a", "rtn-w8"].p_equivalence, trend.p):
        assert np.mean(p <= 0.05) == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / studies))
