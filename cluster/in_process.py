"""The executor that runs shards in the caller's process, one after another."""

import logging
import math
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

from .attempts import Raised, compute_shard, write_shard
from .backlog import Backlog
from .executor import NOTICE_SECONDS, ExecutorRequest, Outcome, worker_status
from .machine import environment, gpu_environment, local_gpu_memory, local_gpus
from .placement import TYPE, Node, Placement, place
from .receipts import Written
from .storage import Store
from .units import Shard, Unit, Worker


class InProcess:
    def __init__(self, worker: Worker, placement: Placement, store: Store) -> None:
        self.placement = placement
        self._worker = worker
        self._store = store
        self._status: list[dict[str, Any]] = []

    def outcomes(self, backlog: Backlog, expected: int) -> Iterator[Outcome | None]:
        group = ""
        while backlog:
            group = backlog.group_for(group, [])
            unit, (shard,) = backlog.take(group, lambda _unit: 1)
            self._status = [worker_status(platform.node(), unit, shard)]
            yield None
            yield unit, shard, self._attempt(unit, shard)

    def workers(self) -> list[dict[str, Any]]:
        return self._status

    def _attempt(self, unit: Unit, shard: Shard) -> Written | Raised:
        with environment(self._variables()), threadpool_limits(self.placement.cpus):
            computed = compute_shard(lambda: self._worker, lambda: unit.task, shard, self._store)
        return write_shard(computed, shard, self._store)

    def _variables(self) -> dict[str, str]:
        """Those that Ray gives an actor, so that the work rounds alike on both."""
        threads = os.environ.get("OMP_NUM_THREADS", str(self.placement.cpus))
        return {"OMP_NUM_THREADS": threads, **gpu_environment(self.placement.gpus)}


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
def open_in_process(request: ExecutorRequest) -> Iterator[InProcess]:
    """The worker's `close`, if it has one, is called at the end, since no process ends to free what it holds."""
    needs = replace(request.needs, shards=1)
    placement = place(needs, [_this_machine(request)], request.options, request.began_with)
    worker = request.worker()
    notices = _Notices(request.notify)
    logger = logging.getLogger("rungway")
    with ExitStack() as stack:
        stack.callback(getattr(worker, "close", lambda: None))
        logger.addHandler(notices)
        stack.callback(logger.removeHandler, notices)
        yield InProcess(worker, placement, request.store)


def _this_machine(request: ExecutorRequest) -> Node:
    """Only Ray knows its names for GPUs, so this one's type is the run's if its name says so."""
    node: dict[str, float] = {"CPU": 1, "memory": psutil.virtual_memory().available}
    if request.needs.most_per_node:
        import joblib  # it heeds a container's limit, and is slow to import

        node["CPU"] = joblib.cpu_count()
    if gpus := local_gpus():
        node |= {"GPU": len(gpus), **local_gpu_memory()}
        if request.began_with and request.began_with.device.partition("-")[0] in gpus[0]:
            node[TYPE + request.began_with.device] = 1
    return node
