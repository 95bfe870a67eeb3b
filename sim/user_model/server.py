"""The process in which a user's model runs. `ModelProcess` starts it, and sends it one request at a time."""

import faulthandler
import inspect
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from ..contract import BadModel, is_batched, signature_of
from ..methods import Caller
from ..replications import Chunk, function_model
from ..task import CellTask, Inputs
from ..totals import Totals
from .code import UserCode, advice
from .file_watch import FileWatch
from .installed import is_library_import
from .randomness import RandomnessGuard

POSITION = "position"  # a file with the number of the block that is running
STACK = "stack"  # a file for the model's stack, when it crashes or is asked for it
NO_BLOCK = -1
# It waits for its input to close, which happens however the parent ends, and then ends this whole process group.
_WATCHDOG = "trap '' TERM; read _; kill -TERM 0; sleep 1; kill -KILL 0"


@dataclass
class Computed:
    outcome: Totals = field(default_factory=Totals)
    chunks: list[Chunk] = field(default_factory=list)  # if they were asked for, without their errors
    inputs: Inputs = field(default_factory=dict)
    seconds: float = 0  # in the model, without the guard's repeats
    tracebacks: dict[str, str] = field(default_factory=dict)  # of each method's first error; "" is the whole call
    missing_file: bool = False  # whether the first failed replication raised FileNotFoundError
    seeds: bool = False  # whether the model seeds or makes generators


def position_in(root: Path, mode: Any) -> Any:
    """An integer that both processes see, and that outlives a crash."""
    return memoryview(np.memmap(root / POSITION, np.int64, mode, shape=(1,)))  # pyright: ignore[reportArgumentType]


class ModelServer:
    def __init__(self, task: CellTask, files: Mapping[str, bytes], root: Path, import_seed: int) -> None:
        self.code = UserCode(files, task.model, root)
        self._task = task
        self._files = FileWatch(task, self.code)
        self._guard = RandomnessGuard(position_in(root, "r+"), import_seed)
        self._caller = Caller(self.code.describe)
        self._function: Callable[..., Any]

    def load(self) -> inspect.Signature:
        self._files.install()
        with self._files.watching(self.code.texts()), self._guard.importing():
            self._function = self.code.load()
        self._guard.watch_modules(self.code.modules())
        self._caller.count_warnings(unless=is_library_import)  # which happens once in a process
        return signature_of(self._function)

    def run(self, task: CellTask, start: int, stop: int, keep: bool, guarded: bool) -> Computed:
        model = function_model(self._function, task.parameters, task.batch_size, self._guard.streams, self._caller)
        self._guard.turn_to(task.cell)
        block = task.batch_size if is_batched(signature_of(self._function)) else 1
        computed = Computed()
        unguarded = ((chunk, 0.0) for chunk in model(task.key, start, stop))
        with self._files.watching(_texts(task.parameters)):
            for chunk, seconds in self._guard.chunks(model, task.key, start, stop, block) if guarded else unguarded:
                with self._files.paused():  # describing an error reads source files
                    for method, error in chunk.errors.items():
                        if method not in computed.tracebacks:
                            computed.tracebacks[method] = self.code.traceback(error)
                            computed.missing_file |= not method and isinstance(error, FileNotFoundError)
                    computed.outcome += Totals.of(chunk, self.code.describe)
                computed.seconds += seconds
                if keep:
                    computed.chunks.append(replace(chunk, errors={}))
        computed.seeds = self._guard.seeds
        computed.inputs = self._files.report(task)
        return computed


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def serve(connection: Connection) -> None:
    """Answer each request with what its method returned, or with the exception that the parent should raise."""
    server = ModelServer(*connection.recv())
    with server.code.active(), (server.code.root / STACK).open("a") as stack:
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
        while True:
            method, arguments = connection.recv()
            try:
                answer = getattr(server, method)(*arguments)
            except BadModel as error:
                answer = type(error)(server.code.scrubbed(str(error)))
            except MemoryError as error:
                answer = MemoryError(f"it raised {server.code.describe(error)}")
            except BaseException as error:
                answer = BadModel(f"it raised {server.code.describe(error)}{advice(error)}")
            connection.send(answer)


def main() -> None:
    subprocess.Popen(["/bin/sh", "-c", _WATCHDOG], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    handle = int(sys.argv.pop())
    os.set_inheritable(handle, False)
    try:
        serve(Connection(handle))
    except (EOFError, ConnectionError):  # the parent has finished with it
        return
