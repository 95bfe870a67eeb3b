"""A job that keeps nothing: its units run in the caller's process, and their files stay in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self

import obstore.store

from .bars import Bars
from .folder import Folder
from .in_process import one_at_a_time
from .job import Job
from .receipts import Written, store_receipt
from .storage import Store, fingerprint
from .units import Output, Shard, StoredUnit, Unit, Worker


class MemoryStore(Store):
    def __init__(self) -> None:
        self.folder = None
        self.retry_timeout = 0.0
        self._location = "memory"
        self._objects = obstore.store.MemoryStore()

    @property
    def objects(self) -> obstore.store.ObjectStore:
        return self._objects

    def map[T, R](self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map(read, items)


class MemoryJob(Job):
    """It has no lock, log, checksums or retries, and an error in the work is raised as it is."""

    def __init__(self, worker: Callable[[], Worker], progress: bool) -> None:
        Folder.__init__(self, MemoryStore())
        self._own_worker = worker()
        self._bars = Bars(progress)
        self._stack = ExitStack()
        self._finished: set[str] = set()

    def __enter__(self) -> Self:
        self._stack.enter_context(one_at_a_time)
        self._stack.enter_context(self._bars)
        self._stack.callback(getattr(self._own_worker, "close", lambda: None))
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._stack.close()

    def admit(self, units: Sequence[Unit], on_workers: bool = True) -> None:
        for unit in units:
            if on_workers and unit.name not in self._finished:
                self._bars.count(unit.bar or unit.group, unit.name, 0, -(-unit.size // unit.shard_size))

    def run(self, units: Sequence[Unit]) -> None:
        """A group at a time, since its units share what the worker loads."""
        self.admit(units)
        groups = [unit.group for unit in units]
        for unit in sorted(units, key=lambda unit: groups.index(unit.group)):
            self.keep(unit, partial(self._compute, unit))

    def keep(self, unit: Unit, compute: Callable[[Shard], Output]) -> None:
        if unit.name in self._finished:
            return
        stored = StoredUnit(unit.name, unit.identity, unit.about, [], fingerprint(unit.identity)).grown_to(unit)
        stored.save(self.store)
        for shard in stored.shards():
            output = compute(shard)
            self.publish(unit.name, output.files)
            store_receipt(self.store, stored, shard, Written(dict.fromkeys(output.files, ""), output.facts, []))
        self._finished.add(unit.name)

    def publish(self, name: str, files: Mapping[str, bytes]) -> None:
        for key, data in files.items():
            self.store.put(key, data)

    def _compute(self, unit: Unit, shard: Shard) -> Output:
        output = self._own_worker.run(unit.task, shard, self.store)
        self._bars.advance(unit.bar or unit.group, unit.name)
        return output
