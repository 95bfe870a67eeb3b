"""What runs a job's shards: a pool of Ray actors, or the caller's own process."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from .attempts import Raised
from .backlog import Backlog
from .machine import local_gpus
from .options import Options
from .placement import Beginning, Needs, Placement
from .receipts import Written
from .storage import Store
from .units import Shard, Unit, Worker

NOTICE_SECONDS = 30  # between two warnings of the workers' that are passed on

Outcome = tuple[Unit, Shard, Written | Raised]


class Executor(Protocol):
    placement: Placement

    def outcomes(self, backlog: Backlog, expected: int) -> Iterator[Outcome | None]:
        """Run until nothing is waiting or under way. `expected` counts the job's later shards too.

        While it waits, it yields None now and then.
        """
        ...

    def workers(self) -> list[dict[str, Any]]:
        """What each worker that has a shard is doing, for `status`. Another thread asks."""
        ...


@dataclass(frozen=True)
class ExecutorRequest:
    """What a job asks of an executor."""

    worker: Callable[[], Worker]
    needs: Needs
    options: Options
    store: Store
    claim: str  # the key of the driver's lock, which every node that would work must see
    began_with: Beginning | None
    notify: Callable[[str | None], None]  # is told what holds the work up, and None once that is past
    early_actors: Callable[[Placement], list[Any]] = lambda _placement: []  # hands over those that have such a one


def worker_status(host: str, unit: Unit, shard: Shard, doing: str | None = None, silent: float = 0) -> dict[str, Any]:
    place = {"host": host, "unit": unit.name, "shard": shard.number}
    return place | {"doing": doing or "computing", "seconds_since_progress": round(silent)}


def runs_in_process(needs: Needs, options: Options) -> bool:
    """As the options say, or else for a short job that has no use for Ray."""
    if options.in_process is not None:
        return options.in_process
    ray = sys.modules.get("ray")
    asks_for_ray = options.for_actors or options.gpus is not None or (ray and ray.is_initialized())
    return needs.short and not asks_for_ray and not (needs.gpu_memory and local_gpus())
