"""The pooled search, on questions whose answer is known."""

import numpy as np
import pytest
from scipy import stats
from studies import Study

from rungway import jobs
from rungway.jobs.simulation.bisection import bisected
from rungway.jobs.simulation.pooled_search import pooled
from rungway.scripts.benchmarks.simulation_search import Question, record, t_power


def test_it_needs_a_third_of_bisections_fits_and_its_range_holds_the_answer():
    ours, peer = (record(Question(t_power(0.3)), search, 80) for search in (pooled, bisected))
    assert ours.fits < peer.fits / 3
    assert ours.error < 1.1 * peer.error
    assert ours.coverage > 0.88
    assert ours.width < peer.width


def test_its_range_holds_the_answer_where_few_replications_leave_a_wide_and_curved_window():
    assert record(Question(t_power(0.5), replications=100), pooled, 120).coverage > 0.92


@pytest.mark.parametrize(
    "question",
    [
        Question(lambda n: 1.0 * (n >= 123)),
        Question(lambda n: np.where(n >= 123, 0.84, 0.76)),
        Question(lambda n: 1.0 * (n >= 123), {"between": [5, 400], "at_least": 1}),
        Question(lambda n: 1.0 * (n >= 6)),
    ],
)
def test_a_jump_is_found_where_it_is(question):
    assert record(question, pooled, 20).coverage >= 0.9


POWER = """
def simulate(rng, size, people):
    return {"significant": rng.normal(0.3 * people**0.5, 1, size) > 1.645}
"""
SEARCH = {"parameter": "people", "between": [5, 200], "measure": "significant", "at_least": 0.8}


def test_a_folder_keeps_its_method_and_any_history_gives_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("rungway.jobs.simulation.report.simulation_page", lambda *_: "")
    study = Study(tmp_path, POWER, search=SEARCH, replications=2000, batch_size=50)
    (answer,) = study.run("straight")["search"]["answers"]
    assert answer["low"] <= np.ceil(((1.645 + stats.norm.ppf(0.8)) / 0.3) ** 2) <= answer["high"]
    assert (answer["method"], answer["replications"] < 9000) == ("pooled", True)

    bisection = study.run(search=SEARCH | {"method": "Bisection"})
    (study.out / "job/search.json").unlink()  # as an earlier release left it
    before = study.receipts()
    assert study.run(search=SEARCH) == study.run() == jobs.report(study.out) == bisection
    assert study.receipts() == before
    study.run(search=SEARCH | {"method": "pooled"})
    assert study.results() == study.results("straight")
