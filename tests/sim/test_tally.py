from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rungway.sim.tally import Tally, share_removed

ordinary = st.floats(-1e140, 1e140)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(ordinary, max_size=40))
def test_sums_are_exact(values):
    tally = Tally.of(np.array(values))
    assert (tally.total, tally.squares) == (sum(map(Fraction, values)), sum(Fraction(x) ** 2 for x in values))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e140, 1e140) | st.sampled_from([0, 1, np.nan]), max_size=40), st.integers(0, 40))
def test_no_cut_changes_a_tally(values, cut):
    first, second = Tally.of(np.array(values[:cut])), Tally.of(np.array(values[cut:]))
    assert second + Tally.from_json(first.to_json()) == Tally.of(np.array(values))


def test_the_largest_digits_add_without_rounding():
    value = 1 - 2.0**-20 - 2.0**-53
    tally = Tally.of(np.full(8191, value))
    assert (tally.total, tally.squares) == (8191 * Fraction(value), 8191 * Fraction(value) ** 2)


def test_a_small_spread_survives_a_huge_mean():
    noise = np.random.default_rng(0).normal(size=50_000).round(3)
    assert Tally.of(1e12 + noise).mcse == pytest.approx(stats.sem(noise), rel=1e-4)


def test_missing_values_are_left_out():
    tally = Tally.of(np.array([1, np.nan, 4]))
    assert (tally.n, tally.mean, tally.mcse) == (2, 2.5, 1.5)
    assert (Tally().mean, Tally.of(np.array([3])).mcse) == (None, None)


@pytest.mark.parametrize("hits", [0, 3, 200])
def test_a_rate_has_wilsons_interval_and_never_a_cautious_error_of_zero(hits):
    tally = Tally.of(np.arange(200) < hits)
    assert tally.interval == pytest.approx(stats.binomtest(hits, 200).proportion_ci(method="wilson"))
    assert tally.cautious_mcse > 0.005


@pytest.mark.parametrize("paired", [True, False])
def test_the_error_of_a_ratio_matches_its_spread_over_runs(paired):
    rng, runs = np.random.default_rng(1), []
    for _ in range(600):
        before = rng.normal(5, 1, 300)
        after = 0.6 * (before if paired else rng.normal(5, 1, 300)) + rng.normal(0, 0.3, 300)
        runs.append(share_removed(Tally.of(before), Tally.of(after), Tally.of(before - after) if paired else None))
    shares, errors = np.array(runs).T
    assert shares.mean() == pytest.approx(0.4, abs=0.002)
    assert errors.mean() == pytest.approx(shares.std(), rel=0.1)
