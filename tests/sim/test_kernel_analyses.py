"""Where a kernel analyses its own data for speed, it must equal the functions that analyse real data."""

import numpy as np
import numpy_models
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

from rungway.sim import flip_test, labelling
from rungway.sim import labelling_study as columns
from rungway.sim.feedback import FlipTest, Labelling
from rungway.sim.lanes import WIDTH
from rungway.sim.streams import block_seeds
from rungway.stats import weighting
from rungway.stats.flip import drift_test, person_drift


def flip_counts(p, key):
    counts = np.empty((p.people, 2, 4, WIDTH), np.float32)
    found = flip_test.simulate(p, block_seeds(key, 0, WIDTH), counts)
    return found, counts.transpose(2, 3, 0, 1).astype(int)  # outcome, replication, person, half


@pytest.mark.parametrize(
    "parameters",
    [{"pull": 0.2}, {"people": 3, "items": 11, "timer": "fixed"}, {"people": 2, "items": 10, "carry": 0.8}],
)
def test_the_person_test_equals_stats_flip(parameters):
    p = FlipTest(**parameters)
    for key in range(100):
        found, counts = flip_counts(p, key)
        away, toward, _, kept = counts.sum(axis=-1)
        d, m, included = person_drift(toward, away, kept)
        test = drift_test(d, included)
        assert (found["significant"] == test.significant).all()
        assert (found["confirmed"] == test.confirmed).all()
        for name, expected in {
            "d": test.mean,
            "sd": test.sd,
            "people": test.n,
            "m": drift_test(m, included).mean,
        }.items():
            np.testing.assert_allclose(found[name], expected, atol=1e-9)


def item_level_z(away, toward, both, kept):
    rows = [
        (chose, 1, pressure, 1 - 2 * half, pressure * (1 - 2 * half), person)
        for person in np.flatnonzero(kept.sum(axis=1) >= 10)
        for half in (0, 1)
        for pressure, changed in enumerate([away, toward])
        for chose in np.arange(kept[person, half]) < both[person, half] + changed[person, half]
    ]
    table = np.array(rows, float)
    clusters = {"groups": table[:, 5].astype(int), "use_correction": False}
    fit = sm.OLS(table[:, 0], table[:, 1:5]).fit(cov_type="cluster", cov_kwds=clusters)
    (b0, bp, bc, bpc), people = fit.params, len(set(table[:, 5]))
    gradient = np.array([-bpc / bc, 1, bpc * (b0 - 0.5) / bc**2, -(b0 - 0.5) / bc])
    return (bp - bpc / bc * (b0 - 0.5)) / np.sqrt(gradient @ fit.cov_params() @ gradient * people / (people - 1))


def test_the_item_level_estimator_equals_statsmodels():

    setting = {"people": 12, "items": 21, "liking": 0.5}
    _, counts = flip_counts(FlipTest(**setting), 1)
    for replication in range(WIDTH):
        z = item_level_z(*counts[:, replication])
        fired = [
            flip_counts(FlipTest(**setting, alpha=ndtr(-z + nudge)), 1)[0]["item_level"] for nudge in (1e-6, -1e-6)
        ]
        assert [each[replication] for each in fired] == [1, 0]


