"""Simulations on real Ray: the same numbers however they are cut, and no finished work repeated."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats
from studies import BATCHED, SCALAR, Study

from rungway import jobs
from rungway.stats.power import people_needed


@pytest.mark.parametrize(
    ("code", "config"),
    [
        (SCALAR, {"grid": {"shift": [0, 0.5]}}),
        (BATCHED, {"grid": {"shift": [0, 0.5]}, "batch_size": 40}),
        (SCALAR, {"model": "sample-size", "grid": {"mean": [0, 2]}}),
        (SCALAR, {"model": "ladder-power", "grid": {"effect": [0, 0.2]}, "parameters": {"flips": 99}}),
    ],
)
def test_no_shard_size_extension_or_reduction_changes_a_byte(tmp_path, code, config):
    study = Study(tmp_path, code, **config)
    study.run("straight", replications=333)
    ((name, values),) = config["grid"].items()
    study.run(replications=150, shard_size=37, grid={name: [float(values[0])]})
    before = study.receipts()
    study.run(replications=500, shard_size=110, grid={name: values})
    assert before.items() < study.receipts().items()
    study.run(replications=333)
    assert study.results() == study.results("straight")
    (study.out / "results.json").unlink()
    assert jobs.report(study.out) == json.loads(study.results("straight"))


def test_means_and_errors_are_those_of_the_kept_values(tmp_path):
    study = Study(tmp_path, grid={"shift": [0, 1]}, shard_size=700)
    plain = study.run(replications=2000)
    with pytest.raises(jobs.InputError, match="keep_values"):
        jobs.replication_values(study.out)
    assert study.run(keep_values=True) == plain
    for cell in study.run(replications=1500)["cells"]:
        values = jobs.replication_values(study.out).loc[cell["name"]]
        assert values.index.tolist() == list(range(1500))
        assert stats.kstest(values["mean"], stats.norm(cell["parameters"]["shift"], 5**-0.5).cdf).pvalue > 0.001
        for name, measure in cell["measures"].items():
            assert (measure["mean"], measure["mcse"]) == pytest.approx((values[name].mean(), values[name].sem()))
        assert jobs.replay(study.out, cell["name"], 1234)["mean"] == values["mean"][1234]


def test_cells_and_seeds_draw_different_numbers(tmp_path):
    study = Study(tmp_path, "def simulate(rng, unused): return {'x': rng.random()}", grid={"unused": [1, 2]})
    cells = study.run()["cells"] + study.run("other", seed=2)["cells"]
    assert len({cell["measures"]["x"]["mean"] for cell in cells}) == 4


def test_damage_is_redone_and_never_read(tmp_path):
    study = Study(tmp_path, shard_size=100, keep_values=True)
    first = study.run()
    min((study.out / "values").rglob("*.parquet")).write_bytes(b"damaged")
    receipt = max(study.receipts())
    receipt.write_text(receipt.read_text().replace('"failed": 0', '"failed": 1'))
    for read in (jobs.report, jobs.replication_values):
        with pytest.raises(jobs.WorkFailed, match="not finished"):
            read(study.out)
    (study.out / "report.html").write_text("damaged")
    assert study.run() == first
    assert (jobs.verify(study.out), len(jobs.replication_values(study.out))) == ([], 300)
    assert "Monte Carlo" in (study.out / "report.html").read_text()


def test_modules_and_data_travel_by_content(tmp_path):
    code = """
    from pathlib import Path
    import stats

    def simulate(rng):
        from parts.deep import OFFSET
        return {"x": stats.SCALE + OFFSET + float(Path(__file__).with_name("data.txt").read_text()), "u": rng.random()}
    """
    study = Study(tmp_path / "here", code)
    files = {"stats.py": "SCALE = 100", "parts/deep.py": "from .base import OFFSET", "parts/base.py": "OFFSET = 20"}
    for name, text in (files | {"data.txt": "3", "plots.py": "unrelated = 1"}).items():
        study.write(name, text)
    results = study.run(files=["*.txt"])
    assert results["cells"][0]["measures"]["x"]["mean"] == 123

    study.write("plots.py", "unrelated = 2")
    moved = shutil.move(study.folder, tmp_path / "there")
    assert jobs.run(moved / "config.yaml", moved / "out", progress=False) == results
    for name in ("parts/base.py", "data.txt"):
        (moved / name).write_text((moved / name).read_text() + "0")
    with pytest.raises(jobs.InputError, match=r"changed since: the file data\.txt; the file parts/base\.py"):
        jobs.run(moved / "config.yaml", moved / "out")


FRAGILE = """
def simulate(rng, risk):
    u = rng.random()
    if u < risk:
        raise ValueError(f"<b>no fit</b> for {object()}")
    return {"u": u, "rare": 1.0 if u > 0.9 else None, "ratio": float("inf") if u > 0.99 else 1.0}
