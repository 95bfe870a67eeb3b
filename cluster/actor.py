"""The Ray actor: it holds one worker, and writes what that computes."""

import platform
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import cloudpickle
import psutil
import ray

from .connection import restore_home
from .delay import Delay, Delayed
from .nodes import Admission
from .receipts import Written, write_output
from .units import Output, Shard

DEPTH = 2  # calls in flight: one is written while the next is computed


@dataclass(frozen=True)
class Raised:
    """An exception in the work itself, as text, so that the driver needs none of the worker's classes."""

    message: str
    traceback: str
    out_of_memory: bool = False


class Actor:
    def __init__(self, admission: Admission, pickled_factory: bytes) -> None:
        restore_home()  # before the worker's imports read it
        self._admission, self._store = admission, admission.store
        self._compute = ThreadPoolExecutor(1)
        self._worker = self._compute.submit(lambda: cloudpickle.loads(pickled_factory)())

    def report(self) -> tuple[str, str | None]:
        """This actor's node, and why it cannot take part if it cannot."""
        return ray.get_runtime_context().get_node_id(), self._admission.objection()

    def is_busy(self) -> bool:
        """Whether it is computing, here or in a child process, and not known to be stuck."""
        start = _cpu_seconds()
        time.sleep(0.5)
        delay = self.delay()
        return abs(_cpu_seconds() - start) > 0.025 and not (delay and delay.stuck)  # it falls when a child ends

    def delay(self) -> Delay | None:
        worker = self._worker.result() if self._worker.done() and not self._worker.exception() else None
        return worker.delay() if isinstance(worker, Delayed) else None

    def run(self, task: bytes, shards: list[Shard]) -> list[Written | Raised]:
        """Each shard's outcome, up to the first that raises."""
        outcomes = []
        for shard in shards:
            outcomes.append(self._attempt(task, shard))
            if isinstance(outcomes[-1], Raised):
                break
        return outcomes

    def _attempt(self, task: bytes, shard: Shard) -> Written | Raised:
        try:
            output, seconds = self._compute.submit(self._run, task, shard).result()
            machine = {"host": platform.node(), "python": platform.python_version()}
            written = write_output(self._store, output)
            return replace(written, facts={**machine, **output.facts}, seconds=seconds)
        except BaseException as error:  # even sys.exit() in the work is a failure, not a lost worker
            return Raised(f"{type(error).__name__}: {error}", traceback.format_exc(), isinstance(error, MemoryError))

    def _run(self, task: bytes, shard: Shard) -> tuple[Output, float]:
        start = time.monotonic()
        return self._worker.result().run(cloudpickle.loads(task), shard, self._store), time.monotonic() - start


def _cpu_seconds() -> float:
    seconds = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:2])
    return seconds
