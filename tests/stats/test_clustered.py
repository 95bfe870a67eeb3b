import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm

from rungway.stats.clustered import compare_totals, quantile_interval, ratio_of_sums


def tokens(rng, items=40):
    """Skewed values that are alike within an item, and each one's item."""
    item = np.repeat(np.arange(items), rng.integers(5, 60, items))
    return rng.lognormal(0, 0.5, items)[item] * rng.exponential(size=len(item)), item


def test_the_error_is_the_jackknifes_and_near_statsmodels_clustered_one():
    values, item = tokens(np.random.default_rng(0))
    found = ratio_of_sums(np.bincount(item, values), np.bincount(item))
    fit = sm.OLS(values, np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": item})
    left_out = [values[item != each].mean() for each in range(40)]
    assert found.mean == pytest.approx(fit.params[0])
    assert found.df < ratio_of_sums(values[:40], np.ones(40)).df == 39
    assert found.se == pytest.approx(np.sqrt(39 * np.var(left_out)))
    assert found.se == pytest.approx(fit.bse[0], rel=0.05)


def test_the_intervals_cover_a_mean_and_a_far_quantile():
    rng = np.random.default_rng(1)
    truth = [np.exp(0.125), np.quantile(tokens(rng, 100_000)[0], 0.99)]
    covered = []
    for values, item in (tokens(rng, 100) for _ in range(400)):
        mean = np.exp(ratio_of_sums(np.bincount(item, values), np.bincount(item), log=True).interval())
        ends = (mean, quantile_interval(values, item, 0.99))
        covered.append([low <= true <= high for (low, high), true in zip(ends, truth, strict=True)])
    assert (np.abs(np.mean(covered, 0) - 0.95) < 0.05).all()


def test_pairing_shows_a_difference_that_the_items_spread_would_hide():
    rng = np.random.default_rng(2)
    shared = rng.lognormal(0, 0.5, 30)
    found = compare_totals(shared * [[1], [1], [1.1]] * rng.lognormal(0, 0.05, (3, 30)))
    assert found[0, 1].p_holm > 0.05 > 0.01 > found[0, 2].p_holm
    assert found[0, 2].low < 1.1 < found[0, 2].high < 1.2


@pytest.mark.parametrize("sums", [[[1.0], [2.0]], [[0.0, 0.0], [0.0, 0.0]], [[1.0, 2.0], [1.0, 2.0]]])
def test_nothing_is_shown_by_one_item_or_a_copy(sums):
    assert compare_totals(np.array(sums))[0, 1].p_holm == 1


def test_a_total_of_zero_gets_the_sign_test():
    found = compare_totals(np.array([[0] * 9, [0, *range(1, 9)]], float))[0, 1]
    assert found.p_holm == pytest.approx(scipy.stats.binomtest(8, 8).pvalue)
