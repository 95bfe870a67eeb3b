import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rungway.cluster import scratch
from rungway.cluster.scratch import scratch_folder, sweep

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
    with waiting(HOLDER) as holder:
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


def test_a_sweep_ends_only_the_processes_of_the_dead_runs_ray():
    folder = abandoned()
    (folder / "session_1").mkdir()
    option = f"--log-dir={folder}/session_1/logs"
    at_home = {**os.environ, "HOME": str(folder)}
    with (
        waiting("input()", option, env=at_home) as agent,
        waiting("input()", option) as log_reader,
        waiting("input()", env=at_home) as bystander,
    ):
        sweep()
        assert agent.poll() is not None
        assert log_reader.poll() is None
        assert bystander.poll() is None
