"""Where long work says that it is going on: `debug` after each small step, `info` before one that cannot report.

In an actor, these records are what keeps the worker from being taken for stalled.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

POLL_SECONDS = 0.5

progress = logging.getLogger("rungway.progress")


@contextmanager
def reporting(state: Callable[[], str | None]) -> Iterator[None]:
    """For a block that waits on others: `state` is asked now and then, and says what goes on, or None if nothing."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            if doing := state():
                progress.debug("%s", doing)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
