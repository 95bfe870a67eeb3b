import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import ray
from hypothesis import given, settings
from hypothesis import strategies as st

from rungway.cluster import lock
from rungway.cluster.job import Job
from rungway.cluster.logs import read_log
from rungway.cluster.options import Options
from rungway.cluster.placement import Needs
from rungway.cluster.receipts import write_output
from rungway.cluster.storage import record
from rungway.cluster.units import Output, StoredUnit, Unit
from rungway.jobs import InputError, WorkFailed, status, verify


def toy_worker():
    class Toy:  # local, so that it is pickled by value
        def run(self, task, shard, store):
            started = time.monotonic()
            with Path(task["log"]).open("a") as log:
                log.write(f"{task['name']} {shard.number}\n")
            if shard.number == task.get("raise_at"):
                raise ZeroDivisionError("planted")
            marker = Path(task["log"] + ".died")
            if shard.number == task.get("die_at") and (task.get("always") or not marker.exists()):
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            if shard.number == task.get("hang_at") and not marker.exists():
                marker.touch()
                time.sleep(600)
            while shard.number == task.get("toil_at") and time.monotonic() < started + 4:
                pass
            rows = " ".join(str(row**2) for row in range(shard.start, shard.stop))
            return Output({f"{task['name']}/{shard.number}": rows.encode()}, {"home": os.environ["HOME"]})

    return Toy


class Bench:
    def __init__(self, folder):
        self.out, self.log = folder / "out", folder / "log"

    def unit(self, name="a", size=10, shard_size=3, version=1, **task):
        return Unit(name, {"the version": version}, size, shard_size, {"name": name, "log": str(self.log), **task})

    def job(self, **options):
        return Job(self.out, "toy", toy_worker(), Needs(), Options(progress=False, **options))

    def run(self, *units, **options):
        """The shards that were computed."""
        self.log.write_text("")
        with self.job(**options) as job:
            job.run(units)
        return sorted(self.log.read_text().splitlines())

    def rows(self, name="a"):
        job = self.job()
        return [int(x) for _, receipt in job.receipts(name) for key in receipt.files for x in job.read(key).split()]

    def files(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file() and "locks" not in path.parts}


@pytest.fixture
def bench(tmp_path, shared_ray):
    return Bench(tmp_path)


def test_each_row_is_computed_once_and_growth_keeps_the_stored_cut(bench):
    assert bench.run(bench.unit()) == ["a 0", "a 1", "a 2", "a 3"]
    assert bench.run(bench.unit(shard_size=2)) == []
    assert bench.run(bench.unit(size=20, shard_size=5)) == ["a 4", "a 5"]
    assert bench.rows() == [row**2 for row in range(20)]
    assert status(bench.out)["state"] == "complete"
    assert json.loads((bench.out / "run.json").read_text())["format"] == 2
    assert {receipt.facts["home"] for _, receipt in bench.job().receipts("a")} == {os.environ["HOME"]}


def test_a_lost_worker_is_replaced(bench):
    assert bench.run(bench.unit(die_at=1)).count("a 1") == 2
    assert bench.rows() == [row**2 for row in range(10)]


def test_quick_shards_that_travel_together_survive_a_lost_worker(bench):
    bench.run(bench.unit(size=400, shard_size=1, die_at=150))
    assert bench.rows() == [row**2 for row in range(400)]


def test_a_shard_that_always_kills_its_worker_fails_in_the_end(bench):
    with pytest.raises(WorkFailed, match="lost 5 times"):
        bench.run(bench.unit(size=1, die_at=0, always=True))


@pytest.mark.parametrize("shard", [0, 2])
def test_a_stalled_worker_is_replaced(bench, shard):
    assert bench.run(bench.unit(hang_at=shard), workers=1, stall=1).count(f"a {shard}") == 2
    assert bench.rows() == [row**2 for row in range(10)]


def test_a_first_shard_that_is_merely_slow_is_left_alone(bench):
    assert bench.run(bench.unit(size=1, toil_at=0), stall=1) == ["a 0"]


