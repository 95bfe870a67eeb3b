"""The executor that runs shards in the caller's process, one after another or in a few threads."""

import logging
import math
import platform
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from .attempts import Raised, compute_shard, write_shard
from .backlog import Backlog
from .errors import InputError
from .executor import NOTICE_SECONDS, ExecutorRequest, Outcome, worker_status
from .machine import allotted, local_gpu_memory, local_gpus, usable_cores
from .messages import listed
from .placement import TYPE, NoRoom, Placement, place
from .progress import progress
from .receipts import Written
from .storage import Store
from .units import Shard, Unit, Worker

one_at_a_time = threading.Lock()  # threads, GPUs and a library's settings belong to the whole process


class InProcess:
    def __init__(self, worker: Worker, placement: Placement, store: Store) -> None:
        self.placement = placement
        self._worker = worker
        self._store = store
        self._shard: tuple[Unit, Shard] | None = None
        self._doing: str | None = None
        self._reported = time.monotonic()
        self.thread: int | None = None  # of its latest shard

    def outcomes(self, backlog: Backlog, expected: int) -> Iterator[Outcome | None]:
        group = ""
        while backlog:
            group = backlog.group_for(group, [])
            unit, (shard,) = backlog.take(group, lambda _unit: 1)
            yield unit, shard, self.attempt(unit, shard)

    def workers(self) -> list[dict[str, Any]]:
        current = self._shard
        silent = time.monotonic() - self._reported
        return [worker_status(platform.node(), *current, self._doing, silent)] if current else []

    def hear(self, record: logging.LogRecord) -> bool:
        """A filter for the work's reports of progress, which lets only the long steps through to the log."""
        self._doing = record.getMessage()
        self._reported = time.monotonic()
        return record.levelno >= logging.INFO

    def attempt(self, unit: Unit, shard: Shard) -> Written | Raised:
        self._doing = None
        self._reported = time.monotonic()
        self._shard = unit, shard
        self.thread = threading.get_ident()
        computed = compute_shard(lambda: self._worker, lambda: unit.task, shard, self._store)
        self._shard = None
        return write_shard(computed, shard, self._store)


class InThreads:
    """Several workers at once, for those that only wait for a process of their own."""

    def __init__(self, each: Sequence[InProcess], pool: ThreadPoolExecutor) -> None:
        self.placement = each[0].placement
        self._each = each
        self._pool = pool

    def outcomes(self, backlog: Backlog, expected: int) -> Iterator[Outcome | None]:
        idle = list(self._each)
        running: dict[Future, tuple[InProcess, Unit, Shard]] = {}
        while backlog or running:
            while backlog and idle:
                unit, (shard,) = backlog.take(backlog.group_for("", []), lambda _unit: 1)
                worker = idle.pop()
                running[self._pool.submit(copy_context().run, worker.attempt, unit, shard)] = worker, unit, shard
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, unit, shard = running.pop(future)
                idle.append(worker)
                yield unit, shard, future.result()

    def workers(self) -> list[dict[str, Any]]:
        return [status for worker in self._each for status in worker.workers()]

    def hear(self, record: logging.LogRecord) -> bool:
        return all(worker.hear(record) for worker in self._each if worker.thread == record.thread)


class _Notices(logging.Handler):
    """Passes on a few of the work's warnings. The log has them all, and a rate limit alone may cause hundreds."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._notify = notify
        self._last = -math.inf

    def emit(self, record: logging.LogRecord) -> None:
        of_the_driver = record.name == "rungway" or record.name.startswith("rungway.cluster")
        if not of_the_driver and time.monotonic() - self._last > NOTICE_SECONDS:
            self._last = time.monotonic()
            self._notify(record.getMessage())


@contextmanager
def open_in_process(request: ExecutorRequest) -> Iterator[InProcess | InThreads]:
    """The worker's `close`, if it has one, is called at the end, since no process ends to free what it holds.

    Workers in threads also have `interrupt`, which ends a shard that is under way.
    """
    placement = _placed(request)
    with one_at_a_time, allotted(placement.cpus, placement.gpus), ExitStack() as stack:
        workers = [request.worker() for _ in range(1 if placement.gpus else request.needs.threads)]
        for worker in workers:
            stack.callback(getattr(worker, "close", lambda: None))
        each = [InProcess(worker, placement, request.store) for worker in workers]
        executor = each[0]
        if len(workers) > 1:
            executor = InThreads(each, stack.enter_context(ThreadPoolExecutor(len(workers))))
            for worker in workers:
                stack.callback(getattr(worker, "interrupt", lambda: None))
        notices = _Notices(request.notify)
        logging.getLogger("rungway").addHandler(notices)
        stack.callback(logging.getLogger("rungway").removeHandler, notices)
        progress.addFilter(executor.hear)
        stack.callback(progress.removeFilter, executor.hear)
        stack.callback(progress.setLevel, progress.level)
        progress.setLevel(logging.DEBUG)
        yield executor


def _placed(request: ExecutorRequest) -> Placement:
    began = request.began_with
    gpus = local_gpus()
    node: dict[str, float] = {"CPU": 1, "GPU": len(gpus), **local_gpu_memory()}
    if request.needs.most_per_node:
        node["CPU"] = min(usable_cores(), (began and began.cores) or math.inf)
    # Only Ray knows its names for GPUs, so this one's type is the run's if its name says so.
    if began and gpus and began.device.partition("-")[0] in re.split(r"\W+", gpus[0]):
        node[TYPE + began.device] = 1
    needs = replace(request.needs, memory=0, shards=1)
    try:
        return place(needs, [node], request.options, began)
    except NoRoom:
        has = f"this machine has {listed(gpus) or 'no GPU'}" + (
            f", and the run began on {began.device}" if began else ""
        )
        raise InputError(f"--in-process: {has}; give a --gpus that it has room for, or run on a cluster") from None
