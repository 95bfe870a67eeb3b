"""Submissions to a cluster of three nodes with declared GPUs, into an S3 server. All of it is on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import RUNGWAY
from study_folder import StudyFolder
from workspace import Workspace

from rungway import jobs
from rungway.cluster.folder import Folder
from rungway.cluster.package import mismatches
from rungway.cluster.storage import Store
from rungway.scripts.benchmarks.testbed import RayCluster, S3Server, wait_until

MODEL = """import os, time
from beside import SCALE

def simulate(rng, gate):
    if "NODE_NAME" in os.environ:
        open(f"{gate}.{os.environ['NODE_NAME']}", "w").close()
        while not os.path.exists(gate):
            time.sleep(0.05)
    return {"x": SCALE * rng.normal()}
"""


@pytest.fixture(scope="module")
def cluster(s3):
    with RayCluster(s3.environment, jobs_api=True) as cluster:
        for name in ("first", "second"):
            cluster.add_node(environment={"NODE_NAME": name})
        yield cluster


@pytest.fixture
def remote(cluster, rungway):
    """The command as run on a laptop, which has the token and no part in the cluster."""

    def command(*arguments, token=cluster.client["RAY_AUTH_TOKEN"], **options):
        return rungway(*arguments, "--address", cluster.url, env={**os.environ, "RAY_AUTH_TOKEN": token}, **options)

    return command


def simulation(folder):
    """Its workers on the cluster wait until the file `gate` exists."""
    (laptop := folder / "laptop").mkdir()
    (laptop / ".gitignore").write_text("*\n")
    (laptop / "model.py").write_text(MODEL)
    (laptop / "beside.py").write_text("SCALE = 3\n")
    settings = {"replications": 600, "shard_size": 20, "seed": 1, "parameters": {"gate": str(folder / "gate")}}
    (laptop / "config.yaml").write_text(json.dumps({"kind": "simulation", "model": "model.py:simulate", **settings}))
    return laptop / "config.yaml"


@pytest.mark.slow
def test_a_submitted_capture_equals_a_local_one(tmp_path, remote, rungway, shared_ray, s3):
    space, out = Workspace(tmp_path, directions={"mood": "pairs.jsonl"}), "s3://runs/capture"
    local = space.run()
    remote("submit", space.path, "--out", out)
    for name in ("config.yaml", "chats.jsonl", "pairs.jsonl"):
        (tmp_path / name).unlink()
    assert json.loads(rungway("status", out, "--watch", "--json").stdout)["state"] == "complete"
    log = remote("logs", out, "--follow").stdout
    assert "Each worker gets 1 GPU (A100)" in log
    assert (jobs.verify(out), jobs.report(out)["contrasts"]) == ([], local["contrasts"])
    for rung in ("fp32", "rtn-w4"):
        here, there = (jobs.open_run(place).activations(rung=rung).pooled for place in (space.out, out))
        assert np.array_equal(here, there)
    store = Store(out)
    stored = log.encode() + b"".join(store.get(entry.key) for entry in store.list(""))
    assert [
        name for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY") if s3.environment[name].encode() in stored
    ] == []


@pytest.mark.slow
def test_a_submitted_study_equals_a_local_one(tmp_path, remote, rungway, shared_ray):
    study, out = StudyFolder(tmp_path, rungs=["fp32", "rtn-w4"], layers=[1]), "s3://runs/study"
    local = study.run()
    remote("submit", study.path, "--out", out)
    assert jobs.status(out)["placement"] == "1 GPU (A100)"
    for path in tmp_path.glob("*.*"):
        path.unlink()
    rungway("status", out, "--watch")
    assert (jobs.verify(out), json.loads(Folder(out).read("results.json"))["contrasts"]) == ([], local["contrasts"])
    assert "samples/mode-c/rtn-w4 is finished" in rungway("logs", out).stdout


@pytest.mark.slow
def test_the_doctor_visits_every_node_and_names_those_that_are_unfit(tmp_path, cluster, remote):
    with S3Server() as other:
        stranger = cluster.add_node(environment=other.environment)
        done = remote("doctor", "--out", "s3://runs/doctor", "--json", code=1)
        cluster.kill_node(stranger)
    checks = json.loads(done.stdout)["checks"]
    assert len({check["node"] for check in checks if check["name"] == "versions" and check["passed"]}) == 4
    failed = [(check["name"], check["detail"]) for check in checks if not check["passed"]]
    assert ["does not see the driver's" in detail for name, detail in failed if name == "storage"] == [True]
    if not shutil.which("nvidia-smi"):
        assert ["finds none" in detail for name, detail in failed if name == "fast path"] == [True] * 3
    assert not list(Store("s3://runs/doctor").list(""))


def test_a_simulation_is_cancelled_resumed_and_joined_by_a_node(tmp_path, cluster, remote, rungway, shared_ray):
    config, out = simulation(tmp_path), "s3://runs/simulation"
    local = jobs.run(config, tmp_path / "local", progress=False)
    remote("submit", config, "--out", out)
    assert "still working" in remote("submit", config, "--out", out, code=2).stderr
    assert "another rungway" in rungway("run", config, "--out", out, code=2).stderr
    assert "stopped" in remote("cancel", out).stdout
    assert json.loads(remote("status", out, "--json").stdout)["state"] == "interrupted"

    remote("submit", config, "--out", out)
    shutil.rmtree(config.parent)
    late = cluster.add_node(environment={"NODE_NAME": "late"})
    assert wait_until((tmp_path / "gate.late").exists)
    (tmp_path / "gate").touch()
    rungway("status", out, "--watch")
    cluster.kill_node(late)
    assert json.loads(Folder(out).read("results.json")) == local


def test_a_node_that_sees_other_storage_stops_the_run_before_any_work(tmp_path, cluster, remote):
    config, out = simulation(tmp_path), "s3://runs/unshared"
    (tmp_path / "gate").touch()
    with S3Server() as other:
        stranger = cluster.add_node(environment=other.environment)
        assert "does not see the driver's s3://runs/unshared" in remote("submit", config, "--out", out, code=2).stderr
        cluster.kill_node(stranger)
    assert [unit["done"] for unit in jobs.status(out)["units"]] == [0]


def test_refusals_reach_the_submitter(tmp_path, remote):
    config = simulation(tmp_path)
    assert "refused the token" in remote("submit", config, "--out", tmp_path / "a", token="wrong", code=2).stderr
    assert "relative path" in remote("submit", config, "--out", "a", code=2).stderr
    assert "no submission" in remote("logs", tmp_path / "a", code=2).stderr
    refusal = remote("submit", config, "--out", tmp_path / "a; echo $(id)", "--gpu-type", "H100", "--in-place", code=2)
    assert "no node has room for a worker with 1 GPU (H100)" in refusal.stderr
    assert (tmp_path / "a; echo $(id)" / "run.json").exists()


@pytest.mark.slow
def test_a_capture_that_waits_for_its_first_node_gets_its_gpu_and_lets_go_when_the_head_is_lost(tmp_path):
    space = Workspace(tmp_path, items=200, shard_size=1)
    with RayCluster({"RAY_gcs_rpc_server_reconnect_timeout_s": "60"}, jobs_api=False) as empty:
        command = [RUNGWAY, "run", space.path, "--out", space.out, "--address", empty.address, "--wait", "300"]
        with subprocess.Popen(command, env={**os.environ, **empty.client}, stderr=subprocess.PIPE) as driver:
            assert any(line.startswith(b"Waiting up to 300 seconds") for line in driver.stderr)
            empty.add_node()
            assert b"Each worker gets 1 GPU (A100)" in next(x for x in driver.stderr if x.startswith(b"Each"))
            empty.kill_all()
            time.sleep(2)
            driver.terminate()
            assert driver.wait() == 130
    assert "The run stopped" in "".join(jobs.logs(space.out))


def test_a_version_mismatch_is_named():
    assert list(mismatches(["numpy>=99", "click>=8", "absent>=1"])) == [
        f"numpy {np.__version__}, and rungway needs >=99"
    ]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits other processes' resources")
def test_a_short_chaos():
    chaos = [
        sys.executable,
        "-m",
        "rungway.scripts.benchmarks.chaos",
        "--faults=11",
        "--shards=120",
        "--kind=simulation",
    ]
    done = subprocess.run(chaos, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "11 faults: actor 1, ctrl-c 1, disk 1, driver 1, head 1, memory 1, node 1, outage 1" in done.stdout
