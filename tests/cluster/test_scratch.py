import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rungway.cluster import scratch
from rungway.cluster.scratch import scratch_folder, sweep
from rungway.scripts.benchmarks.testbed import wait_until

HOLDER = """
from rungway.cluster.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "weights").write_text("large")
    print(folder, flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(scratch, "SHORT_PARENT", str(tmp_path))


def waiting(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def abandoned():
    """As when the machine went down, and the waiting shell with it."""
    with waiting(f"from rungway.cluster import scratch; scratch._SWEEPER = ''{HOLDER}") as holder:
        folder = Path(holder.stdout.readline().strip())
        sweep()
        assert (folder / "weights").exists()
        holder.kill()
    return folder


def test_a_folder_is_empty_at_first_and_gone_after_an_error(tmp_path):
    with pytest.raises(KeyboardInterrupt), scratch_folder() as folder:
        assert list(folder.iterdir()) == []
        (folder / "file").touch()
        sweep()
        assert (folder / "file").exists()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_killed_process_leaves_no_folder():
    with waiting(HOLDER) as holder:
        folder = Path(holder.stdout.readline().strip())
        assert (folder / "weights").exists()
        holder.kill()
    assert wait_until(lambda: not folder.parent.exists(), 30)


def test_a_sweep_removes_only_what_this_users_dead_process_left_on_this_machine(tmp_path, monkeypatch):
    (tmp_path / "rungway-demo").mkdir()
    folder = abandoned()
    for name, other in [("os.getuid", lambda: -1), ("socket.gethostname", lambda: "elsewhere")]:
        with monkeypatch.context() as patch:
            patch.setattr(name, other)
            sweep()
        assert (folder / "weights").exists()
    sweep()
    assert [path.name for path in tmp_path.iterdir()] == ["rungway-demo"]


def test_a_sweep_ends_only_the_processes_of_the_dead_runs_ray(tmp_path):
    folder = abandoned()
    (folder / "session_1").mkdir()
    option = f"--log-dir={folder}/session_1/logs"
    at_home = {**os.environ, "HOME": str(folder)}

    def logging_to(log, title):
        return subprocess.Popen([title], executable="cat", stdin=subprocess.PIPE, stdout=log)

    with (
        (folder / "session_1/agent.log").open("w") as log,
        (tmp_path / "other.log").open("w") as other_log,
        waiting("input()", option, env=at_home) as starting,
        logging_to(log, "ray::DashboardAgent") as agent,
        logging_to(other_log, "ray::DashboardAgent") as of_another_ray,
        logging_to(log, "tail") as log_reader,
        waiting("input()", option) as with_the_option,
        waiting("input()", env=at_home) as with_the_home,
    ):
        sweep()
        assert None not in (starting.poll(), agent.poll())
        assert {other.poll() for other in (of_another_ray, log_reader, with_the_option, with_the_home)} == {None}


def test_a_folder_whose_process_died_before_signing_it_is_removed_once_it_is_old(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    bare, unsigned, young, in_use = (Path(tempfile.mkdtemp(".tmp", "rungway-")) for _ in range(4))
    (users := tmp_path / "rungway-analysis").mkdir()
    for folder in (unsigned, in_use):
        (folder / ".rungway-owner").touch()
    (in_use / "t").mkdir()
    for folder in (bare, unsigned, in_use, users):
        os.utime(folder, (0, 0))
    sweep()
    assert set(tmp_path.iterdir()) == {young, in_use, users}
