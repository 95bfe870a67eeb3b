"""A user's model in a child process, where a crash, an endless loop or its printing cannot harm the caller."""

import inspect
import os
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from ...cluster.machine import child_environment
from ...cluster.scratch import scratch_folder
from ...sim.contract import BadModel, is_batched
from ...sim.task import CellTask, replay_command
from ...sim.user_model.code import UserCode, write_files
from ...sim.user_model.server import NO_BLOCK, STACK, Computed, position_in

POLL_SECONDS = 0.2
NOTICE_SECONDS = 10
STANDARD_ERROR = 2
# Collections would go through NumPy's objects again and again, at its import and at the exit.
_START = f"import gc; gc.disable(); from {Computed.__module__} import main; gc.freeze(); gc.enable(); main()"


class Crashed(BadModel):
    """The model's process ended."""


@dataclass(frozen=True)
class Running:
    """What the model has been doing for `seconds`. Without a replication, it is being imported."""

    cell: str
    replication: int | None
    seconds: float
    slowest: float | None  # of the cell's blocks that have finished here, roughly

    @property
    def is_overdue(self) -> bool:
        return self.seconds >= max(NOTICE_SECONDS, 10 * (self.slowest or 0))

    @property
    def is_stuck(self) -> bool:
        """Until a replication has finished, nothing tells an endless loop from a slow model."""
        return self.is_overdue and self.slowest is not None

    @property
    def what(self) -> str:
        return "the model's import" if self.replication is None else f"replication {self.replication} of {self.cell}"

    def described(self, state: str, source: object) -> str:
        """`source` is the run folder or the config, for `replay`."""
        return f"{self.what} {state}. Replay it: {replay_command(source, self.cell, self.replication or 0)}"

    def notice(self, source: object) -> str:
        """Its words change each time that the wait doubles."""
        waited = NOTICE_SECONDS * 2 ** (int(self.seconds / NOTICE_SECONDS).bit_length() - 1)
        state = f"has run for over {waited:,} seconds, and may be stuck" if waited >= NOTICE_SECONDS else "was running"
        return self.described(state, source)


class ModelProcess:
    def __init__(
        self,
        task: CellTask,
        files: Mapping[str, bytes],
        source: object,
        import_seed: int = 0,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """It starts at once, and imports the model when first asked. `source` is what `replay` should be given."""
        self.running: Running | None = None
        self.on_wait: Callable[[Running], None] = lambda running: None
        self._task = task
        self.source = source
        self._signature: inspect.Signature | None = None
        self._slowest: dict[str, float] = {}
        with ExitStack() as stack:
            root = stack.enter_context(scratch_folder())
            self._code = UserCode(files, task.model, root)
            self._position = position_in(root, "w+")
            self._connection, theirs = Pipe()
            with theirs:
                self._process = _start(theirs.fileno(), environment or child_environment())
            stack.callback(self._end)
            self._first_message = (task, files, root, import_seed)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def add_files(self, files: Mapping[str, bytes]) -> None:
        """Put these in its copy of the model's folder too."""
        write_files(self._code.folder, files)

    def signature(self) -> inspect.Signature:
        if self._signature is None:
            self._signature = self._ask(self._task, 0, 1, [self._first_message, ("load", ())])
        assert self._signature is not None
        return self._signature

    def run(self, task: CellTask, start: int, stop: int, *, keep: bool = False, guarded: bool = True) -> Computed:
        """With `keep`, the answer holds every value."""
        block = task.batch_size if is_batched(self.signature()) else 1
        computed = self._ask(task, start, block, [("run", (task, start, stop, keep, guarded))])
        self._slowest.setdefault(task.cell, 0)
        return computed

    def stack(self) -> str:
        """The lines of the user's code that the model is in, or was in when it crashed."""
        if self._process.poll() is None and self._signature is not None:
            self._process.send_signal(signal.SIGUSR1)
            time.sleep(POLL_SECONDS)
        latest = (self._code.root / STACK).read_text(errors="replace").rpartition("Stack (most recent call first)")[2]
        return "".join(
            f"\n{self._code.scrubbed(line)}" for line in latest.splitlines() if str(self._code.folder) in line
        )

    def _ask(self, task: CellTask, start: int, block: int, messages: list[Any]) -> Any:
        self._position[0] = NO_BLOCK
        self.running = Running(task.cell, None, 0, None)
        try:
            for message in messages:
                self._connection.send(message)
            self._wait(task, start, block)
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._crash(task, block) from None
        self.running = None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _wait(self, task: CellTask, start: int, block: int) -> None:
        position = NO_BLOCK
        since = time.monotonic()
        while not self._connection.poll(POLL_SECONDS):
            if self._process.poll() is not None:  # processes that it forked may hold the connection open
                raise EOFError
            if self._position[0] != position:
                if self._position[0] > start // block:  # so one has finished
                    self._slowest[task.cell] = max(self._slowest.get(task.cell, 0), time.monotonic() - since)
                position = self._position[0]
                since = time.monotonic()
            self.running = self._running(task, block, time.monotonic() - since)
            self.on_wait(self.running)
        if position != NO_BLOCK:
            self._slowest[task.cell] = max(self._slowest.get(task.cell, 0), time.monotonic() - since)

    def _running(self, task: CellTask, block: int, seconds: float) -> Running:
        position = self._position[0]
        replication = None if position == NO_BLOCK else position * block
        return Running(task.cell, replication, seconds, self._slowest.get(task.cell))

    def _crash(self, task: CellTask, block: int) -> Crashed:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.returncode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        if code == -signal.SIGKILL:
            cause = "killed, perhaps for lack of memory"
        stack = self.stack() if (self._code.root / STACK).exists() else ""
        return Crashed(self._running(task, block, 0).described(f"crashed its process ({cause})", self.source) + stack)

    def _end(self) -> None:
        """An idle model may tidy up first. Then all that it started is ended too."""
        self._connection.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2 if self._signature is not None and self.running is None else 0)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self.running = None


def _start(handle: int, of_worker: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # Ray puts the user's working directory first, where a signal.py would hide Python's own from a new process.
    entries = [sysconfig.get_path("stdlib"), *sys.path]
    environment = {
        "PYTHONHASHSEED": "0",  # so that a set of strings has one order everywhere
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in entries),
        "PYTHONUNBUFFERED": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _START, str(handle)],
        stdin=subprocess.PIPE,  # for its watchdog
        stdout=STANDARD_ERROR,
        pass_fds=[handle],
        env={**os.environ, **of_worker, **environment},
        start_new_session=True,
    )
