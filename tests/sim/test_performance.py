"""Performance measures, quantiles and tallies of problems, apart from any run."""

import numpy as np
import pytest
from scipy import stats

from rungway.sim import performance
from rungway.sim.methods import Caller
from rungway.sim.performance import Criteria, Sums
from rungway.sim.replications import function_model
from rungway.sim.streams import generators
from rungway.sim.totals import Totals
from rungway.stats import order_statistics


def measured(own, other, truth):
    criteria = Criteria(truth, 0.95, 0)
    terms = [performance.terms(given, criteria, given["estimate"].mean()) for given in (own, other)]
    sums, paired = Sums(), Sums()
    sums.add(terms[0])
    paired.add(performance.paired_terms(*terms))
    differences = {f"paired {name}": each for name, each in performance.comparison(paired).items()}
    return performance.performance(sums) | differences


def test_every_error_matches_the_spread_over_seeds():
    studies = []
    for seed in range(300):
        x = np.random.default_rng(seed).normal(0.4, 1, (400, 20))
        own, other = ({"estimate": y.mean(axis=1), "se": stats.sem(y, axis=1)} for y in (x[:, :14] * 0.9, x))
        found = measured(own, other, 0.4)
        (median,) = order_statistics.quantiles(lambda x=x: [x[:, 0]], len(x), [0.5])
        studies.append({name: each[:2] for name, each in found.items()} | {"median": median})
    assert len(studies[0]) == 15
    for name in studies[0]:
        values, errors = np.array([study[name] for study in studies]).T
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(ddof=1), rel=0.13), name


def test_a_large_offset_costs_no_precision():
    x = np.round(np.random.default_rng(1).normal(size=(2, 500)) * 2**10) / 2**10
    near, far = (
        measured(*({"estimate": row + truth, "se": np.ones(500)} for row in x), truth) for truth in (0, 2.0**40)
    )
    for name in ("bias", "empirical_se", "rmse", "model_se_error", "paired relative_precision"):
        assert far[name] == near[name]


@pytest.mark.parametrize("most_held", [10, 10**6])
def test_quantiles_are_numpys_whether_or_not_the_values_fit_in_memory(monkeypatch, most_held):
    monkeypatch.setattr(order_statistics, "MOST_HELD", most_held)
    rng = np.random.default_rng(2)
    x = rng.permutation(
        np.concatenate([rng.standard_cauchy(900), np.zeros(50), -np.zeros(50), 1 + rng.random(99) * 1e-13])
    )
    shares = [0.001, 0.2, 0.5, 0.75, 0.9]
    found = order_statistics.quantiles(lambda: np.array_split(x, 3), len(x), shares)
    assert [value for value, _ in found] == pytest.approx(np.quantile(x, shares), rel=1e-14, abs=0)
    assert [error is None for _, error in found] == [True, False, False, False, False]


def test_a_result_that_is_not_nested_is_left_out_where_it_did_not_converge():
    block = {"estimate": np.array([1.0, 99, 3]), "converged": np.array([1, 0, np.nan])}
    np.testing.assert_array_equal(performance.given_by("model", block)["estimate"], [1, np.nan, 3])


def totals(function, cuts, size=7):
    model = function_model(function, {}, size, generators, Caller(str))
    chunks = [chunk for start, stop in zip(cuts, cuts[1:], strict=False) for chunk in model(1, start, stop)]  # noqa: RUF007
    return sum((Totals.of(chunk, str) for chunk in chunks), Totals())


def test_endless_messages_become_one_kind_however_the_shards_are_cut():
    def simulate(rng):
        word = "".join(rng.choice(list("abcdef"), 2))
        return {"a": ValueError(f"ValueError: {word}"), "b": ValueError(f"ValueError: at {rng.normal()}"), "x": 1}

    whole = totals(simulate, [0, 200])
    assert sorted((problem.kind.method, problem.times) for problem in whole.problems) == [("a", 200), ("b", 200)]
    assert totals(simulate, [0, 5, 17, 150, 200]) == whole


def test_a_batch_counts_only_the_rows_that_did_not_converge():
    def simulate(rng, size):
        x = rng.random(size)
        return {"fit": {"estimate": x, "converged": x > 0.3}, "x": x, "low": x <= 0.3}

    whole = totals(simulate, [0, 100])
    (problem,) = whole.problems
    assert 0 < problem.times == whole.tally("low").total == 100 - whole.tally("fit.estimate").n
    assert whole.tally("fit.converged").n == whole.tally("x").n == 100
    assert totals(simulate, [0, 3, 50, 100]) == whole
