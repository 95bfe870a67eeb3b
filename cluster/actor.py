"""The Ray actor: it holds one worker, and writes what that computes."""

import platform
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle

from .connection import restore_home
from .receipts import Written, write_output
from .storage import Store
from .units import Output, Shard

DEPTH = 2  # shards in flight: one is written while the next is computed


@dataclass(frozen=True)
class Raised:
    """An exception in the work itself, as text, so that the driver needs none of the worker's classes."""

    message: str
    traceback: str


class Actor:
    def __init__(self, store: Store, pickled_factory: bytes) -> None:
        restore_home()  # before the worker's imports read it
        self._store = store
        self._compute = ThreadPoolExecutor(1)
        self._worker = self._compute.submit(lambda: cloudpickle.loads(pickled_factory)())

    def sees(self, key: str) -> bool:
        return self._store.get(key) is not None

    def run(self, task: bytes, shard: Shard) -> Written | Raised:
        try:
            output = self._compute.submit(self._run, task, shard).result()
            machine = {"host": platform.node(), "python": platform.python_version()}
            return write_output(self._store, replace(output, facts={**machine, **output.facts}))
        except BaseException as error:  # even sys.exit() in the work is a failure, not a lost worker
            return Raised(f"{type(error).__name__}: {error}", traceback.format_exc())

    def _run(self, task: Any, shard: Shard) -> Output:
        return self._worker.result().run(cloudpickle.loads(task), shard, self._store)
