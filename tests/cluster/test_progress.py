"""Which workers are replaced, what survives them, and what an operator is told."""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rungway import jobs
from rungway.cluster import backlog, lock, logs
from rungway.cluster.job import Job
from rungway.cluster.options import Options
from rungway.cluster.partial import PartialShard
from rungway.cluster.placement import Needs
from rungway.cluster.progress import BUSY_STALLS, LONG_STALLS, Activity, StallClock
from rungway.cluster.storage import Store
from rungway.cluster.units import Output, Unit
from rungway.scripts.benchmarks.testbed import wait_until

SPIN = "import time\nend = time.monotonic() + {}\nwhile time.monotonic() < end: pass"


def scripted_worker():
    class Scripted:  # local, so that it is pickled by value
        def run(self, task, shard, store):
            """`task` is a file of attempts, and code for some shards."""
            attempts, scripts = task
            with Path(attempts).open("a") as file:
                file.write(f"{shard.number}\n")
            names = {"attempt": Path(attempts).read_text().split().count(str(shard.number)), "store": store}
            names |= {"progress": logging.getLogger("rungway.progress"), "facts": {}, "PartialShard": PartialShard}
            names |= {module.__name__: module for module in (logging, os, signal, subprocess, sys, time)}
            exec(scripts.get(shard.number, ""), names)
            return Output({}, names["facts"])

    return Scripted


@pytest.fixture
def run(tmp_path, shared_ray):
    """Runs units given as name=(shards, scripts) on one worker. Gives each one's attempts."""

    def start(stall=600, **units):
        made = [Unit(name, {}, size, 1, (str(tmp_path / name), scripts)) for name, (size, scripts) in units.items()]
        with Job(tmp_path / "out", "toy", scripted_worker(), Needs(), Options(1, stall=stall, progress=False)) as job:
            job.run(made)
        return {name: sorted(map(int, (tmp_path / name).read_text().split())) for name in units}

    return start


def stored_log(tmp_path):
    return "".join(jobs.logs(tmp_path / "out"))


def test_slow_work_is_left_alone_however_quick_the_shard_before_it(run):
    scripts = {
        1: "for _ in range(25): time.sleep(0.2); progress.debug('waiting')",
        2: f"subprocess.run([sys.executable, '-c', {SPIN.format(4)!r}])",
    }
    assert run(stall=0.5, a=(3, scripts)) == {"a": [0, 1, 2]}


def test_a_worker_that_hangs_busily_is_replaced_and_the_log_says_why(run, tmp_path):
    assert run(stall=0.5, a=(1, {0: "progress.debug('adding')\nwhile attempt == 1: pass"})) == {"a": [0, 0]}
    retry = (
        r"WARNING driver\[\d+\] Retrying shard 0 of a \(1 of 5 strikes\): .*no progress for \d+ seconds while adding"
    )
    assert re.search(retry, stored_log(tmp_path))


def test_the_log_has_all_that_the_last_shard_logged(run, tmp_path):
    script = "for n in range(30): time.sleep(0.05); logging.getLogger('rungway.capture').warning('retry %d', n)"
    run(stall=5, a=(1, {0: script}))
    assert re.findall(r"retry (\d+)", stored_log(tmp_path)) == list(map(str, range(30)))


def test_only_the_shard_that_kills_its_worker_is_struck(run, tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "ATTEMPTS", 2)
    monkeypatch.setattr("rungway.cluster.pool.ATTEMPTS", 2)
    # An actor may start two queued calls in either order. Both ways, one of b's shards waits behind a's.
    with pytest.raises(jobs.WorkFailed, match=r"1 of 2 units failed.*\na: shard 0: its worker was lost 2 times"):
        run(a=(1, {0: "time.sleep(0.5); os.kill(os.getpid(), signal.SIGKILL)"}), b=(2, {0: "time.sleep(0.5)"}))
    assert [unit["state"] for unit in jobs.status(tmp_path / "out")["units"]] == ["failed", "complete"]
    assert re.findall(r"shard \d of b \((\d) of", stored_log(tmp_path)) == ["0"]