"""


def test_failures_are_counted_and_can_be_replayed(tmp_path, capsys):
    study = Study(tmp_path, FRAGILE, parameters={"risk": 0.2}, replications=4000, keep_values=True)
    (cell,) = study.run()["cells"]
    assert cell["failed"] == pytest.approx(0.2 * 4000, abs=90)
    assert cell["measures"]["u"]["n"] == cell["replications"] - cell["failed"]
    assert cell["measures"]["u"]["mean"] == pytest.approx(0.6, abs=0.015)
    assert cell["measures"]["rare"]["n"] == pytest.approx(0.1 * 4000, abs=60)
    first = cell["first_error"]["replication"]
    assert first == jobs.replication_values(study.out)["replication_failed"].argmax()
    assert f"rungway replay {study.out} {cell['name']} {first}" in capsys.readouterr().err
    page = (study.out / "report.html").read_text()
    assert "&lt;b&gt;no fit" in page
    assert "no value for rare" in page
    study.run("cut", shard_size=301)
    assert study.results("cut") == study.results()

    with pytest.raises(jobs.WorkFailed, match=r'File "study.py", line 5, in simulate\n +raise ValueError'):
        jobs.replay(study.out, cell["name"], first)
    study.write("study.py", FRAGILE.replace("u < risk", "False"))
    assert jobs.replay(study.out, cell["name"], first, code=tmp_path / "study.py")["u"] < 0.2


def test_a_cell_that_always_fails_fails_the_run_but_not_the_others(tmp_path):
    study = Study(tmp_path, FRAGILE, grid={"risk": [1, 0]})
    with pytest.raises(jobs.WorkFailed, match=r"(?s)every replication failed in 1 cell.*no fit.*rungway replay"):
        study.run()
    ruined, sound = json.loads(study.results())["cells"]
    assert (ruined["failed"], ruined["measures"], sound["failed"] < 15) == (300, {}, True)


def test_a_batch_that_raises_fails_all_its_replications(tmp_path):
    code = "def simulate(rng, size): return {'x': rng.random(size) * (1 // int(rng.random() < 0.5))}"
    (cell,) = Study(tmp_path, code, batch_size=10).run()["cells"]
    assert 0 < cell["failed"] < 300
    assert cell["failed"] % 10 == cell["first_error"]["replication"] % 10 == 0


def test_a_lack_of_memory_is_not_stored_as_a_result(tmp_path):
    code = "def simulate(rng):\n    if rng.random() < 0.001:\n        raise MemoryError\n    return {'x': 1}"
    study = Study(tmp_path, code, replications=20_000, shard_size=20_000)
    with pytest.raises(jobs.WorkFailed, match="MemoryError"):
        study.run()
    assert not study.receipts()


def test_a_function_that_changes_its_arguments_or_reuses_its_result_is_safe(tmp_path):
    code = """
    out = {}
    def simulate(rng, queue, rate: float, count: int):
        out.update(last=queue.pop(), u=rng.random(), typed=type(rate) is float and type(count) is int)
        return out
    """
    (cell,) = Study(tmp_path, code, parameters={"queue": [1, 2], "rate": 1, "count": 3.0}).run()["cells"]
    assert [cell["measures"][name]["mean"] for name in ("last", "typed")] == [2, 1]
    assert cell["measures"]["u"]["mcse"] == pytest.approx((12 * 300) ** -0.5, rel=0.1)


def test_a_stopping_rule_stops_at_the_same_count_whatever_came_before(tmp_path):
    study = Study(tmp_path, BATCHED, grid={"shift": [0, 0.7, 9]}, replications=10**6)
    cells = study.run("straight", target_mcse={"positive": 0.0005}, replications=2 * 10**6)["cells"]
    for cell, rate in zip(cells, stats.norm.cdf(np.array([0, 0.7]) * 5**0.5), strict=False):
        assert cell["target_reached"]
        assert cell["measures"]["positive"]["mcse"] <= 0.0005
        assert 0.95 < cell["replications"] / (rate * (1 - rate) / 0.0005**2) < 1.3
    assert 1000 < cells[2]["replications"] < 20_000  # no event in the first look is no proof of a tiny error
    assert not study.run(replications=123_456, shard_size=50_000)["cells"][0]["target_reached"]
    study.run(replications=2 * 10**6, shard_size=None)
    assert study.results() == study.results("straight")


T_TEST = """
from scipy import special

