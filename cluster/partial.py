"""The finished pieces of an unfinished shard, kept so that its next attempt need not make them again."""

import threading
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from .storage import CONNECTIONS, Store, record

PARTIAL = "job/partial"
WRITERS = CONNECTIONS // 4


class PartialShard:
    """JSON values by key. Like all that workers write, its files are only ever created."""

    def __init__(self, store: Store, unit: str, shard: int, identity: str) -> None:
        """Pieces that were made under another `identity` are not seen."""
        self._store = store
        self._prefix = f"{PARTIAL}/{unit}/{shard}/{identity}"
        self._unwritten: dict[str, Any] = {}
        self._writes: list[Future] = []
        self._adding = threading.Lock()
        self._writers = ThreadPoolExecutor(WRITERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._writers.shutdown()
        for write in self._writes if error is None else ():
            write.result()

    def stored(self) -> dict[str, Any]:
        """Where two attempts made the same piece, the earlier stands. A damaged file is passed over."""
        entries = sorted(self._store.list(self._prefix), key=lambda entry: (entry.modified, entry.key), reverse=True)
        files = self._store.map(self._store.get_record, [entry.key for entry in entries])
        return {key: value for pieces in files for key, value in (pieces or {}).items()}

    def add(self, key: str, value: Any) -> Future:
        """From any thread. Pieces that come while the writers are busy share a file. The future says it is durable."""
        with self._adding:
            if not self._unwritten:
                self._writes.append(self._writers.submit(self._write))
            self._unwritten[key] = value
            return self._writes[-1]

    def _write(self) -> None:
        with self._adding:
            pieces = self._unwritten
            self._unwritten = {}
        self._store.put_new(f"{self._prefix}/{uuid.uuid4().hex}.json", record(pieces))


def partial_shards(store: Store) -> set[tuple[str, int]]:
    """The unit and number of each shard that has pieces."""
    paths = (entry.key[len(PARTIAL) + 1 :].rsplit("/", 3) for entry in store.list(PARTIAL))
    return {(path[0], int(path[1])) for path in paths if len(path) == 4 and path[1].isdecimal()}
