"""Replications that fail, or give no finite value, are counted and never decide an answer unseen."""

import numpy as np
import pytest
from scipy import stats
from studies import Study

from rungway import jobs
from rungway.jobs.simulation import findings, paper
from rungway.jobs.simulation.stopping_rules import CellEstimate
from rungway.sim.totals import Totals


def test_an_infinite_value_touches_its_own_measure_alone(tmp_path):
    code = """
    def simulate(rng):
        x = rng.normal()
        return {"x": x, "ratio": -float("inf") if x > 1 else x, **{name: None if x > -2 else 1 for name in "abcd"}}
    """
    study = Study(tmp_path, code, replications=3000, shard_size=1000, keep_values=True)
    results = study.run()
    (cell,) = results["cells"]
    x = jobs.replication_values(study.out)["x"].to_numpy()
    assert (cell["failed"], cell["measures"]["x"]["n"]) == (0, 3000)
    assert cell["measures"]["x"]["mean"] == pytest.approx(0, abs=0.06)
    ratio = cell["measures"]["ratio"]
    assert (ratio["mean"], ratio["n"], ratio["infinite"]) == pytest.approx((x[x <= 1].mean(), sum(x <= 1), sum(x > 1)))
    assert np.isinf(jobs.replication_values(study.out)["ratio"]).sum() == sum(x > 1)

    shown = "\n".join(findings.summary(results))
    assert f"ratio was infinite in {sum(x > 1)} replications" in shown
    for text in (shown, (study.out / "report.html").read_text()):
        assert text.count(f"1 ± 0 (n = {sum(x <= -2)})") >= 4
        assert f"(n = {sum(x <= 1):,})" in text


FITS = """
def simulate(rng, size, people, fails):
    z = rng.normal(0.4 * people**0.5, 1, size)
    return {"significant": [None if failed else bool(fit) for fit, failed in zip(z > 1.645, rng.random(size) < fails)]}
"""


def test_a_search_rests_on_dropped_replications_only_as_the_config_says(tmp_path):
    search = {"parameter": "people", "between": [10, 130], "step": 20, "measure": "significant", "at_least": 0.8}
    study = Study(tmp_path, FITS, grid={"fails": [0.001, 0.15, 0.6]}, search=search, replications=4000)

    def needed(share):
        power = {n: share * stats.norm.cdf(0.4 * n**0.5 - 1.645) for n in range(10, 131, 20)}
        return next((n for n in power if power[n] >= 0.8), None)

    few, some, most = study.run()["search"]["answers"]
    assert (few["value"], some["value"], most["value"]) == (needed(1), None, None)
    assert "of 500 replications failed or gave no significant" in most["reason"]

    counted = study.run(search=search | {"dropped": 0})
    assert [answer["value"] for answer in counted["search"]["answers"]] == [needed(1), needed(0.85), None]
    omitted = study.run(search=search | {"dropped": "omit"})
    assert [answer["value"] for answer in omitted["search"]["answers"]] == [needed(1)] * 3
    assert "among the replications that gave significant" in findings.answers(omitted)[0]
    with pytest.raises(jobs.InputError, match=r"search\.dropped: give the number"):
        study.run(search=search | {"dropped": "skip"})


@pytest.mark.parametrize("row", [{"measure": "significant"}, {"weighting": "attention"}])
def test_the_paper_shows_a_missing_estimate_as_missing(row):
    cell = paper.experiments()[0].spec.cells[0]
    stated = paper.PaperFigure(name="power", cell=dict(cell.given), paper=80, of=100, percent=True, **row)
    figure = paper._simulated(stated, [CellEstimate(cell, Totals(10, 10), None)])
    assert (figure["mean"], figure["mcse"], figure["paper_mcse"]) == (None, None, None)
    assert paper.tables({"figures": [figure | {"section": "A"}]}) == {"A": [["power", "80", "", "–"]]}
