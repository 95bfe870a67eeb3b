from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.regression.linear_model import OLS

from rungway.stats.adjusted import adjusted_mean
from rungway.stats.correlation import clustered_correlation
from rungway.stats.holm import holm
from rungway.stats.item_flips import band_flips, majority_flips, permuted_band_flips, permuted_majority_flips
from rungway.stats.ladder import Design, Endpoint, analyze
from rungway.stats.means import Estimate
from rungway.stats.transfer import auroc_change, kind_of_loss, permutation_below, studentized_below

seeded = settings(derandomize=True, max_examples=20, deadline=None, database=None)
seeds = st.integers(0, 2**32 - 1)


def within_monte_carlo_error(p, exact, resamples=10_000):
    return abs(p - exact) <= 4 * np.sqrt(exact * (1 - exact) / resamples) + 2 / resamples


@seeded
@given(seeds, st.integers(4, 40))
def test_the_adjusted_mean_is_the_ols_intercept(seed, n):
    random = np.random.default_rng(seed)
    x = random.normal(1, 1, (n, 2)) * [300, 0.01]
    y = x @ [0.002, 30] + random.normal(0.4, 1, n)
    ours, fit = adjusted_mean(y, x), OLS(y, np.column_stack([np.ones(n), x])).fit()
    assert ours.df == n - 3
    assert [ours.mean, ours.p_two_sided(), *ours.interval()] == pytest.approx(
        [fit.params[0], fit.pvalues[0], *fit.conf_int()[0]]
    )


def test_a_covariate_of_zeros_is_free_and_a_constant_one_leaves_no_intercept():
    y = np.array([1.0, 2, 4, 3, 2])
    assert adjusted_mean(y, np.zeros((5, 2))).p_two_sided() == pytest.approx(stats.ttest_1samp(y, 0).pvalue)
    assert np.isnan(adjusted_mean(y, np.full((5, 2), [7, 0])).mean)
    assert np.isnan(adjusted_mean(y[:3], [[1, 2], [3, 1], [0, 5]]).mean)
    assert adjusted_mean(0.1 * y, np.column_stack([y, y**2])).p_two_sided() == 1


@seeded
@given(seeds, st.integers(2, 6), st.integers(2, 6))
def test_the_permutation_test_matches_scipys_exact_one_with_ties(seed, first, second):
    a, b = (np.random.default_rng([seed, n]).integers(-3, 3, size) for n, size in enumerate((first, second)))
    exact = stats.permutation_test((a, b), lambda x, _, axis: x.sum(axis), alternative="less", n_resamples=np.inf)
    assert within_monte_carlo_error(permutation_below(a / 10, b / 10, rng=seed), exact.pvalue)


@settings(seeded, max_examples=8)
@given(seeds, st.integers(4, 7), st.integers(4, 6))
def test_the_studentized_test_matches_scipys_exact_one_of_welchs_t(seed, first, second):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=first).round(1), random.normal(0, 4, second).round(1)

    def welch(x, y, axis):
        return stats.ttest_ind(x, y, axis=axis, equal_var=False).statistic.round(9)

    exact = stats.permutation_test((a, b), welch, alternative="less", n_resamples=np.inf)
    assert within_monte_carlo_error(studentized_below(a + 1000, b + 1000, rng=seed), exact.pvalue)


def test_the_studentized_test_of_groups_that_do_not_vary():
    assert studentized_below(np.zeros(20), np.zeros(9)) == 1
    assert studentized_below(np.zeros(20), np.ones(20), resamples=999) == 1 / 1000


@settings(seeded, max_examples=6)
@given(seeds)
def test_the_permuted_flip_tests_match_counting_every_deal(seed):
    random = np.random.default_rng(seed)
    for test, top, classed in [
        (permuted_majority_flips, 1, lambda x: x.mean() > 0.5),
        (lambda a, b: permuted_band_flips(a, b, 3, 6), 9, lambda x: int(x.mean() > 3) + int(x.mean() >= 6)),
    ]:
        items = random.integers(top + 1, size=(8, 7))
        deals = [np.isin(range(7), chosen) for chosen in combinations(range(7), 4)]
        flips = np.array([[classed(item[deal]) != classed(item[~deal]) for deal in deals] for item in items])
        found, chances = test(items[:, :4], items[:, 4:]), flips.mean(axis=1)
        error = 1e-12 if top == 1 else 0.02
        assert (found.observed, found.null_mean) == pytest.approx((flips[:, 0].mean(), chances.mean()), abs=error)
        assert found.p == pytest.approx(stats.poisson_binom.sf(flips[:, 0].sum() - 1, chances), abs=error)


