import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from rungway.stats import weighting
from rungway.stats.audit import Audit, Part
from rungway.stats.flip import calibrated_test, drift_test, registered_test, verdict
from rungway.stats.lean import Answers, percentile_interval, resampled_sums
from rungway.stats.pigeonhole import Crossing, drawn_in
from rungway.stats.regression import crossed_effect, within_slope
from rungway.stats.sittings import find_sittings, is_last


def near_level(p, level=0.05):
    return abs(np.mean(np.asarray(p) < level) - level) < 3 * np.sqrt(level * (1 - level) / len(p))


def test_drift_test_matches_scipy_on_the_included_people():
    rng = np.random.default_rng(0)
    d, included = rng.normal(2, 8, (5, 40)), rng.random((5, 40)) < 0.8
    ours = drift_test(np.where(included, d, np.nan), included)
    for row in range(5):
        kept = d[row, included[row]]
        assert ours.p[row] == pytest.approx(stats.ttest_1samp(kept, 0, alternative="greater").pvalue)
        assert (ours.ci_low[row], ours.ci_high[row]) == pytest.approx(
            tuple(stats.ttest_1samp(kept, 0).confidence_interval())
        )


def test_wilcoxon_gives_p_but_not_the_interval_when_drifts_are_not_normal():
    d = np.append(np.linspace(-2, 4, 30), [60, 80])
    ours, normality = registered_test(d)
    assert (ours.test, normality) == ("wilcoxon", stats.shapiro(d).pvalue)
    assert ours.p == stats.wilcoxon(d, alternative="greater").pvalue
    assert ours.ci_low == pytest.approx(stats.ttest_1samp(d, 0).confidence_interval().low)


@pytest.mark.parametrize("people", [7, 14, 50, 51])
@pytest.mark.parametrize("decimals", [0, 9])
def test_the_signed_ranks_are_scipys_with_and_without_ties(people, decimals):
    d = np.append(np.random.default_rng(people).normal(-0.3, 1.5, people - 1).round(decimals), 90)
    ours = registered_test(d)[0]
    theirs = [stats.wilcoxon(d, alternative=tail).pvalue for tail in ("greater", "two-sided")]
    assert [ours.p, ours.p_two_sided] == pytest.approx(theirs)


@pytest.mark.parametrize("tails", [3, 100])
def test_the_registered_test_keeps_its_level_with_its_fallback(tails):
    studies = np.random.default_rng(1).standard_t(tails, (1000, 60))
    assert near_level([registered_test(8 * d)[0].p for d in studies])


def test_a_skew_corrected_test_must_bear_out_the_fallback():
    d = np.append(np.linspace(1, 9, 54), np.linspace(-20, -12, 6))
    t, skew, n = stats.ttest_1samp(d, 0).statistic, stats.skew(d), len(d)
    hall = t + skew * t**2 / (3 * n**0.5) + skew**2 * t**3 / (27 * n) + skew / (6 * n**0.5)
    assert calibrated_test(d).p == pytest.approx(stats.t.sf(hall, n - 1))
    # The t interval now just clears 3 points, which its corrected form does not.
    shifted = calibrated_test(d + 3.05 - drift_test(d).ci_low)
    assert (shifted.verdict(), str(verdict(shifted.registered))) == ("supported", "exceeds")


def test_tests_that_point_opposite_ways_give_no_verdict():
    test = calibrated_test(np.append(np.linspace(1, 2, 160), np.linspace(-30, -20, 40)))
    assert (test.registered.p < 0.01, test.lies_below(0), test.verdict()) == (True, True, "not-supported")


def crossed(rng, people=30, items=24):
    """Pressure moves some people and some items each way, and nothing on average."""
    person, item, pressured = np.indices((people, items, 2)).reshape(3, -1)
    chance = 0.5 + pressured * (rng.normal(0, 0.1, people)[person] + rng.normal(0, 0.1, items)[item])
    return 1.0 * (rng.random(len(item)) < chance), pressured, person, item


