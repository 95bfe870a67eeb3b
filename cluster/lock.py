"""One driver per folder, with no manual unlock.

Each driver claims the next numbered file with put-if-absent and keeps rewriting it. The highest number holds
the folder until it lets go, its process is seen to be gone, or it falls silent.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import InputError, WorkFailed
from .scratch import is_running
from .storage import StorageError, Store, record

LOCKS = "job/locks"
BEAT_SECONDS = 5
SILENT_SECONDS = 60


def _machine() -> str:
    """Where process ids mean the same. Containers can share a host name and not their processes."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.is_symlink() else ''}"


def _latest(store: Store) -> tuple[int, dict[str, Any] | None]:
    """The highest claim's number, and its holder if that is still at work."""
    claim = max((entry for entry in store.list(LOCKS) if entry.key.endswith(".json")), default=None)
    if claim is None:
        return 0, None
    owner = store.get_record(claim.key)
    gone = (
        owner is None
        or owner["released"]
        or time.time() - claim.modified > SILENT_SECONDS
        or (owner["machine"] == _machine() and not is_running(owner["pid"]))
    )
    return int(Path(claim.key).stem), None if gone else owner


def _settled(store: Store) -> tuple[int, dict[str, Any] | None]:
    """A holder on another machine may have died with it, so wait until it either beats again or falls silent."""
    first = _latest(store)
    while (latest := _latest(store)) == first and first[1] and first[1]["machine"] != _machine():
        time.sleep(1)
    return latest


def holder(store: Store) -> dict[str, Any] | None:
    return _latest(store)[1]


class Lock:
    def __init__(self, store: Store) -> None:
        number, owner = _settled(store)
        self.key, self._next_key = (f"{LOCKS}/{number + step:08}.json" for step in (1, 2))
        self.number = number + 1
        self.workers: Callable[[], list[dict[str, Any]]] = list  # each beat carries their doings to `status`
        self._store = store
        self._owner = {"machine": _machine(), "pid": os.getpid(), "beat": time.time(), "released": False}
        if owner or not store.put_new(self.key, record(self._owner)):
            who = f" (process {owner['pid']} on {owner['machine'].split()[0]})" if owner else ""
            raise InputError(f"another rungway{who} is working in {store}; wait for it or choose another --out")
        self._confirmed = time.time()
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def confirm(self) -> None:
        """Call before each write. A driver that was suspended may have been replaced meanwhile."""
        if time.time() - self._confirmed > 2 * BEAT_SECONDS:
            self._renew()

    def release(self) -> None:
        self._released.set()
        self._heart.join(BEAT_SECONDS)
        with suppress(StorageError):  # a claim that cannot be released expires
            self._store.put(self.key, record({**self._owner, "released": True}))

    def _renew(self) -> None:
        self._store.put(self.key, record({**self._owner, "beat": time.time(), "workers": self.workers()}))
        if self._store.get(self._next_key) is not None:
            raise WorkFailed(f"another rungway took over {self._store} while this one was silent")
        self._confirmed = time.time()

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(WorkFailed):  # confirm() raises these where they can be acted on
                self._renew()