def simulate(rng, size, people, sd):
    t = rng.normal(3 / sd * people**0.5, 1, size) / (rng.chisquare(people - 1, size) / (people - 1)) ** 0.5
    return {"significant": t > special.stdtrit(people - 1, 0.95)}
"""


def test_a_search_finds_what_the_closed_form_gives(tmp_path):
    search = {"parameter": "people", "between": [5, 100], "measure": "significant", "at_least": 0.8}
    study = Study(tmp_path, T_TEST, grid={"sd": [6, 11, 13]}, search=search, replications=100_000)
    results = study.run()
    *found, beyond = results["search"]["answers"]
    for answer, expected in zip(found, people_needed(3, [6, 11]), strict=True):
        assert answer["low"] <= min(answer["value"], expected) <= max(answer["value"], expected) <= answer["high"]
        assert (answer["side"], answer["high"] - answer["low"] <= 2) == ("smallest", True)
    assert (beyond["value"], beyond["reason"]) == (None, "the target is met at neither end")
    assert jobs.report(study.out) == results

    search = {"parameter": "sd", "between": [5, 15], "step": 0.01, "measure": "significant", "at_least": 0.8}
    (answer,) = study.run(grid=None, parameters={"people": 52}, search=search)["search"]["answers"]
    assert (answer["side"], answer["value"]) == ("largest", pytest.approx(8.58, abs=0.06))
    assert answer["low"] < answer["value"] < answer["high"] < answer["low"] + 0.15


def test_the_report_sets_a_liking_beside_the_plain_null(tmp_path):
    study = Study(tmp_path, model="flip-test", grid={"liking": [0, 0.5], "people": [30, 60]}, replications=2000)
    cells = study.run()["cells"]
    plain, liked = (f"{cells[i]['measures']['significant']['mean']:.1%}" for i in (0, 2))
    page = (study.out / "report.html").read_text()
    assert f"fires in {plain} of studies, but in {liked} at liking 0.5" in page
    assert "<svg" in page


def test_a_model_that_only_failed_is_tried_again_once_its_data_are_mended(tmp_path):
    code = """
    import numpy as np

    STRAY = np.random.default_rng().normal()

    def simulate(rng):
        return {"x": float(open("data.txt").read()) + STRAY}
    """
    study = Study(tmp_path, code)
    study.write("data.txt", "bad")
    with pytest.raises(jobs.WorkFailed, match="every replication failed"):
        study.run()
    study.write("data.txt", "1")
    with pytest.raises(jobs.InputError, match="in another process"):
        study.run()


def test_a_mended_model_starts_afresh_only_where_nothing_succeeded(tmp_path):
    study = Study(tmp_path, SCALAR.replace("x.mean()", "x.maen()"), keep_values=True)
    with pytest.raises(jobs.WorkFailed, match="every replication failed"):
        study.run()
    study.write("study.py", SCALAR)
    assert study.run() == study.run("fresh")
    assert jobs.verify(study.out) == []
    study.write("study.py", SCALAR.replace("> 0", "> 1"))
    with pytest.raises(jobs.InputError, match=r"the file study\.py"):
        study.run()