def test_pieces_of_a_shard_survive_its_worker_and_go_once_it_is_finished(run, tmp_path):
    script = (
        "with PartialShard(store, 'a', 0, 'v1') as kept, PartialShard(store, 'a', 0, 'v2') as other:\n"
        "    facts.update(found=kept.stored(), other=other.stored())\n"
        "    kept.add(f'piece {attempt}', attempt).result()\n"
        "    if attempt == 1: os.kill(os.getpid(), signal.SIGKILL)"
    )
    run(a=(1, {0: script}))
    ((_, receipt),) = Job(tmp_path / "out", "toy", None, Needs(), Options()).receipts("a")
    assert (receipt.facts["found"], receipt.facts["other"]) == ({"piece 1": 1}, {})
    assert not (tmp_path / "out/job/partial").exists()


def test_every_piece_is_durable_when_its_future_says_so(tmp_path):
    def add_many(kept, thread):
        for number in range(40):
            kept.add(key := f"{thread}/{number}", number).result()
            lost.extend([key] if number % 13 == 0 and key not in kept.stored() else [])

    lost = []
    with PartialShard(Store(tmp_path), "a/b", 0, "v") as kept:
        threads = [threading.Thread(target=add_many, args=(kept, thread)) for thread in range(12)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    assert (lost, len(kept.stored())) == ([], 480)


def test_status_shows_what_a_worker_does_and_it_sees_no_gpu(run, tmp_path, monkeypatch, rungway):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.3)
    out, gate = tmp_path / "out", tmp_path / "gate"
    script = (
        "progress.info('loading \\x1b[2J on GPUs %r', os.environ['CUDA_VISIBLE_DEVICES'])\n"
        "logging.getLogger('rungway.capture').warning('one\\n2030-01-01T00:00:00Z ERROR forged')\n"
        f"while not os.path.exists({str(gate)!r}): time.sleep(0.1)"
    )
    running = threading.Thread(target=run, kwargs={"a": (1, {0: script})})
    running.start()
    try:
        assert wait_until(lambda: (out / "run.json").exists() and "loading" in str(jobs.status(out)["workers"]))
        assert "shard 0 of a, loading \\x1b[2J on GPUs ''" in rungway("status", out).stdout
        assert jobs.status(out)["notice"].startswith("one")
        followed = jobs.logs(out, follow=True)
        first = next(followed)
    finally:
        gate.touch()
        running.join()
    log = first + "".join(followed)
    assert log == rungway("logs", out).stdout and log.endswith("The run ended\n")
    assert "one\n    2030-01-01" in log and "\x1b" not in log
    assert jobs.status(out)["workers"] == []


def test_a_log_is_kept_in_parts_and_apart_from_other_runs(tmp_path, monkeypatch):
    def another_run():
        with logs.RunLog(Store(tmp_path / "another"), 1):
            log.info("theirs")

    monkeypatch.setattr(logs, "PART_BYTES", 100)
    store, log = Store(tmp_path), logging.getLogger("rungway.cluster")
    with logs.RunLog(store, 3) as kept:
        kept.keep()
        for number in range(30):
            log.info("line %d.", number)
        log.info("theirs", extra={"run": "another"})
        for work in (another_run, lambda: log.info("ours")):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
    pieces = list(logs.read_log(store, {}))
    assert len(pieces) > 5 and "theirs" not in "".join(pieces) and pieces[-1].endswith("ours\n")
    assert re.findall(r"line (\d+)\.", "".join(pieces)) == list(map(str, range(30)))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=60), st.booleans())
def test_a_stall_is_a_stretch_without_reports_that_is_idle_or_far_too_long(seconds, long):
    clock, reports, story = StallClock(), 0, ""
    clock.hear(Activity("work", reports, long, True))
    for reported, busy in seconds:
        clock.advance(1)
        reports += reported
        clock.hear(Activity("work", reports, long, busy))
        story += "r" if reported else "b" if busy else "i"
        too_long = 2 * (LONG_STALLS if long else BUSY_STALLS) + 1
        assert bool(clock.stall(2)) == bool(re.search(f"(iii|[bi]{{{too_long}}})$", story))