def test_a_gpu_that_never_comes_is_named(bench):
    with pytest.raises(InputError, match=r"no node has room for a worker with 1 GPU \(H900\)"):
        bench.run(bench.unit(), gpu_type="H900")
    with pytest.raises(WorkFailed, match=r"no worker for 2 seconds: a worker needs 1 GPU \(H900\)"):
        bench.run(bench.unit(), gpu_type="H900", wait=2)


def test_an_exception_fails_its_unit_at_once_and_the_others_finish(bench):
    with pytest.raises(WorkFailed, match="a: shard 0: ZeroDivisionError: planted"):
        bench.run(bench.unit(size=300, raise_at=0), bench.unit("b"), workers=1)
    computed = bench.log.read_text().splitlines()
    of_a = [shard for shard in computed if shard.startswith("a")]
    assert of_a.index("a 0") == len(of_a) - 1  # not even the one that was queued behind it
    found = status(bench.out)
    assert (found["state"], [unit["state"] for unit in found["units"]]) == ("failed", ["failed", "complete"])
    assert "Traceback" in (bench.out / "job/errors/a.txt").read_text()


def test_damage_is_named_and_only_it_is_redone(bench):
    bench.run(bench.unit(size=15))
    (bench.out / "a/0").unlink()
    (bench.out / "a/2").write_bytes(b"36 49 65")
    (bench.out / "job/receipts/a/3.json").write_bytes(b"")
    assert verify(bench.out) == [
        "a, shard 0: a/0 is missing",
        "a, shard 2: a/2 fails its checksum",
        "a, shard 3: job/receipts/a/3.json is not a valid receipt",
    ]
    assert bench.run(bench.unit(size=15)) == ["a 0", "a 2", "a 3"]
    assert verify(bench.out) == []
    assert bench.rows() == [row**2 for row in range(15)]


def test_a_shard_that_is_redone_on_s3_is_in_the_stored_log(tmp_path, s3):
    bench = Bench(tmp_path)
    bench.out = "s3://runs/redone"
    for _ in range(2):
        with bench.job() as job:
            job.keep(bench.unit(), lambda shard: Output({f"a/{shard.number}": b"row"}))
        job.store.delete("a/1")
    assert "Redoing shard 1 of a: a/1 is missing" in "".join(read_log(job.store, {}))


def test_a_half_written_file_without_a_receipt_is_not_accepted(bench):
    bench.run(bench.unit())
    (bench.out / "job/receipts/a/1.json").unlink()
    (bench.out / "a/1").write_bytes(b"9 1")
    (bench.out / "a/1#1").write_bytes(b"9")
    assert status(bench.out)["state"] == "interrupted"
    bench.run(bench.unit())
    assert sorted(path.name for path in (bench.out / "a").iterdir()) == ["0", "1", "2", "3"]
    assert bench.rows() == [row**2 for row in range(10)]


def test_a_worker_given_up_for_dead_cannot_change_a_finished_shard(bench):
    bench.run(bench.unit())
    assert write_output(bench.job().store, Output({"a/1": b"late"})).clashes == ["a/1"]
    assert verify(bench.out) == []


@pytest.mark.parametrize("record_lost", [False, True])
def test_a_changed_identity_is_refused_and_nothing_changes(bench, record_lost):
    bench.run(bench.unit())
    if record_lost:
        (bench.out / "job/units/a.json").unlink()
        assert verify(bench.out) == ["job/units/a.json is damaged"]
    before = bench.files()
    with pytest.raises(InputError, match="inputs" if record_lost else "the version"):
        bench.run(bench.unit("b"), bench.unit(version=2))
    assert bench.files() == before
    assert bench.run(bench.unit()) == []


def test_a_unit_that_finished_nothing_may_be_corrected(bench):
    with pytest.raises(WorkFailed):
        bench.run(bench.unit(size=1, raise_at=0))
    assert bench.run(bench.unit(size=1, version=2)) == ["a 0"]


def test_one_driver_at_a_time_and_no_unlock_after_a_crash(tmp_path):
    bench = Bench(tmp_path)
    hold = (
        "import sys, time; from rungway.cluster.job import *\n"
        "with Job(sys.argv[1], 'toy', None, Needs(), Options()): print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", hold, bench.out], stdout=subprocess.PIPE) as driver:
        driver.stdout.readline()
        assert status(bench.out)["state"] == "running"
        with pytest.raises(InputError, match=f"process {driver.pid}"):
            bench.run()
        driver.kill()
    assert status(bench.out)["state"] == "interrupted"
    assert bench.run() == []


