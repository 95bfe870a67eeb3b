"""Temporary folders that are removed however their process ends.

Each has an owner file, on which its process holds a lock that the system lets go when it dies. A waiting shell then
runs this file, which imports nothing of rungway's. If the whole machine went down, its next run sweeps up.
"""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

PREFIX = "rungway-"
SUFFIX = ".tmp"
OWNER = ".rungway-owner"
CONTENTS = "t"  # short, for the sake of sockets
SHORT_PARENT = "/tmp"
SETUP_SECONDS = 10  # far longer than it takes to make a folder and sign it
LONGEST_SOCKET_PARENT = 16  # a socket's whole path may have only about 100 characters, and Ray's own part has 64

# In the background, since Ray ends an actor's children with it. Its input closes without a line if the owner dies.
_SWEEPER = 'exec 3<&0; { read _ <&3 || exec "$@"; } &'


@contextmanager
def scratch_folder(*, for_sockets: bool = False) -> Iterator[Path]:
    """An empty private folder, as a resolved path, for the length of the block."""
    _sweep_once()
    parent = Path(tempfile.gettempdir()).resolve()
    if for_sockets and len(bytes(parent)) > LONGEST_SOCKET_PARENT:
        parent = Path(SHORT_PARENT).resolve()
    folder = Path(tempfile.mkdtemp(SUFFIX, PREFIX, parent))
    with _swept_if_killed(), (folder / OWNER).open("wb", buffering=0) as owner:
        try:
            with suppress(OSError):  # on a disk without locks it stays unsigned, so no sweep takes it for abandoned
                fcntl.flock(owner, fcntl.LOCK_EX)
                owner.write(_signature())
            (folder / CONTENTS).mkdir()
            yield folder / CONTENTS
        finally:
            _remove(folder)


def sweep() -> None:
    """Remove the folders that this user's dead processes left on this machine, and end any private Ray in them."""
    for parent in {tempfile.gettempdir(), SHORT_PARENT}:
        for folder in Path(parent).resolve().glob(f"{PREFIX}*"):
            with suppress(OSError):  # it has no owner file, its lock is held, or another sweep was first
                _remove_if_abandoned(folder)


def is_running(pid: int) -> bool:
    """A process that was killed stays a zombie for as long as the system takes to collect it."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def _swept_if_killed() -> Iterator[None]:
    command = ["/bin/sh", "-c", _SWEEPER, "sh", sys.executable, "-P", __file__]
    quiet = subprocess.DEVNULL
    shell = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )
    shell.wait()
    try:
        yield
    finally:
        shell.communicate(b"\n")


@cache
def _sweep_once() -> None:
    sweep()


def _signature() -> bytes:
    """Machines that share a disk may not see each other's locks, so each sweeps only its own folders."""
    return f"{socket.gethostname()}\n".encode()


def _remove_if_abandoned(folder: Path) -> None:
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        return
    if _was_never_set_up(folder):
        (folder / OWNER).unlink(missing_ok=True)
        folder.rmdir()
        return
    with (folder / OWNER).open("r+b") as owner:
        fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if owner.read() == _signature():
            _remove(folder)


def _was_never_set_up(folder: Path) -> bool:
    """Its process died between making and signing it, so it holds no data."""
    is_old = time.time() - folder.stat().st_mtime > SETUP_SECONDS
    is_empty = all(path.name == OWNER and not path.stat().st_size for path in folder.iterdir())
    return is_old and is_empty and folder.match(f"{PREFIX}????????{SUFFIX}")


def _remove(folder: Path) -> None:
    contents = folder / CONTENTS
    if any(contents.glob("session_*")):
        _end_ray(contents)
    shutil.rmtree(contents, ignore_errors=True)
    if not contents.exists():  # the owner file goes last, so that a removal that was cut short is taken up again
        shutil.rmtree(folder, ignore_errors=True)


def _end_ray(home: Path) -> None:
    """Ray's agents would outlive their driver by a minute."""
    ended = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real == os.getuid() and _belongs_to_ray(process, home):
                process.kill()
                ended.append(process.pid)
    deadline = time.monotonic() + 1
    while any(map(is_running, ended)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _belongs_to_ray(process: psutil.Process, home: Path) -> bool:
    session = f"{home}/session_"
    words = process.cmdline()
    if words and words[0].startswith("ray::"):  # taking that title wipes its options and environment, but not its log
        return any(file.path.startswith(session) for file in process.open_files())
    named = any(word.startswith("--") and f"={session}" in word for word in words)
    return named and process.environ().get("HOME") == str(home)


if __name__ == "__main__":
    sweep()
