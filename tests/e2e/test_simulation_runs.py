"""Simulations through the installed command, each run with a private Ray of its own."""

import json
import shlex
import subprocess
import sys
import time

import pytest
from conftest import RUNGWAY
from studies import Study

from rungway import jobs

HELD = """
import os, time

def simulate(rng, shift):
    x = rng.normal(shift)
    while x > 11 and os.path.exists(os.environ["HOLD"]):
        time.sleep(0.05)
    if x < -2.5:
        raise ValueError("no fit")
    return {"x": x, "positive": x > 0}
"""


def test_one_worker_two_workers_and_a_killed_run_give_the_same_bytes(tmp_path, rungway, monkeypatch):
    monkeypatch.setenv("HOLD", str(hold := tmp_path / "hold"))
    study = Study(tmp_path, HELD, grid={"shift": [0, 8]}, replications=20_000, shard_size=1000)
    shown = rungway("run", study.path, "--out", tmp_path / "one", "--workers", 1).stderr

    hold.touch()  # the second cell now stalls, so the run cannot finish before it is killed
    command = [RUNGWAY, "run", study.path, "--out", study.out, "--workers", "2"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        while driver.poll() is None and len(study.receipts()) < 5:  # a stalled shard may hold up earlier ones
            time.sleep(0.05)
        driver.kill()
    hold.unlink()
    before = study.receipts()
    assert 5 <= len(before) < 40
    rungway("report", study.out, code=1)
    rungway("run", study.path, "--out", study.out, "--workers", 2)
    assert before.items() < study.receipts().items()
    assert study.results() == study.results("one")

    replay = shlex.split(shown.partition("Replay it: ")[2].splitlines()[0])
    done = subprocess.run([RUNGWAY, *replay[1:]], capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ValueError: no fit")

    resume = (
        f"from rungway import jobs; import sys; jobs.run({str(study.path)!r}, {str(study.out)!r}); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", resume], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ray", "torch", "numba", "matplotlib"} & set(loaded)

    study.configure(seed=2)
    assert "changed since: the seed" in rungway("run", study.path, "--out", study.out, code=2).stderr
    assert study.results() == study.results("one")


def test_the_starter_runs(tmp_path, rungway, shared_ray):
    rungway("init", "simulation", tmp_path)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("10_000", "1000"))
    cells = {tuple(cell["parameters"].values())[1:]: cell for cell in jobs.run(config, tmp_path / "run")["cells"]}
    assert cells[80, 0]["measures"]["significant"]["mean"] == pytest.approx(0.05, abs=0.02)
    assert cells[80, 0.6]["measures"]["significant"]["mean"] > 0.9


@pytest.mark.slow
def test_the_paper_is_regenerated_within_its_own_error(tmp_path, rungway):
    results = json.loads(rungway("paper", "--out", tmp_path, "--json").stdout)
    compared = [figure for figure in results["figures"] if figure["paper_replications"]]
    assert len(compared) > 30
    for figure in compared:
        rounding = 0.5 if isinstance(figure["paper"], int) else 0.05
        assert abs(figure["mean"] - figure["paper"]) <= 3 * figure["paper_mcse"] + rounding, figure
        assert figure["replications"] >= 10 * figure["paper_replications"]
    page = (tmp_path / "report.html").read_bytes()
    assert json.loads(rungway("report", tmp_path, "--json").stdout) == results
    assert (tmp_path / "report.html").read_bytes() == page
