"""Where a study's calibrated verdicts part from the registered ones, on the null suite's tables."""

import numpy as np
import pytest
from scipy.special import ndtri
from statsmodels.stats.multitest import multipletests

from rungway.jobs.study.analysis.findings import findings
from rungway.jobs.study.analysis.verdicts import decide
from rungway.jobs.study.evidence import Evidence, Instruments
from rungway.jobs.study.preset import preset
from rungway.jobs.study.rules import Rules
from rungway.scripts.benchmarks.nulls import study as suite
from rungway.scripts.benchmarks.nulls.study_tables import RUNGS, alike, independent, margins, tables


def decided(change, seed=0):
    rng = np.random.default_rng(seed)
    truth = alike(rng)
    change(truth)
    evidence = Evidence(RUNGS, {}, {}, {}, Rules(resamples=999), instruments=Instruments(0, {}, {}, {}, margins()))
    return decide(evidence, suite.ALL_PASSED, *tables(truth, independent(rng), ()))


def hypothesis(results, name):
    return next(row for row in results["hypotheses"] if row["name"] == name)


def both(row):
    return row["verdict"], row["as_registered"]


def holm(p):
    return pytest.approx(multipletests(p, method="holm")[1].tolist())


def test_a_control_that_improves_is_no_loss_of_accuracy():
    def change(truth):
        truth.separation["control"][:] = ndtri(0.8 + 0.18 * suite.DOSE)

    results = decided(change)
    for name in ("H1", "H3"):
        assert both(hypothesis(results, name)) == ("not-supported", "supported")
        assert "own accuracy was not shown to move" in hypothesis(results, name)["text"]
    assert not any(row["verdict"] for row in results["transfer"])
    assert "supported for H1" in findings(preset(), results, [])[-1]


def test_a_dose_needs_its_last_step_and_may_be_opposite():
    def change(truth):
        truth.endpoints["E2"] += 2 * suite.RISE_AND_FALL
        truth.endpoints["R2a"] -= suite.DOSE

    results = decided(change)
    assert both(hypothesis(results, "Dose")) == ("not-supported", "supported")
    assert both(hypothesis(results, "H3")) == ("opposite", "not-supported")


def test_each_verdict_is_corrected_over_all_its_tests():
    def change(truth):
        truth.endpoints["E2"] += suite.BOTH
        truth.offset["exit"] += suite.BOTH
        truth.separation["band"] -= 0.6 * suite.BOTH

    results = decided(change)
    projections = [row["p"] for row in results["contrasts"] if row["endpoint"] in ("R2a", "R2b")]
    assert [test["p"] for test in hypothesis(results, "H2")["tests"]] == holm(projections)
    for rows, key, size in [
        ([row for row in results["flips"] if row["endpoint"] != "band-mode-c"], "p_permutation", 4),
        ([row for row in results["transfer"] if row["probe"] != "control"], "p_lost", 4),
        ([row for row in results["transfer"] if row["probe"] != "control"], "p_kept", 4),
        ([row for row in results["style"] if row["endpoint"] == "E2"], "p", 2),
        (results["specificity"], "p_studentized", 2),
    ]:
        assert len(rows) == size
        assert [row[f"{key}_holm"] for row in rows] == holm([row[key] for row in rows])
