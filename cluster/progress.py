"""What a worker is doing, and whether it has stalled.

Work reports its progress to the logger `rungway.progress`, so it needs nothing from this folder. A record at DEBUG is a
step, after which another is soon due. One at INFO begins a long step that cannot report, such as loading a model.
"""

import logging
import platform
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

BUSY_STALLS = 3  # a worker that computes may go this many times --stall without a report,
LONG_STALLS = 36  # or this many in a long step. A hang on a GPU often keeps a core busy
BUSY_CORES = 0.05
BUSY_BYTES = 10_000  # a second
MOST_RECORDS = 10_000

progress = logging.getLogger("rungway.progress")


@dataclass(frozen=True)
class Activity:
    doing: str
    reports: int  # since the worker started
    long: bool
    busy: bool  # whether it or its children computed or moved data since the last such answer


def portable(record: logging.LogRecord) -> dict[str, Any]:
    """A worker's record, for the driver."""
    kept = {name: getattr(record, name) for name in ("name", "levelno", "levelname", "created")}
    return {**kept, "msg": record.getMessage(), "host": platform.node(), "process": record.process}


def relay(records: Iterable[Mapping[str, Any]]) -> None:
    """Log a worker's records in this process."""
    for fields in records:
        logger = logging.getLogger(fields["name"])
        if logger.isEnabledFor(fields["levelno"]):
            logger.handle(logging.makeLogRecord(dict(fields)))


class Monitor(logging.Handler):
    """Collects the reports and the log of an actor's process."""

    def __init__(self) -> None:
        super().__init__()
        self._latest = "starting", True
        self._reports = 0
        self._records: deque[dict[str, Any]] = deque(maxlen=MOST_RECORDS)
        self._used = time.monotonic(), 0.0, 0
        logger = logging.getLogger("rungway")
        logger.addHandler(self)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False  # a library may give the root a handler, which would print every step

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == progress.name:
            self.note(record.getMessage(), long=record.levelno == logging.INFO)
        if record.levelno >= logging.INFO:
            self._records.append(portable(record))

    def note(self, doing: str, *, long: bool) -> None:
        self._latest = doing, long
        self._reports += 1

    def take_records(self) -> list[dict[str, Any]]:
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self._records.popleft())
        return taken

    def activity(self) -> Activity:
        measuring = time.thread_time()
        seconds, moved = _usage()
        now = time.monotonic()
        then, seconds_then, moved_then = self._used
        computed = abs(seconds - seconds_then) - (time.thread_time() - measuring)  # the sums fall when a child ends
        busy = computed > BUSY_CORES * (now - then) or abs(moved - moved_then) > BUSY_BYTES * (now - then)
        self._used = now, seconds, moved
        doing, long = self._latest
        return Activity(doing, self._reports, long, busy)


@dataclass
class StallClock:
    """The driver's side. It counts only the time that it is told of, so a suspended driver blames no worker."""

    started: float = field(default_factory=time.monotonic)
    latest: Activity | None = None
    silent: float = 0  # seconds since a report
    idle: float = 0  # since a report or any sign of work

    def advance(self, seconds: float) -> None:
        self.silent += seconds
        self.idle += seconds

    def hear(self, activity: Activity) -> None:
        if self.latest is None or activity.reports != self.latest.reports:
            self.silent = 0
            self.idle = 0
        elif activity.busy:
            self.idle = 0
        self.latest = activity

    def stall(self, seconds: float, strikes: int = 0) -> str | None:
        """Why the worker counts as stalled, if it does. Strikes double the short limits, for work that is slow."""
        latest = self.latest
        idle_limit = seconds * 2**strikes
        if latest is None:
            return f"it gave no answer for {self.idle:.0f} seconds" if self.idle > idle_limit else None
        busy_limit = max(BUSY_STALLS * idle_limit, LONG_STALLS * seconds if latest.long else 0)
        if self.idle > idle_limit or self.silent > busy_limit:
            return f"it made no progress for {self.silent:.0f} seconds while {latest.doing}"
        return None


def _usage() -> tuple[float, int]:
    """The CPU seconds of this process and its children, and the bytes that they wrote or read from disks."""
    me: Any = psutil.Process()
    seconds = 0.0
    moved = 0
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.Error, AttributeError, OSError):  # only Linux counts the bytes
            seconds += sum(process.cpu_times()[:4])
            counters = process.io_counters()
            moved += counters.write_chars + counters.read_bytes
    return seconds, moved
