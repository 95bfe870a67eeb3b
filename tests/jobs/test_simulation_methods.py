"""Comparing methods, against NumPy on the kept values."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import Study

from rungway import jobs
from rungway.jobs.simulation import kept_values

METHODS = """
import warnings
from functools import partial

import numpy as np

def fragile(x):
    if x[0] > 1.5:
        raise ValueError(f"<b>no fit</b> at {x[0]}")
    if x[1] > 1:
        warnings.warn("shaky")
        warnings.warn("shaky")
    m = np.median(x)
    return {"estimate": m, "se": 1.25 * x.std() / len(x) ** 0.5, "low": m - 0.5, "high": m + 0.7,
            "converged": x[2] > -1}

def simulate(rng, n, beta):
    x = rng.normal(beta, 1, n)
    return {"mean": {"estimate": x.mean(), "se": x.std(ddof=1) / n**0.5}, "=median": partial(fragile, x),
            "x0": x[0], "x1": x[1], "x2": x[2]}
"""
KEYS = {"performance": {"truth": "beta"}, "common_random_numbers": True, "quantiles": [0.1, 0.5]}
COUNT = 600


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("methods"), METHODS, grid={"n": [10, 20], "beta": [0.5]}, **KEYS)
    study.cells = study.run(replications=COUNT)["cells"]
    values = jobs.replication_values(study.out)
    study.values = [values.loc[cell["name"]] for cell in study.cells]
    return study


def mean(x):
    return x.mean(), stats.sem(x), len(x)


def rate(x):
    return x.mean(), np.sqrt(x.mean() * (1 - x.mean()) / len(x)), len(x)


def assert_estimates(found, expected):
    assert found.keys() == expected.keys()
    for name, each in found.items():
        assert (each["value"], each["mcse"], each["n"]) == pytest.approx(expected[name], rel=1e-9), name


def columns(values, method):
    estimate, se = (values[f"{method}.{name}"].to_numpy() for name in ("estimate", "se"))
    if method == "mean":
        return estimate, se, *stats.norm.interval(0.95, estimate, se)
    return estimate, se, values[f"{method}.low"].to_numpy(), values[f"{method}.high"].to_numpy()


@pytest.mark.parametrize("method", ["mean", "=median"])
def test_each_measure_and_error_is_that_of_table_6(study, method):
    for cell, values in zip(study.cells, study.values, strict=True):
        estimate, se, low, high = columns(values.dropna(subset=f"{method}.estimate"), method)
        n = len(estimate)
        empirical, model = estimate.std(ddof=1), np.sqrt(np.mean(se**2))
        squared = (estimate - 0.5) ** 2
        mse_error = np.sqrt(np.sum((squared - squared.mean()) ** 2) / (n * (n - 1)))
        spread = np.var(se**2, ddof=1)
        ratio_error = model / empirical * np.sqrt(spread / (4 * n * model**4) + 1 / (2 * (n - 1)))
        expected = {
            "bias": (estimate.mean() - 0.5, empirical / np.sqrt(n), n),
            "empirical_se": (empirical, empirical / np.sqrt(2 * (n - 1)), n),
            "model_se": (model, np.sqrt(spread / (4 * n * model**2)), n),
            "model_se_error": (100 * (model / empirical - 1), 100 * ratio_error, n),
            "mse": (squared.mean(), mse_error, n),
            "rmse": (np.sqrt(squared.mean()), mse_error / (2 * np.sqrt(squared.mean())), n),
            "coverage": rate((low <= 0.5) & (high >= 0.5)),
            "bias_eliminated_coverage": rate((low <= estimate.mean()) & (estimate.mean() <= high)),
            "power": rate((low > 0) | (high < 0)),
        }
        assert_estimates(cell["performance"][method], expected)
        quantiles = cell["quantiles"][f"{method}.estimate"]
        assert [each["value"] for each in quantiles.values()] == pytest.approx(np.quantile(estimate, [0.1, 0.5]))


def test_methods_are_paired_in_the_replications_that_both_have(study):
    both = study.values[0].dropna(subset="=median.estimate")
    (b, _, b_low, b_high), (a, _, a_low, a_high) = columns(both, "=median"), columns(both, "mean")
    ratio = a.var() / b.var()
    error = 200 * ratio * np.sqrt((1 - np.corrcoef(a, b)[0, 1] ** 2) / (len(a) - 1))
    expected = {
        "bias": mean(b - a),
        "mse": mean((b - 0.5) ** 2 - (a - 0.5) ** 2),
        "coverage": mean(1.0 * ((b_low <= 0.5) & (b_high >= 0.5)) - ((a_low <= 0.5) & (a_high >= 0.5))),
        "power": mean(1.0 * ((b_low > 0) | (b_high < 0)) - ((a_low > 0) | (a_high < 0))),
        "relative_precision": (100 * (ratio - 1), error, len(a)),
    }
    assert len(both) < COUNT
    assert_estimates(study.cells[0]["method_differences"]["=median"], expected)


def test_cells_share_their_random_numbers_and_are_paired(study):
    small, large = study.values
    assert small["x0"].equals(large["x0"])
    found = study.cells[1]["cell_differences"][study.cells[0]["name"]]
    expected = {
        "=median.estimate": mean((large - small.astype(float))["=median.estimate"].dropna()),
        "mean.mse": mean((large["mean.estimate"] - 0.5) ** 2 - (small["mean.estimate"] - 0.5) ** 2),
    }
    assert_estimates({name: found[name] for name in expected}, expected)
    study.configure(common_random_numbers=False)
    with pytest.raises(jobs.InputError, match="changed since: `common_random_numbers`"):
        jobs.run(study.path, study.out)
    study.configure(**KEYS)


def test_a_methods_problems_are_its_own_and_each_kind_replays(study, capsys):
    cell, values = study.cells[0], study.values[0]
    raised = values["x0"] > 1.5
    expected = {
        "error": raised,
        "warning": ~raised & (values["x1"] > 1),
        "not converged": ~raised & (values["x2"] <= -1),
    }
    assert len(cell["problems"]) == 3
    for problem in cell["problems"]:
        had = expected[problem["type"]]
        assert (problem["method"], problem["count"], problem["replication"]) == ("=median", had.sum(), had.argmax())
        *_, name, replication = shlex.split(problem["replay"])
        assert jobs.replay(study.out, name, int(replication))["x0"] == values["x0"][had.argmax()]
        assert problem["message"].partition(" (")[0] in capsys.readouterr().err
    failed = raised.sum() + expected["not converged"].sum()
    assert (cell["failed"], cell["methods"]) == (0, {"mean": {"failed": 0}, "=median": {"failed": failed}})
    assert cell["performance"]["mean"]["coverage"]["n"] == COUNT
    coverage = cell["performance"]["=median"]["coverage"]
    assert coverage["least"] == pytest.approx(coverage["value"] * (COUNT - failed) / COUNT)
    assert coverage["most"] - coverage["least"] == pytest.approx(failed / COUNT)
    for text in (
        "\n".join(jobs.summary(study.out, json.loads(study.results()))),
        (study.out / "report.html").read_text(),
    ):
        assert f"(n = {COUNT - failed})" in text
        assert "=median raised or did not converge" in text


def test_the_folder_holds_each_table_and_figure(study):
    page = (study.out / "report.html").read_text()
    assert ("&lt;b&gt;no fit" in page, "<b>no fit" in page) == (True, False)
    assert sorted(path.name for path in (study.out / "figures").iterdir()) == ["performance.pdf", "zip_plot.pdf"]
    summary = pd.read_csv(study.out / "summary.csv")
    assert list(summary) == ["n", "beta", "measure", "mean", "mcse", "n_"]
    row = summary.query('n == 20 and measure == "\'=median.se"').iloc[0]
    assert (row["mean"], row["mcse"], row["n_"]) == pytest.approx(mean(study.values[1]["=median.se"].dropna()))
    assert len(pd.read_csv(study.out / "performance.csv")) == 2 * 2 * 9


def test_no_cut_of_shards_or_blocks_changes_a_byte(study, monkeypatch):
    monkeypatch.setattr(kept_values, "BLOCK", 128)
    monkeypatch.setattr("rungway.jobs.simulation.report.simulation_page", lambda *_: "")
    study.run("cut", replications=700, shard_size=47, performance={"truth": 0, "level": 0.9})
    study.run("cut", replications=COUNT, **KEYS)
    assert study.results("cut") == study.results()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"performance": {"truth": "bta"}}, r"performance\.truth: .* no parameter 'bta'; did you mean 'beta'"),
        ({"performance": {"truth": 0, "reference": "men"}}, "no method 'men'.*did you mean 'mean'"),
        ({"quantiles": [95]}, r"quantiles\.0: .*less than 1"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, keys, message):
    with pytest.raises(jobs.InputError, match=message):
        jobs.plan(Study(tmp_path, METHODS, parameters={"n": 5, "beta": 0}, **keys).path)


def test_a_file_of_the_users_is_kept_when_the_run_comes_to_need_its_name(tmp_path):
    study = Study(tmp_path, replications=20)
    study.run()
    (study.out / "quantiles.csv").write_text("mine")
    study.run(quantiles=[0.5])
    study.run(quantiles=[0.25])
    assert [path.read_text() for path in study.out.glob("quantiles-*.csv")] == ["mine"]
    assert set(pd.read_csv(study.out / "quantiles.csv")["quantile"]) == {0.25}
