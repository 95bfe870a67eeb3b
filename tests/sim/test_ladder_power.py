import numpy as np
import pytest
from scipy import stats

from rungway.sim import ladder_power
from rungway.sim.ladder_power import LadderPower
from rungway.stats.power import t_power

COUNT = 4000


def rates(**parameters):
    p, rng = LadderPower(**{"flips": 999} | parameters), np.random.default_rng(1)
    batches = [ladder_power.simulate(rng, 100, p) for _ in range(COUNT // 100)]
    assert list(batches[0]) == ladder_power.measures(p)
    return {name: np.mean([batch[name] for batch in batches]) for name in batches[0]}


def error(rate):
    return 3.3 * np.sqrt(rate * (1 - rate) / COUNT)


@pytest.mark.parametrize("parameters", [{}, {"items": 12, "rungs": 4, "samples": 1, "correlation": 0.7}])
def test_under_the_null_each_familys_error_is_at_most_alpha(parameters):
    found = rates(**parameters)
    for family in ("representation", "behavior", "trends"):
        assert 0.03 < found[f"family_error.{family}"] < 0.05 + error(0.05)


def test_effects_that_vary_and_cancel_mislead_only_the_registered_trend():
    found = rates(effect_sd=1)
    assert found["family_error.representation"] < 0.05 + error(0.05)
    assert found["family_error.trends"] < 0.05 + error(0.05) < found["as_registered.family_error.trends"]


@pytest.mark.parametrize("effect_sd", [0, 0.6])
def test_power_on_two_rungs_is_that_of_the_paired_t_test(effect_sd):
    found = rates(rungs=2, items=50, samples=8, sd_within=1.2, sd_between=9, effect=-0.25, effect_sd=effect_sd)
    expected = t_power(0.25, np.sqrt(2 * 1.2**2 / 8 + effect_sd**2), 50, sides=2)
    assert found["power"] == pytest.approx(expected, abs=error(expected) + 0.005)
    assert found["family_error.representation"] == 0


def test_it_agrees_with_samples_drawn_one_by_one_and_scipys_tests():
    items, samples, margin, rng = 40, 4, 0.35, np.random.default_rng(3)

    def endpoint(effect, effect_sd):
        shift = np.array([0, 0.5, 1])[:, None] * rng.normal(effect, effect_sd, (COUNT, 1, items))
        values = rng.normal((rng.normal(size=(COUNT, 1, items)) + shift)[..., None], 1, (COUNT, 3, items, samples))
        deltas = values.mean(-1)[:, 1:] - values.mean(-1)[:, :1]
        p = stats.ttest_1samp(deltas, 0, axis=-1).pvalue
        tails = [stats.ttest_1samp(side * deltas, margin, axis=-1, alternative="less").pvalue for side in (1, -1)]
        return (p < 0.05) & (p.min(axis=1, keepdims=True) < 0.025), np.maximum(*tails) < 0.05

    (inner, inner_still), (outer, outer_still) = endpoint(0.35, 0.3), endpoint(0.1, 0)
    inner_only, outer_only = inner & ~outer & outer_still, outer & ~inner & inner_still
    expected = {
        "power": inner[:, 1],
        "power.rung1": inner[:, 0],
        "behavior_power": outer[:, 1],
        "as_registered.verdict.representational-only": inner_only[:, 1],
        "as_registered.verdict.joint-movement": (inner & outer)[:, 1],
        "as_registered.false_dissociation": (inner_only | outer_only).any(axis=1),
        "as_registered.false_equivalence": outer_only[:, 1],
    }
    behaviour = {"behavior_effect": 0.1, "behavior_effect_sd": 0}
    found = rates(items=items, samples=samples, margin=margin, effect=0.35, effect_sd=0.3, **behaviour)
    for name, events in expected.items():
        assert found[name] == pytest.approx(events.mean(), abs=1.5 * error(events.mean()) + 0.004), name


def test_only_rungs_without_an_effect_count_toward_the_family_error():
    found = rates(effect=2, behavior_effect=0, dose=[0, 1])
    assert (found["power"], found["as_registered.trend_power"]) == (1, 1)
    assert found["trend_power"] == pytest.approx(0.975, abs=error(0.975))  # by chance, the flat step goes back
    assert found["family_error.representation"] == found["power.rung1"] == pytest.approx(0.05, abs=error(0.05))
    assert found["verdict.representational-only"] > 0.6
    assert found["false_dissociation"] < 0.05 < found["as_registered.false_dissociation"]
