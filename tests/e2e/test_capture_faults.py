"""The installed command, with its own private Ray, under kill -9."""

import json
import subprocess
import time

import psutil
import pytest
from conftest import RUNGWAY
from workspace import Workspace, contents, stamps

RECEIPTS = "job/receipts/activations"


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("faults"), items=30, shard_size=2, rungs=["bf16", "rtn-w4"], outputs=True)
    space.run()
    return space


def start(space, out, workers):
    """A run that has finished a few more shards."""
    enough = len(list((out / RECEIPTS).rglob("*.json"))) + 6
    driver = psutil.Popen([RUNGWAY, "run", space.path, "--out", out, f"--workers={workers}"], stderr=subprocess.DEVNULL)
    while len(list((out / RECEIPTS).rglob("*.json"))) < enough:
        assert driver.poll() is None
        time.sleep(0.02)
    return driver


def test_a_run_resumes_after_its_driver_is_killed_and_outlasts_its_workers(space, tmp_path, rungway):
    driver = start(space, tmp_path, workers=2)
    children = driver.children(recursive=True)
    sockets = [c for child in children if child.is_running() for c in child.net_connections("inet")]
    driver.kill()
    driver.wait()
    assert {c.laddr.ip for c in sockets} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    alive = psutil.wait_procs(children, timeout=30)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert json.loads(rungway("status", tmp_path, "--json").stdout)["state"] == "interrupted"

    receipts = [json.loads(path.read_text())["record"] for path in (tmp_path / RECEIPTS).rglob("*.json")]
    finished = {name for receipt in receipts for name in receipt["files"]}
    before = {name: stamp for name, stamp in stamps(tmp_path).items() if name in finished or RECEIPTS in name}
    driver = start(space, tmp_path, workers=1)
    (worker,) = [child for child in driver.children(recursive=True) if child.name().startswith("ray::Actor")]
    worker.kill()
    assert driver.wait() == 0
    assert "Replacing a worker" in rungway("logs", tmp_path).stdout
    assert {name: stamp for name, stamp in before.items() if "#" not in name}.items() <= stamps(tmp_path).items()
    found = {name: data for name, data in contents(tmp_path / "activations").items() if "#" not in name}  # cut off
    assert found == contents(space.out / "activations")
    assert (tmp_path / "results.json").read_bytes() == (space.out / "results.json").read_bytes()


def test_exit_codes(space, rungway, tmp_path):
    assert "Every checksum matches" in rungway("verify", space.out).stdout
    assert "not a run folder" in rungway("status", tmp_path, code=2).stderr
    assert "not a writable folder" in rungway("run", space.path, "--out", space.path / "out", code=2).stderr
    chunk = space.out / "activations/chats/bf16.zarr/pooled/c/0/0/0"
    chunk.rename(tmp_path / "aside")
    try:
        assert "bf16.zarr/pooled/c/0/0/0 is missing" in rungway("verify", space.out, code=1).stdout
    finally:
        (tmp_path / "aside").rename(chunk)
