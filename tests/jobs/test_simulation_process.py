"""A user's model runs in a process of its own: its crashes and hangs are named, and it leaves nothing behind."""

import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from studies import Study

from rungway import jobs
from rungway.cluster import backlog
from rungway.cluster.storage import Store
from rungway.cluster.units import Shard
from rungway.jobs.simulation import model_process, trial, worker
from rungway.jobs.simulation.experiment import load_experiment
from rungway.scripts.benchmarks.testbed import wait_until
from rungway.sim.streams import generators

ODD = """
import ctypes, os, time

def simulate(rng, above, then):
    u = rng.random()
    if u > above:
        exec(then)
    return {"u": u}
"""
SEGFAULT = "ctypes.string_at(0)"


def odd(folder, above, then):
    """The study, its cell's name, and the first replication that misbehaves."""
    study = Study(folder, ODD, parameters={"above": above, "then": then}, replications=3000, shard_size=3000)
    experiment = load_experiment(study.path)
    (cell,) = experiment.spec.cells
    first = next(n for n, rng in enumerate(generators(experiment.task(cell).key, 0, 3000)) if rng.random() > above)
    return study, cell.name, first


@pytest.mark.parametrize(("then", "cause"), [(SEGFAULT, "Segmentation fault"), ("os._exit(3)", "exit code 3")])
def test_a_crash_in_the_trial_is_named_and_can_be_replayed(tmp_path, then, cause):
    study, name, first = odd(tmp_path, 0.8, then)
    with pytest.raises(
        jobs.InputError, match=re.escape(f"({cause}). Replay it: rungway replay {study.path} {name} {first}")
    ):
        jobs.plan(study.path)
    with pytest.raises(jobs.WorkFailed, match=cause):
        jobs.replay(study.path, name, first)


def test_a_crash_on_a_worker_is_named(tmp_path):
    study, name, first = odd(tmp_path, 0.998, SEGFAULT)
    with pytest.raises(
        jobs.WorkFailed, match=re.escape(f'rungway replay {study.out} {name} {first}\n  File "study.py", line 7')
    ):
        study.run()


def test_the_trial_names_what_it_does_not_wait_for_and_a_slow_model_still_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trial, "BLOCK_SECONDS", 0.3)
    monkeypatch.setattr(model_process, "NOTICE_SECONDS", 0.3)
    study, name, first = odd(tmp_path, 0.8, "while True: time.sleep(1)")
    with pytest.raises(jobs.WorkFailed, match=re.escape(f"rungway replay {study.path} {name} {first}")):
        jobs.plan(study.path)
    assert 'File "study.py", line 7' in capsys.readouterr().err
    study.configure(parameters={"above": 0, "then": "time.sleep(1)"}, replications=1)
    planned = jobs.plan(study.path)
    assert (planned["cpu_seconds"], "slow or stuck" in planned["summary"][-1]) == (None, True)
    capsys.readouterr()
    (cell,) = study.run()["cells"]
    assert cell["measures"]["u"]["n"] == 1
    assert "cut short" in capsys.readouterr().err


def test_an_endless_loop_on_a_worker_is_named_and_given_up(tmp_path, monkeypatch, shared_ray):
    monkeypatch.setattr(backlog, "ATTEMPTS", 1)
    study, name, first = odd(tmp_path, 0.998, "while True: time.sleep(0.01); sum(range(100_000))")
    monkeypatch.setattr(trial, "BLOCKS", 1)
    command = f"rungway replay {study.out} {name} {first}"
    with pytest.raises(jobs.WorkFailed, match=re.escape(command)):
        jobs.run(study.path, study.out, workers=1, stall=4)


def test_an_endless_first_replication_is_given_up_too(tmp_path):
    study, name, _ = odd(tmp_path, 0, "while True: pass")
    experiment = load_experiment(study.path)
    store = Store(study.out)
    store.put(worker.code_key(experiment.checksums["study.py"]), experiment.files["study.py"])
    replicator = worker.Replicator(stall=0.03)
    with pytest.raises(worker.NeverFinished, match=f"raise --stall. Replay it: rungway replay .* {name} 0"):
        replicator.run(experiment.task(experiment.spec.cells[0]), Shard(0, 0, 1), store)


def test_only_work_far_slower_than_finished_work_counts_as_overdue():
    assert model_process.Running("cell", 5, 11, 0.2).is_overdue
    assert not model_process.Running("cell", 5, 500, 60).is_overdue


def test_joblib_works_inside_a_model(tmp_path):
    code = """
    import numpy as np
    from joblib import Parallel, delayed
    from parts import SCALE

    def fit(seed):
        return SCALE * np.random.default_rng(seed).random()

    def simulate(rng):
        seeds = rng.integers(2**32, size=2)
        return {"same": Parallel(n_jobs=2)(delayed(fit)(seed) for seed in seeds) == [fit(seed) for seed in seeds]}
    """
    study = Study(tmp_path, code)
    study.write("parts.py", "SCALE = 2")
    assert jobs.replay(study.path, load_experiment(study.path).spec.cells[0].name, 0) == {"same": 1}


def test_two_runs_from_threads_keep_their_own_models(tmp_path):
    code = "import time\ndef simulate(rng):\n    time.sleep(0.01)\n    import own\n    return {'x': own.X}"
    studies = [Study(tmp_path / str(number), code, replications=5) for number in range(2)]
    for number, study in enumerate(studies):
        study.write("own.py", f"X = {number}")
    with ThreadPoolExecutor() as threads:
        assert [run["cells"][0]["measures"]["x"]["mean"] for run in threads.map(Study.run, studies)] == [0, 1]


def test_a_models_printing_stays_out_of_standard_output(tmp_path, capfd):
    jobs.plan(Study(tmp_path, "import os\ndef simulate(rng): return {'x': os.write(1, b'chatter')}").path)
    printed = capfd.readouterr()
    assert (printed.out, "chatter" in printed.err) == ("", True)


def test_a_hangup_leaves_no_folder(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    study, _, _ = odd(tmp_path, 0, "print('looping'); time.sleep(1000)")
    start = "import signal; from rungway.scripts.cli import main; signal.signal(signal.SIGHUP, signal.SIG_DFL); main()"
    with subprocess.Popen([sys.executable, "-c", start, "plan", study.path], stderr=subprocess.PIPE) as planner:
        assert planner.stderr.readline().startswith(b"looping")
        assert any(temporary.iterdir())
        planner.send_signal(signal.SIGHUP)
        assert planner.wait() == 130
    assert not any(temporary.iterdir())


def test_a_killed_trial_leaves_no_process_and_no_folder(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    study, _, _ = odd(tmp_path, 0, "print('looping'); time.sleep(1000)")
    command = [sys.executable, "-c", f"from rungway import jobs; jobs.plan({str(study.path)!r})"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as planner:
        assert planner.stderr.readline().startswith(b"looping")
        children = psutil.Process(planner.pid).children(recursive=True)
        assert any(temporary.iterdir())
        planner.kill()
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        time.sleep(0.1)
    assert wait_until(lambda: not any(temporary.iterdir()), 30)
