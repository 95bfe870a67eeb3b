"""A short job runs without Ray, and gives the bytes that actors give."""

import subprocess
import sys

import pytest
import torch
from stored_runs import lose_shard
from studies import Study
from workspace import Workspace, contents

from rungway import jobs

RUN = "import sys; from rungway import jobs; jobs.run(*sys.argv[1:]); print('ray' in sys.modules)"


def simulation(folder):
    study = Study(folder, keep_values=True, shard_size=100, grid={"shift": [0, 1]})
    return study, "values"


def capture(folder):
    return Workspace(folder, directions={"calm": "pairs.jsonl"}), "activations"


@pytest.mark.parametrize("make", [simulation, pytest.param(capture, marks=pytest.mark.slow)])
def test_either_executor_resumes_the_others_run(tmp_path, make, shared_ray):
    job, data = make(tmp_path)
    done = subprocess.run([sys.executable, "-c", RUN, job.path, job.out], capture_output=True, text=True, check=True)
    assert done.stdout == "False\n" and "This process gets" in done.stderr
    whole, results = contents(job.out / data), (job.out / "results.json").read_bytes()
    unit = jobs.status(job.out)["units"][-1 if data == "values" else -2]["name"]
    placement = jobs.status(job.out)["placement"]
    lose_shard(job.out, unit)
    jobs.run(job.path, job.out, in_process=False)
    assert jobs.status(job.out)["placement"] == placement
    assert (contents(job.out / data), (job.out / "results.json").read_bytes()) == (whole, results)


def test_the_callers_torch_settings_change_no_number_and_are_kept(tmp_path):
    space, data = capture(tmp_path)
    space.run()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            jobs.run(space.path, tmp_path / "again", in_process=True)
            assert torch.is_autocast_enabled("cpu") and torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert contents(tmp_path / "again" / data) == contents(space.out / data)