def test_a_clustered_correlation_matches_scipy_and_a_plain_jackknife():
    random = np.random.default_rng(3)
    items = random.integers(12, size=90)
    x = random.normal(size=12)[items] + random.normal(size=90)
    y = np.round(x + random.normal(size=90))
    z = [np.arctanh(stats.pearsonr(x[items != item], y[items != item]).statistic) for item in range(12)]
    r, half = stats.pearsonr(x, y).statistic, stats.t.ppf(0.975, 11) * np.sqrt(11 * np.var(z))
    assert clustered_correlation(x, y, items) == pytest.approx((r, *np.tanh(np.arctanh(r) + np.array([-half, half]))))
    assert clustered_correlation(x, y, items, ranked=True).r == pytest.approx(stats.spearmanr(x, y).statistic)
    assert np.isnan(clustered_correlation(x, np.ones(90), items).r)
    assert np.isnan(clustered_correlation(x, y, np.zeros(90)).low)


def test_a_resampled_p_is_never_zero_and_what_is_not_finite_is_refused():
    assert permutation_below(np.zeros(30), np.ones(30), resamples=999) == 1 / 1000
    assert majority_flips([[0] * 10] * 40, [[1] * 10] * 40, resamples=999).p == 1 / 1000
    for test in (permutation_below, lambda a, b: majority_flips([a], [b]), lambda a, b: band_flips([a], [b], 1, 2)):
        with pytest.raises(ValueError, match="finite"):
            test([0, np.nan], [1, 0])


@settings(seeded, max_examples=4)
@given(seeds)
def test_the_change_in_auroc_and_its_jackknife_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    items, labels = random.integers(8, size=80), random.random(80) < 0.4
    before = np.round(labels + random.normal(size=80))
    after = np.round(before + random.normal(size=80))

    def change(rows):
        return roc_auc_score(labels[rows], after[rows]) - roc_auc_score(labels[rows], before[rows])

    without, found = [change(items != item) for item in np.unique(items)], auroc_change(before, after, labels, items)
    assert [found.mean, found.se] == pytest.approx([change(items >= 0), np.sqrt((len(without) - 1) * np.var(without))])


def test_the_interval_of_a_change_in_auroc_covers_when_items_move_as_wholes():
    random, items, covered = np.random.default_rng(0), np.repeat(np.arange(40), 8), []
    for _ in range(300):
        labels = random.random(320) < random.beta(0.5, 0.5, 40)[items]
        shared = 2 * labels + random.normal(size=320)
        before, after = (shared + random.normal(size=40)[items] for _ in range(2))
        low, high = auroc_change(before, after, labels, items).interval(0.9)
        covered.append(low < 0 < high)
    assert 0.85 < np.mean(covered) < 0.96


@pytest.mark.parametrize(
    ("mean", "se", "kind"),
    [
        (0, 0, "offset"),
        (-0.002, 0.0005, "offset"),
        (-0.1, 0.02, "lost-separability"),
        (-0.01, 0.05, "undetermined"),
        (-0.1, np.nan, "undetermined"),
    ],
)
def test_auroc_is_kept_only_where_that_is_shown(mean, se, kind):
    change = Estimate(*np.array([mean, se, 50]))
    assert kind_of_loss(change.p_above(-0.012), change.p_below()) == kind


def test_majority_flips_match_drawing_the_rates():
    random = np.random.default_rng(1)
    first, second = ([random.random(size) < 0.45 for _ in range(25)] for size in (10, 7))
    hits = np.array([a.sum() + b.sum() for a, b in zip(first, second, strict=True)])
    rates = stats.beta.rvs(hits + 0.5, 17 - hits + 0.5, size=(40_000, 25), random_state=random)
    null = ((random.binomial(10, rates) > 5) != (random.binomial(7, rates) > 3)).mean(axis=1)
    found = majority_flips(first, second)
    assert found.observed == np.mean([(a.sum() > 5) != (b.sum() > 3) for a, b in zip(first, second, strict=True)])
    assert found.null_mean == pytest.approx(null.mean(), abs=0.004)
    assert within_monte_carlo_error(found.p, (null >= found.observed).mean(), 8000)


def test_band_flips_match_a_case_that_can_be_counted():
    # The mean of 2 draws from {0, 10} is low, middle or high with chances 1/4, 1/2 and 1/4.
    found, chance = band_flips([[0, 0]] * 3 + [[0, 10]] * 3, [[10, 10]] * 3 + [[10, 0]] * 3, 10 / 3, 20 / 3), 5 / 8
    assert (found.n, found.observed) == (6, 0.5)
    assert found.null_mean == pytest.approx(chance, abs=0.01)
    assert within_monte_carlo_error(found.p, stats.binom.sf(2, 6, chance))


def test_a_mean_on_the_edge_of_a_third_belongs_to_the_outer_band():
    assert band_flips([[3, 3, 4], [7, 7, 6]], [[0, 0, 0], [9, 9, 9]], 10 / 3, 20 / 3).observed == 0


def test_each_family_of_trends_is_corrected_alone():
    values = dict(zip("abcde", np.random.default_rng(2).normal([[0], [0.2], [0.4]], size=(5, 3, 30)), strict=True))
    design = Design(["bf16", "rtn-w8", "rtn-w4"], dict.fromkeys(values, Endpoint("up")), trend_families=[["a", "b"]])
    trends = analyze(design, values, flips=99).trends
    for family in ("ab", "cde"):
        assert [trends[x].p_holm for x in family] == pytest.approx(holm([trends[x].p for x in family]))