def test_a_silent_driver_is_replaced_and_then_writes_nothing(tmp_path):
    bench = Bench(tmp_path)
    with bench.job() as first:
        past = time.time() - lock.SILENT_SECONDS - 1
        os.utime(bench.out / first._lock.key, (past, past))
        first._lock._confirmed = past
        with bench.job(), pytest.raises(WorkFailed, match="took over"):
            first.publish("late", {"late": b""})
    assert not (bench.out / "late").exists()


def test_a_driver_that_died_on_another_machine_is_waited_out(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "SILENT_SECONDS", 2)
    job = Bench(tmp_path).job()
    job.store.put(f"{lock.LOCKS}/00000007.json", record({"machine": "elsewhere", "pid": 1, "released": False}))
    assert lock.holder(job.store)["machine"] == "elsewhere"
    with job:
        assert lock.holder(job.store)["pid"] == os.getpid()


def test_other_folders_are_refused(tmp_path):
    bench = Bench(tmp_path)
    bench.out.write_text("a file")
    with pytest.raises(InputError, match="not a writable folder"):
        bench.job()
    bench.out = tmp_path
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match=r"already holds results\.json"):
        bench.job()
    (tmp_path / "run.json").write_text('{"format": 3, "kind": "toy"}')
    with pytest.raises(InputError, match="format 3"):
        bench.job()


def test_the_private_ray_is_on_loopback(shared_ray):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 60), st.integers(1, 20)), min_size=1, max_size=5))
def test_growing_a_unit_never_moves_a_shard(requests):
    stored = StoredUnit("a", {}, {}, [])
    for size, shard_size in requests:
        before = list(stored.shards())
        stored = stored.grown_to(Unit("a", {}, size, shard_size))
        shards = list(stored.shards())
        assert shards[: len(before)] == before
        assert [row for shard in shards for row in range(shard.start, shard.stop)] == list(range(stored.size))
        assert list(stored.shards(size)) == [shard for shard in shards if shard.start < size]


@pytest.mark.parametrize("shards", [1, 2])
def test_actors_that_start_ahead_do_the_work_or_make_room_for_those_that_fit(tmp_path, shared_ray, shards):
    """The guess is one worker with all the cores, which is right for one shard."""

    def warm_up():
        os.environ["HOME"] = "warm"

    guess = Needs(most_per_node=8, shards=1)
    job = Job(tmp_path / "out", "toy", toy_worker(), replace(guess, shards=shards), Options(progress=False, wait=60))
    with job.starting_ahead(guess, warm_up), job:
        job.run([Unit("a", {}, shards, 1, {"name": "a", "log": str(tmp_path / "log")})])
    homes = [receipt.facts["home"] for _, receipt in job.receipts("a")]
    is_right = shards == 1 or ray.cluster_resources()["CPU"] == 1
    assert [home == "warm" for home in homes] == [is_right] * shards


def test_a_finished_resume_reads_a_large_file_only_if_it_is_in_doubt(bench):
    unit = bench.unit(size=100_000, shard_size=50_000)
    bench.run(unit, in_process=True)
    edited, decayed = bench.out / "a/0", bench.out / "a/1"
    before = decayed.stat()
    for path in (edited, decayed):
        with path.open("r+b") as file:
            file.write(b"x")
    os.utime(decayed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert bench.run(unit, in_process=True) == ["a 0"]
    assert verify(bench.out) == ["a, shard 1: a/1 fails its checksum"]
    assert bench.run(unit, in_process=True) == ["a 1"]
    assert bench.rows() == [row**2 for row in range(100_000)]


def test_a_large_file_that_is_replaced_on_s3_is_redone(tmp_path, s3):
    bench = Bench(tmp_path)
    bench.out = "s3://runs/versions"
    unit = bench.unit(size=100_000, shard_size=50_000)
    bench.run(unit, in_process=True)
    assert len(list(bench.job().store.list("job/versions"))) == 2
    bench.job().store.put("a/1", b"other")
    assert bench.run(unit, in_process=True) == ["a 1"]
