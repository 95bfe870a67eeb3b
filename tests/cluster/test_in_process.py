"""The executor that needs no Ray, and when it is chosen."""

import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rungway.cluster import executor, lock
from rungway.cluster.executor import runs_in_process
from rungway.cluster.job import Job
from rungway.cluster.logs import read_log
from rungway.cluster.machine import child_environment
from rungway.cluster.options import Options
from rungway.cluster.placement import Beginning, Needs, place
from rungway.cluster.storage import Store
from rungway.cluster.units import Output, Unit
from rungway.jobs import InputError, WorkFailed, status, verify
from rungway.scripts.benchmarks.testbed import wait_until


class Calls:
    """A worker whose task is a function of the shard."""

    def __init__(self):
        self.shards, self.closed = [], 0

    def run(self, task, shard, store):
        self.shards.append(shard.number)
        return Output({f"{task.__name__}/{shard.number}": str(task(shard)).encode()})

    def close(self):
        self.closed += 1


def run(out, *tasks, needs=None, **unit):
    worker = Calls()
    try:
        with Job(out, "toy", lambda: worker, needs or Needs(), Options(in_process=True, gpus=0)) as job:
            job.run([Unit(task.__name__, {}, 4, 1, task, **unit) for task in tasks])
    finally:
        assert worker.closed == bool(worker.shards)
    return worker.shards


def square(shard):
    return shard.start**2


def broken(shard):
    return 1 / (shard.start - 1)


def test_a_failure_stops_its_own_unit_and_a_resume_does_only_the_rest(tmp_path):
    with pytest.raises(WorkFailed, match="broken: shard 1: ZeroDivisionError"):
        run(tmp_path, broken, square)
    assert [(unit["done"], unit["state"]) for unit in status(tmp_path)["units"]] == [(1, "failed"), (4, "complete")]
    assert "Traceback" in (tmp_path / "job/errors/broken.txt").read_text()
    (tmp_path / "square/2").write_text("5")
    assert run(tmp_path, square) == [2]
    assert (tmp_path / "square/2").read_text() == "4" and verify(tmp_path) == []
    assert run(tmp_path, square) == []


def test_an_optional_unit_only_warns(tmp_path, capsys):
    run(tmp_path, broken, optional=True)
    assert "Going on without broken, which failed: shard 1" in capsys.readouterr().err


def test_ctrl_c_stops_the_run_and_keeps_what_was_finished(tmp_path):
    def work(shard):
        if shard.number == 2 and not (tmp_path / "again").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", work)
    assert status(tmp_path / "out")["state"] == "interrupted"
    (tmp_path / "again").touch()
    assert run(tmp_path / "out", work) == [2, 3]


def test_a_file_that_a_killed_attempt_left_is_replaced(tmp_path):
    run(tmp_path, square)
    (tmp_path / "job/receipts/square/3.json").unlink()
    (tmp_path / "square/3").write_text("half")
    run(tmp_path, square)
    assert (tmp_path / "square/3").read_text() == "9"


def test_a_child_gets_an_actors_environment_and_runs_in_threads_leave_the_callers(tmp_path, monkeypatch):
    def seen(_shard):
        time.sleep(0.01)
        return os.environ["CUDA_VISIBLE_DEVICES"], sorted(child_environment().values())

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    before = dict(os.environ)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda name: run(tmp_path / name, seen), "abc"))
    assert (tmp_path / "a/seen/0").read_text() == "('7', ['', '', '0', '1'])"
    assert os.environ == before


def test_status_shows_what_the_work_last_reported(tmp_path, monkeypatch):
    def slow(_shard):
        logging.getLogger("rungway.progress").debug("counting")
        return wait_until(lambda: [x["doing"] for x in status(tmp_path)["workers"]] == ["counting"], 10)

    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.05)
    run(tmp_path, slow)
    assert (tmp_path / "slow/0").read_text() == "True"
    assert "counting" not in "".join(read_log(Store(tmp_path), {}))


def test_a_warning_from_any_thread_of_the_work_is_logged_and_the_first_is_shown(tmp_path, capsys):
    def retrying(shard):
        thread = threading.Thread(target=logging.getLogger("rungway.work").warning, args=[f"Retrying {shard.number}"])
        thread.start()
        thread.join()

    run(tmp_path, retrying)
    log = "".join(read_log(Store(tmp_path), {}))
    assert log.count("Retrying") == 4
    assert capsys.readouterr().err.count("Retrying") == 1


@pytest.mark.parametrize(
    ("needs", "options", "gpus", "expected"),
    [
        (Needs(short=True), {}, [], True),
        (Needs(short=True), {}, ["H100"], True),
        (Needs(short=True, gpu_memory=1), {}, [], True),
        (Needs(short=True, gpu_memory=1), {}, ["H100"], False),
        (Needs(), {}, [], False),
        (Needs(), {"in_process": True}, [], True),
        *(
            (Needs(short=True), {name: value}, [], False)
            for name, value in {"in_process": False, "address": "auto", "workers": 1, "gpus": 1, "wait": 9}.items()
        ),
    ],
)
def test_it_is_chosen_for_a_short_job_that_has_no_use_for_ray(monkeypatch, needs, options, gpus, expected):
    monkeypatch.setattr(executor, "local_gpus", lambda: gpus)
    monkeypatch.setitem(sys.modules, "ray", None)
    assert runs_in_process(needs, Options(**options)) == expected


def test_a_ray_that_the_program_has_started_is_used(shared_ray):
    assert not runs_in_process(Needs(short=True), Options())


def test_options_for_actors_are_refused():
    with pytest.raises(InputError, match="--workers has no meaning"):
        Options(in_process=True, workers=2)


@pytest.mark.parametrize(
    ("shards", "began", "cores"),
    [
        (1, None, 16),
        (3, None, 6),
        (100, None, 2),
        (100, Beginning("CPU", 16), 16),
        (1, Beginning("CPU", 2), 2),
        (1, Beginning("CPU"), 2),  # an earlier release did not record them
        (1, Beginning("CPU", 64), 2),
    ],
)
def test_few_shards_share_all_the_cores_and_a_run_keeps_those_that_it_began_with(shards, began, cores):
    assert place(Needs(most_per_node=8, shards=shards), [{"CPU": 16}], Options(), began).cpus == cores
    assert place(Needs(shards=shards), [{"CPU": 16}], Options()).cpus == 1
