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
def space(tmp_path_factory, rungway):
    space = Workspace(tmp_path_factory.mktemp("faults"), items=30, shard_size=2, rungs=["bf16", "rtn-w4"])
    rungway("run", space.path, "--out", space.out)
    return space


def start(space, out):
    """A run that has finished a few shards."""
    driver = psutil.Popen([RUNGWAY, "run", space.path, "--out", out, "--no-in-process"], stderr=subprocess.DEVNULL)
    while len(list((out / RECEIPTS).rglob("*.json"))) < 6:
        assert driver.poll() is None
        time.sleep(0.02)
    return driver


def assert_same_as_unbroken(space, out):
    found = {name: data for name, data in contents(out / "activations").items() if "#" not in name}  # cut-off writes
    assert found == contents(space.out / "activations")
    assert (out / "results.json").read_bytes() == (space.out / "results.json").read_bytes()


def test_the_run_finishes_by_itself_after_its_workers_are_killed(space, tmp_path):
    driver = start(space, tmp_path)
    workers = [child for child in driver.children(recursive=True) if child.name().startswith("ray::Actor")]
    assert workers
    for worker in workers:
        worker.kill()
    assert driver.wait() == 0
    assert_same_as_unbroken(space, tmp_path)


def test_the_same_command_finishes_after_the_driver_is_killed(space, tmp_path, rungway):
    driver = start(space, tmp_path)
    children = driver.children(recursive=True)
    sockets = [c for child in children if child.is_running() for c in child.net_connections("inet")]
    children = [child for child in children if "Agent" not in child.name()]  # Ray's idle agents take a minute to go
    driver.kill()
    driver.wait()
    assert {c.laddr.ip for c in sockets} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    alive = psutil.wait_procs(children, timeout=30)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert json.loads(rungway("status", tmp_path, "--json").stdout)["state"] == "interrupted"

    receipts = [json.loads(path.read_text())["record"] for path in (tmp_path / RECEIPTS).rglob("*.json")]
    finished = {name for receipt in receipts for name in receipt["files"]}
    before = {name: stamp for name, stamp in stamps(tmp_path).items() if name in finished or RECEIPTS in name}
    rungway("run", space.path, "--out", tmp_path, "--workers", 1)
    assert {name: stamp for name, stamp in before.items() if "#" not in name}.items() <= stamps(tmp_path).items()
    assert_same_as_unbroken(space, tmp_path)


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
