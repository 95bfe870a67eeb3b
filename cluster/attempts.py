"""One attempt at a shard: computing it, and writing its files. Every executor does both through here."""

import platform
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .logs import last_output
from .receipts import Written, write_output
from .storage import Store
from .units import Output, Shard, Worker


@dataclass(frozen=True)
class Raised:
    """An exception in the work itself, as text, so that the driver needs none of the worker's classes."""

    message: str
    traceback: str
    out_of_memory: bool = False


class ComputedShard(NamedTuple):
    output: Output
    seconds: float


def compute_shard(
    worker: Callable[[], Worker], task: Callable[[], Any], shard: Shard, store: Store
) -> ComputedShard | Raised:
    """The worker and the task are called for here, so that a failure to make either is the shard's too."""
    start = time.monotonic()
    try:
        output = worker().run(task(), shard, store)
    except (Exception, SystemExit) as error:  # even sys.exit() in the work is a failure, not a lost worker
        return _raised(shard, error)
    return ComputedShard(output, time.monotonic() - start)


def write_shard(computed: ComputedShard | Raised, shard: Shard, store: Store) -> Written | Raised:
    if isinstance(computed, Raised):
        return computed
    try:
        written = write_output(store, computed.output)
    except Exception as error:
        return _raised(shard, error)
    machine = {"host": platform.node(), "python": platform.python_version()}
    return replace(written, facts={**machine, **written.facts}, seconds=computed.seconds)


def _raised(shard: Shard, error: BaseException) -> Raised:
    message = f"shard {shard.number}: {type(error).__name__}: {error}"
    return Raised(message, traceback.format_exc() + last_output(), isinstance(error, MemoryError))