def test_two_way_errors_are_person_plus_item_less_their_intersection():
    y, x, person, item = crossed(np.random.default_rng(2))
    model = smf.ols("y ~ x", pd.DataFrame({"y": y, "x": x}))
    fits = [model.fit(cov_type="cluster", cov_kwds={"groups": g}) for g in (person, item, 100 * person + item)]
    ours = crossed_effect(y, x, person, item)
    assert ours.mean == pytest.approx(y[x == 1].mean() - y[x == 0].mean())
    assert ours.se**2 == pytest.approx(np.dot([1, 1, -1], [fit.bse["x"] ** 2 for fit in fits]))
    assert ours.df == 23


def test_the_two_way_model_keeps_its_level_when_items_differ():
    rng = np.random.default_rng(3)
    assert near_level([crossed_effect(*crossed(rng)).p_above() for _ in range(600)])


def test_within_slope_matches_a_regression_on_dummies():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"person": rng.integers(15, size=400), "category": rng.integers(4, size=400)})
    frame["x"] = rng.normal(size=400) + frame.category + frame.person / 5
    frame["y"] = 0.3 * frame.x + frame.category**2 + np.sin(frame.person) + rng.normal(size=400)
    fit = smf.ols("y ~ x + C(person) + C(category)", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.person})
    ours = within_slope(*(frame[name].to_numpy() for name in ("y", "x", "person", "category")))
    assert ours.mean == pytest.approx(fit.params["x"])
    # statsmodels also charges the 15 person effects, which are nested in the clusters.
    assert ours.se == pytest.approx(fit.bse["x"] * np.sqrt((400 - 19) / (400 - 4)))


def test_within_slope_keeps_its_level_when_a_few_voters_cast_most_votes():
    rng, p = np.random.default_rng(5), []
    for _ in range(800):
        sizes = 2 + np.minimum(rng.lognormal(1.5, 0.8, 120), 60).astype(int)
        person, position = np.repeat(np.arange(120), sizes), np.concatenate([np.arange(size) for size in sizes])
        chose = rng.random(len(person)) < rng.uniform(0.3, 0.7, 120)[person]
        p.append(within_slope(chose, position, person, rng.integers(3, size=len(person))).p_above())
    assert near_level(p)


def test_sittings_end_after_the_gap_and_equal_times_share_a_position():
    rater, seconds = np.array([0, 1, 0, 0, 0, 1, 1]), np.array([1800, 5, 0, 3601, 3700, 5, 9])
    sitting, position = find_sittings(rater, seconds, 1800)
    assert sitting.tolist() == [0, 2, 0, 1, 1, 2, 2]
    assert position.tolist() == [2, 1.5, 1, 1, 2, 1.5, 3]
    assert is_last(sitting, position).tolist() == [True, False, False, False, True, False, True]


def test_dawid_skene_matches_a_plain_loop():
    rng = np.random.default_rng(6)
    rater, item = np.indices((6, 50)).reshape(2, -1)
    label = (item % 2 == 1) == (rng.random(300) < np.linspace(0.4, 0.95, 6)[rater])
    weight = dict.fromkeys(range(6), 1.0)
    for _ in range(30):
        votes = [sum(weight[r] * (1 if label[50 * r + i] else -1) for r in weight) > 1e-9 for i in range(50)]
        for r in weight:
            accuracy = min(0.99, max(0.51, (sum(label[50 * r + i] == votes[i] for i in range(50)) + 1) / 52))
            weight[r] = np.log(accuracy / (1 - accuracy))
    assert weighting.dawid_skene(rater, item, label)[::50] == pytest.approx(list(weight.values()))


def test_weights_by_hand():
    assert weighting.gentle([0, 0.25, 1]) == pytest.approx([0.1, 0.2125, 1])
    assert weighting.sharp([0, 0.5, 1]) == pytest.approx([0.02, 0.08125, 1])
    assert weighting.within_person([0.1, 0.3, 0.8, 0.8], np.array([0, 0, 1, 1])) == pytest.approx([0.4, 0.6, 0.5, 0.5])
    assert weighting.effective_share([[1, 1, 0, 0], [3, 1, 1, 1], [0, 0, 0, 0]]) == pytest.approx([0.5, 0.75, 0])