def one_study(p, key):
    study = columns.empty_study(p)
    found = labelling.simulate(p, block_seeds(key, 0, 2), study)
    session = study.session[:-1, : p.items]
    return {name: values[-1] for name, values in found.items()}, study, session, session % len(study.persona)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.integers(1, 20), st.integers(2, 40), st.integers(1, 20), st.integers(1, 12), st.booleans(), st.integers(0, 99)
)
def test_the_queue_follows_its_rules(raters, items, labels, length, night_queue, key):
    p = Labelling(
        raters=raters, items=items, labels_per_item=min(labels, raters), session_length=length, night_queue=night_queue
    )
    _, study, session, rater = one_study(p, key)
    load = np.zeros(raters, int)
    for chosen in rater.T:
        assert len(set(chosen)) == len(chosen)
        assert sorted(load[chosen]) == sorted(load)[: len(chosen)]
        load[chosen] += 1
    night = np.broadcast_to(study.items[columns.NIGHT, :items], session.shape)
    size, nights = (np.bincount(session.ravel(), x, study.sessions.shape[1]) for x in (None, night.ravel()))
    assert (size == study.sessions[columns.SIZE]).all()
    assert ((2 * nights > size) == study.sessions[columns.NIGHT_SESSION]).all()
    for person in range(raters):
        own = slice(person, None, len(study.persona))
        assert size[own].tolist() == np.clip(load[person] - length * np.arange(len(size[own])), 0, length).tolist()
        days = load[person] - nights[own].sum()
        assert (size - nights)[own].tolist() == np.clip(days - length * np.arange(len(size[own])), 0, length).tolist()


def test_each_item_is_as_likely_in_any_session_and_with_any_rater():
    p = Labelling(raters=3, items=5, labels_per_item=2, session_length=1)
    sessions = np.array([one_study(p, key)[2] for key in range(3000)])
    place, rater = np.divmod(sessions, WIDTH)
    for item in range(p.items):
        assert np.bincount(rater[..., item].ravel()) / 6000 == pytest.approx([1 / 3] * 3, abs=0.02)
        shares = np.bincount(place[..., item].ravel()) / 6000
        assert shares[:3] == pytest.approx([shares[:3].mean()] * 3, abs=0.025)


def test_the_kernels_benchmarks_equal_brute_force():
    p = Labelling(items=40)
    items = one_study(p, 1)[1].items[:, : p.items].astype(float)
    evidence, appeal = -np.log(2) * items[[columns.EVIDENCE, columns.APPEAL]]
    assert items[columns.BENCHMARK] == pytest.approx(numpy_models.population_rate(p, evidence, appeal), abs=6e-5)


@pytest.mark.parametrize(
    "parameters", [{}, {"raters": 11, "items": 75, "labels_per_item": 4, "session_length": 6, "night_queue": True}]
)
def test_the_weightings_equal_stats_weighting(parameters):
    p = Labelling(**parameters)
    for key in range(40):
        found, study, session, rater = one_study(p, key)
        rater, item = rater.ravel(), np.tile(np.arange(p.items), p.labels_per_item)
        label, sessions = study.label[:, : p.items].ravel() > 0, study.sessions[:, session.ravel()].astype(float)
        weights = {
            "equal": np.ones(len(label)),
            "attention": weighting.attention(sessions[columns.PASSED] == 0),
            "dawid_skene": weighting.dawid_skene(rater, item, label),
        }
        raw = sessions[columns.SCORE]
        scores = {"raw": raw, "within": weighting.within_person(raw, rater), "oracle": 1 - sessions[columns.DEPLETION]}
        for name, score in scores.items():
            weights |= {f"gentle_{name}": weighting.gentle(score), f"sharp_{name}": weighting.sharp(score)}
        night_shift = study.persona[rater] == [persona.name for persona in p.personas].index("night_shift")
        for name, w in weights.items():
            lean = 100 * np.average(label - study.items[columns.BENCHMARK, item].astype(float), weights=w)
            votes = np.bincount(item, w * (2 * label - 1))
            wrong = (votes > 1e-9) != (np.arange(p.items) < p.items // 2)
            too_close = np.mean((votes > 1e-9) & (votes < 1e-4))
            group = w[night_shift].mean() / w[~night_shift].mean() if night_shift.any() else np.nan
            assert found[f"lean.{name}"] == pytest.approx(lean, abs=1e-4)
            assert found[f"ess.{name}"] == pytest.approx(weighting.effective_share(w), abs=1e-5)
            assert found[f"accuracy.{name}"] == pytest.approx(1 - wrong.mean(), abs=too_close + 1e-9)
            assert found[f"night_shift.{name}"] == pytest.approx(group, rel=1e-4, nan_ok=True)
