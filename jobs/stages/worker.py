"""The one worker of captures and studies. It runs any stage's task, and holds one model at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from typing import Any, Protocol

from ...cluster.folder import Folder
from ...cluster.machine import worker_threads
from ...cluster.storage import Store
from ...cluster.units import Output, Shard


class ModelCache:
    def __init__(self) -> None:
        self._key: object = None
        self._held: Any = None
        self._stack = ExitStack()

    def get[T](self, key: object, load: Callable[[ExitStack], T]) -> T:
        """What is held under `key`, or else what `load` gives. It puts on the stack whatever must go with that."""
        if key != self._key:
            from ...capture.worker_process import as_a_worker  # which imports torch, so only a worker does

            self.release()
            self._stack.enter_context(as_a_worker(worker_threads()))
            self._held = load(self._stack)
            self._key = key
        return self._held

    def release(self) -> None:
        self._key = None
        self._held = None
        self._stack.close()


class StageTask(Protocol):
    """All that a worker needs for a unit. Each stage has its own."""

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output: ...


class StageWorker:
    def __init__(self) -> None:
        self._models = ModelCache()

    def run(self, task: StageTask, shard: Shard, store: Store) -> Output:
        return task.run(self._models, shard, Folder(store))

    def close(self) -> None:
        self._models.release()


def import_capture() -> None:
    """Seconds of a worker's start, which it can spend before it has a shard."""
    for module in ("rungway.capture.capturer", "rungway.capture.worker_process"):
        import_module(module)
