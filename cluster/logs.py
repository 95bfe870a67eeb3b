"""A run's log, kept in its folder: what the driver and the workers give to loggers under `rungway`."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

from .messages import harmless
from .storage import StorageError, Store

LOGS = "job/logs"
SAVE_SECONDS = 2
OUTPUT_BYTES = 6_000
PART_BYTES = 2**18  # an object cannot be appended to, so the latest part is written again until it is this long


def last_output() -> str:
    """A child such as vLLM's engine prints why it died, into a file of Ray's that goes with the cluster."""
    path = Path("/proc/self/fd/2")
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - OUTPUT_BYTES))
                return f"\nThe end of the worker's standard error:\n{file.read().decode(errors='replace')}"
    return ""


def read_log(store: Store, shown: dict[str, int]) -> Iterator[str]:
    """Every driver's log, in order, in pieces. `shown` holds the bytes of each file that earlier calls gave."""
    for entry in sorted(store.list(LOGS)):
        start = shown.get(entry.key, 0)
        if entry.size > start and (data := store.get(entry.key)):
            shown[entry.key] = len(data)
            yield data[start:].decode(errors="replace")


class RunLog(logging.Handler):
    """Takes all records but those of another run's thread, or whose `run` is another folder. `keep` stores them."""

    _drivers: ClassVar[set[int]] = set()  # the threads that have a log

    def __init__(self, store: Store, claim: int) -> None:
        super().__init__(logging.INFO)
        self._store = Store(str(store))  # with no retries, since the log must not hold up the run or feed itself
        self._prefix = f"{LOGS}/{claim:08}"
        self._thread = threading.get_ident()
        self._parts = [bytearray()]
        self._saved = 0, 0  # the part that is open, and how much of it is stored
        self._ended = threading.Event()
        self._saver = threading.Thread(target=self._save_until_ended, daemon=True)

    def __enter__(self) -> Self:
        logger = logging.getLogger("rungway")
        if logger.level == logging.NOTSET:
            logger.setLevel(logging.INFO)
        logger.addHandler(self)
        self._drivers.add(self._thread)
        return self

    def __exit__(self, *_error: object) -> None:
        logging.getLogger("rungway").removeHandler(self)
        self._drivers.discard(self._thread)
        self._ended.set()
        if self._saver.is_alive():
            self._saver.join(10)

    def keep(self) -> None:
        self._saver.start()

    def emit(self, record: logging.LogRecord) -> None:
        run = getattr(record, "run", None)
        of_another = run != str(self._store) if run else record.thread in self._drivers - {self._thread}
        if of_another:
            return
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        source = f"{getattr(record, 'host', 'driver')}[{record.process}]"
        text = harmless(record.getMessage()).replace("\n", "\n    ")  # so that no message can pass for two
        if len(self._parts[-1]) > PART_BYTES:
            self._parts.append(bytearray())
        self._parts[-1] += f"{when} {record.levelname:<7} {source} {text}\n".encode()

    def _save_until_ended(self) -> None:
        while not self._ended.wait(SAVE_SECONDS):
            self._save()
        self._save()

    def _save(self) -> None:
        with suppress(StorageError):  # the next save has it too
            for number in range(self._saved[0], len(self._parts)):
                data = bytes(self._parts[number])
                if (number, len(data)) != self._saved:
                    self._store.put(f"{self._prefix}-{number:05}.log", data)
                    self._saved = number, len(data)
                if number:
                    self._parts[number - 1].clear()  # it is stored whole
