"""The Ray actor: it holds one worker, and writes what that computes."""

import os
import platform
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cloudpickle
import ray

from .connection import restore_home
from .logs import last_output
from .nodes import Admission
from .placement import gpu_environment
from .progress import Activity, Monitor
from .receipts import Written, write_output
from .units import Output, Shard

DEPTH = 2  # calls in flight: one is written while the next is computed

Records = list[dict[str, Any]]


@dataclass(frozen=True)
class Raised:
    """An exception in the work itself, as text, so that the driver needs none of the worker's classes."""

    message: str
    traceback: str
    out_of_memory: bool = False


class Arrival(NamedTuple):
    node: str
    host: str
    objection: str | None  # why the node cannot take part


class Actor:
    """Each answer comes with the records that were logged since the last."""

    def __init__(self, admission: Admission, pickled_factory: bytes, gpus: float) -> None:
        restore_home()  # before the worker's imports read it
        os.environ.update(gpu_environment(gpus))
        self._admission, self._store = admission, admission.store
        self._monitor = Monitor()
        self._failed: dict[str, Raised] = {}
        self._compute = ThreadPoolExecutor(1)
        self._worker = self._compute.submit(lambda: cloudpickle.loads(pickled_factory)())

    def arrive(self) -> tuple[Arrival, Records]:
        node = ray.get_runtime_context().get_node_id()
        arrival = Arrival(node, platform.node(), self._admission.objection())
        return arrival, self._monitor.take_records()

    def activity(self) -> tuple[Activity, Records]:
        return self._monitor.activity(), self._monitor.take_records()

    def run(self, unit: str, task: bytes, shards: list[Shard]) -> tuple[list[Written | Raised], Records]:
        """Each shard's outcome, up to the first that raises. From then on, that is the outcome of all of `unit`."""
        outcomes = []
        for shard in shards:
            outcomes.append(self._attempt(unit, task, shard))
            if isinstance(outcomes[-1], Raised):
                break
        return outcomes, self._monitor.take_records()

    def _attempt(self, unit: str, task: bytes, shard: Shard) -> Written | Raised:
        computed = self._compute.submit(self._run, unit, task, shard).result()
        if computed is None:
            return self._failed[unit]
        output, seconds = computed
        try:
            written = write_output(self._store, output)
        except Exception as error:
            return self._failed.setdefault(unit, _raised(shard, error))
        machine = {"host": platform.node(), "python": platform.python_version()}
        return replace(written, facts={**machine, **output.facts}, seconds=seconds)

    def _run(self, unit: str, task: bytes, shard: Shard) -> tuple[Output, float] | None:
        if unit in self._failed:
            return None
        self._monitor.note("computing", long=True)
        start = time.monotonic()
        try:
            output = self._worker.result().run(cloudpickle.loads(task), shard, self._store)
        except BaseException as error:  # even sys.exit() in the work is a failure, not a lost worker
            self._failed[unit] = _raised(shard, error)
            return None
        self._monitor.note("storing its output", long=True)
        return output, time.monotonic() - start


def _raised(shard: Shard, error: BaseException) -> Raised:
    message = f"shard {shard.number}: {type(error).__name__}: {error}"
    return Raised(message, traceback.format_exc() + last_output(), isinstance(error, MemoryError))