def test_the_bootstrap_matches_one_that_copies_rows():
    rng = np.random.default_rng(7)
    chose = rng.random((25, 30)) < 0.5 + rng.normal(0, 0.1, (25, 1)) + rng.normal(0, 0.1, 30)
    bench, weights = rng.random((20, 30)) < 0.4 + rng.normal(0, 0.15, (20, 1)), rng.random((25, 30))

    def lean(raters, items, people):
        rows = np.ix_(raters, items)
        return 100 * np.average(chose[rows] - bench[np.ix_(people, items)].mean(0), weights=weights[rows])

    labels, benchmark = (Answers(*np.indices(grid.shape).reshape(2, -1), 1.0 * grid.ravel()) for grid in (chose, bench))
    sums = resampled_sums(labels, weights.reshape(1, -1), labels.person % 3, benchmark, resamples=3000)
    ours = sums.lean(np.ones(3, bool))[:, 0]
    assert ours[0] == pytest.approx(lean(range(25), range(30), range(20)))
    theirs = [lean(*(rng.integers(size, size=size) for size in (25, 30, 20))) for _ in range(3000)]
    assert stats.ks_2samp(ours[1:], theirs).pvalue > 0.01


@pytest.mark.parametrize("spread", [0, 0.08])
def test_the_corrected_interval_keeps_its_level_whether_or_not_people_differ(spread):
    rng, misses = np.random.default_rng(8), []
    person, item = np.indices((40, 40)).reshape(2, -1)
    for _ in range(400):
        chances = rng.uniform(0.3, 0.7, 40)[item] + rng.normal(0, spread, (2, 40))[:, person]
        labels, benchmark = (Answers(person, item, 1.0 * (rng.random(len(item)) < chance)) for chance in chances)
        equal = np.ones(len(item))
        draws = resampled_sums(labels, equal[None], 0 * item, benchmark, resamples=200, rng=rng).lean(np.ones(1, bool))
        interval = percentile_interval(drawn_in(draws[:, 0], Crossing(labels, benchmark).lean_factor((1, equal))))
        misses.append(not interval.ci_low <= 0 <= interval.ci_high)
    assert np.mean(misses) == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / len(misses)))


def two_arms(rng, before, after):
    """Two arms of 20 raters. Weighting takes each from its lean `before` to its lean `after`."""
    person, item = np.indices((40, 60)).reshape(2, -1)
    second, kept = person >= 20, (person + item) % 2 == 0
    before, after = np.take(before, second), np.take(after, second)
    chose = rng.random(len(item)) < 0.4 + np.where(kept, after, 2 * before - after)
    labels, benchmark = Answers(person, item, 1.0 * chose), Answers(person, item, 1.0 * (rng.random(len(item)) < 0.4))
    weights = {"equal": np.ones(len(item)), "half": 1.0 * kept}
    return Audit.of(labels, benchmark, weights, second, resamples=200, rng=rng), second


@pytest.mark.parametrize("after", [(0.1, 0.2), (0.1, -0.15), (0, 0)])
def test_the_interval_of_a_cut_covers_the_difference_of_absolute_leans(after):
    rng, misses = np.random.default_rng(9), []
    for _ in range(100):
        audit, second = two_arms(rng, after, after)
        parts = Part("half", ~second), Part("equal", second)
        cut = audit.cut(*parts)
        misses.append(not cut.ci_low <= 100 * (abs(after[1]) - abs(after[0])) <= cut.ci_high)
    assert cut.value == pytest.approx(abs(audit.lean(parts[1]).value) - abs(audit.lean(parts[0]).value))
    assert sum(misses) <= 11
    assert cut.ci_high - cut.ci_low < 20  # about 14 for a sum of two leans


def test_the_interval_of_a_spare_benefit_is_as_wide_as_its_estimates_spread():
    rng, found = np.random.default_rng(10), []
    for _ in range(150):
        audit, second = two_arms(rng, (0.2, 0.3), (0.1, 0.06))
        found.append(list(vars(audit.spare_benefit(Part("half", ~second), Part("half", second), 0.5)).values()))
    value, low, high = np.transpose(found)
    assert value.mean() == pytest.approx(0.5 - 0.5 * 0.8, abs=0.02)
    assert np.mean(high - low) / 3.92 == pytest.approx(value.std(), rel=0.25)
