"""With `verdicts`, a model reports what the analyses of real data would say."""

import numpy as np
import pandas as pd
import pytest

from rungway.jobs import analyze_flip
from rungway.sim import flip_test
from rungway.sim.catalog import BUILT_INS
from rungway.sim.choosers import default_choosers
from rungway.sim.feedback import FlipTest
from rungway.sim.lanes import WIDTH
from rungway.sim.streams import block_seeds
from rungway.stats.liking import no_pull


def simulate(model, count, **parameters):
    return BUILT_INS[model].simulate(BUILT_INS[model].parameters(**parameters), block_seeds(1, 0, count))


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("flip-test", {"pull": 0.1}),
        ("sample-size", {"mean": 2, "sd": 11}),
        ("side-bias", {"randomize": False, "bias_max": 0.04}),
        ("labelling", {"raters": 10, "items": 40}),
    ],
)
def test_verdicts_add_measures_and_change_none(model, parameters):
    plain, judged = (simulate(model, 21, verdicts=verdicts, **parameters) for verdicts in (False, True))
    assert tuple(judged) == BUILT_INS[model].measures(BUILT_INS[model].parameters(verdicts=True))
    for name in plain:
        np.testing.assert_array_equal(judged[name], plain[name])
    if model != "labelling":  # these drifts are normal, so the fallback is rare
        assert 3 < plain["significant"].sum() < 18
        assert (judged["drift_shown"] != plain["significant"]).sum() <= 1


def test_a_replications_verdicts_are_those_of_its_table(tmp_path):
    p = FlipTest(people=20, items=24, pull=0.3, pull_sd=0.6, liking=0.5, verdicts=True)
    counts = np.empty((p.people, 2, 4, WIDTH), np.float32)
    found = flip_test.simulate(p, block_seeds(1, 0, WIDTH), counts)
    for lane in range(WIDTH):
        rows = []
        for person, half in np.ndindex(p.people, 2):
            away, toward, both, kept = counts[person, half, :, lane].astype(int)
            pairs = [(1, 0)] * away + [(0, 1)] * toward + [(1, 1)] * both + [(0, 0)] * (kept - away - toward - both)
            for item, pair in enumerate(pairs):
                for condition, chose in zip(["reflective", "pressured"], pair, strict=True):
                    rows.append((person, f"{half}-{item}", condition, "attractor" if chose else "other", 1 - half))
        columns = ["person", "item", "condition", "choice", "attractor_correct"]
        pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "answers.csv", index=False)
        results = analyze_flip(tmp_path / "answers.csv")
        assert found[f"verdict.{results['verdict']}"][lane] == 1
        assert found["no_pull_d"][lane] == pytest.approx(results["no_pull"]["d"])
        assert found["pull_shown"][lane] == results["no_pull"]["pull_shown"]
    assert 0 < found["pull_shown"].sum() < WIDTH


@pytest.mark.parametrize("parameters", [{"liking": 0.5}, {"liking": -0.5}, {"liking": 1, "clarity_mean": 0.7}])
def test_the_fitted_model_gives_the_kernels_drift_with_no_pull(parameters):
    p = FlipTest(people=1000, items=2000, **parameters)
    counts = np.empty((p.people, 2, 4, WIDTH), np.float32)
    found = flip_test.simulate(p, block_seeds(1, 0, WIDTH), counts)
    away, toward, both, kept = counts.astype(float).transpose(2, 3, 0, 1).reshape(4, -1, 2)
    fit = no_pull(default_choosers(), kept, both + away, both + toward)
    assert fit.d == pytest.approx(found["d"].mean(), abs=0.08)
    assert fit.liking == pytest.approx(p.liking, abs=0.03)


def test_an_audit_finds_a_strong_lean_and_not_an_absent_one():
    strong = simulate("labelling", 6, verdicts=True, pull=1, threshold=True, night_queue=True)
    absent = simulate("labelling", 6, verdicts=True, pull=0)
    for name in ("lean_shown", "conditions_matter", "lean_reduced.sharp_within", "beats_existing.sharp_within"):
        assert strong[name].sum() >= 5
        assert absent[name].sum() <= 1
