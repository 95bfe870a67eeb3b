"""The Ray actor: it holds one worker, and writes what that computes."""

import gc
import os
import platform
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import ray

from .attempts import ComputedShard, Raised, compute_shard, write_shard
from .connection import interruptibly, restore_home
from .machine import gpu_environment
from .nodes import Admission
from .placement import Placement
from .progress import Activity, Monitor
from .receipts import Written
from .units import Shard

DEPTH = 2  # calls in flight: one is written while the next is computed
CLOSING_SECONDS = 4  # for the head to answer at the end of a run, when it may be gone

Records = list[dict[str, Any]]


class Arrival(NamedTuple):
    node: str
    host: str
    objection: str | None  # why the node cannot take part


class Actor:
    """Each answer comes with the records that were logged since the last."""

    def __init__(self, gpus: float, pickled_warm_up: bytes) -> None:
        restore_home()  # before the worker's imports read it
        gc.set_threshold(100_000)  # as the command does, to shorten large imports
        os.environ.update(gpu_environment(gpus))
        self._monitor = Monitor()
        self._failed: dict[str, Raised] = {}
        self._compute = ThreadPoolExecutor(1)
        if warm_up := cloudpickle.loads(pickled_warm_up):
            self._compute.submit(warm_up).exception()  # which a shard will meet too, and report

    def arrive(self, admission: Admission, pickled_factory: bytes) -> tuple[Arrival, Records]:
        self._store = admission.store
        self._worker = self._compute.submit(lambda: cloudpickle.loads(pickled_factory)())
        node = ray.get_runtime_context().get_node_id()
        arrival = Arrival(node, platform.node(), admission.objection())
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
        computed = self._compute.submit(self._computed, unit, task, shard).result()
        outcome = write_shard(computed, shard, self._store)
        return self._failed.setdefault(unit, outcome) if isinstance(outcome, Raised) else outcome

    def _computed(self, unit: str, task: bytes, shard: Shard) -> ComputedShard | Raised:
        if unit in self._failed:
            return self._failed[unit]
        self._monitor.note("computing", long=True)
        computed = compute_shard(self._worker.result, lambda: cloudpickle.loads(task), shard, self._store)
        if isinstance(computed, Raised):  # at once, since the next shard is waiting for this thread
            self._failed[unit] = computed
        self._monitor.note("storing its output", long=True)
        return computed


def start_actor(placement: Placement, warm_up: Callable[[], None] | None = None) -> Any:
    placed = ray.remote(Actor).options(**placement.demand, max_concurrency=DEPTH + 1)  # one more for `activity`
    return interruptibly(partial(placed.remote, placement.gpus, cloudpickle.dumps(warm_up)))


def end_actors(actors: Iterable[Any]) -> None:
    with suppress(TimeoutError):  # the head is gone, and the actors go with it
        for actor in actors:
            interruptibly(partial(ray.kill, actor), CLOSING_SECONDS)
