import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.power import TTestPower

from rungway.stats.power import blinded_sample_size, detectable_effect, people_needed, t_power


def test_people_needed_match_the_published_table():
    assert people_needed(3, [6, 8.5, 11, 13]).tolist() == [27, 52, 85, 118]


@pytest.mark.parametrize(("sides", "alternative"), [(1, "larger"), (2, "two-sided")])
@pytest.mark.parametrize("people", [2, 5, 60, 400])
@pytest.mark.parametrize("effect", [-0.1, 0, 0.2])
def test_power_equals_statsmodels(sides, alternative, people, effect):
    expected = TTestPower().power(effect, people, 0.03, alternative=alternative)
    assert t_power(effect * 7, 7, people, alpha=0.03, sides=sides) == pytest.approx(expected, abs=1e-9)


def test_power_is_defined_far_in_the_tails():
    assert t_power([-50, -1, 1, 50], 1, 5000).tolist() == pytest.approx([0, 0, 1, 1])
    assert t_power([-50, -1, 1, 50], 1, 5000, sides=2).tolist() == pytest.approx([1, 1, 1, 1])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0.01, 5), st.floats(0.3, 0.99), st.sampled_from([1, 2]))
def test_the_inverses_are_tight(effect, power, sides):
    people = int(people_needed(effect, 1, power=power, sides=sides))
    assert t_power(effect, 1, people, sides=sides) >= power
    assert people == 2 or t_power(effect, 1, people - 1, sides=sides) < power
    smallest = detectable_effect(2, people, power=power, sides=sides)
    assert t_power(smallest, 2, people, sides=sides) == pytest.approx(power, abs=1e-9)


def test_the_blinded_rule_is_people_needed_within_its_range():
    sds = np.random.default_rng(0).uniform(5, 15, 300)
    assert (blinded_sample_size(sds) == np.clip(people_needed(3, sds), 60, 100)).all()
    assert blinded_sample_size(0) == 60


@pytest.mark.parametrize(
    "call",
    [
        lambda: t_power(1, 0, 10),
        lambda: t_power(np.nan, 1, 10),
        lambda: t_power(1, 1, 1),
        lambda: people_needed(0, 1),
        lambda: people_needed(-1, 1),
        lambda: detectable_effect(1, 10, power=1),
        lambda: blinded_sample_size(np.nan),
    ],
)
def test_impossible_questions_are_refused(call):
    with pytest.raises(ValueError, match=r"must|needs"):
        call()
