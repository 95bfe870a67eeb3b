"""The time and memory of calls and of whole commands."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import click
import psutil

POLL_SECONDS = 0.02


class Usage(NamedTuple):
    seconds: float
    peak: int  # resident bytes of the process itself, without its children


def rungway(*arguments: object) -> list[str]:
    """The command line of this interpreter's rungway."""
    return [sys.executable, "-c", "from rungway.scripts.cli import main; main()", *map(str, arguments)]


def fastest(work: Callable[[], object], passes: int = 2) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(passes))


@contextmanager
def watched(process: psutil.Process) -> Iterator[Callable[[], int]]:
    """Gives a function that returns the process's peak memory so far in the block."""
    peak, done = 0, threading.Event()

    def poll() -> None:
        nonlocal peak
        with suppress(psutil.Error):
            while not done.wait(POLL_SECONDS):
                peak = max(peak, process.memory_info().rss)

    threading.Thread(target=poll, daemon=True).start()
    try:
        yield lambda: peak
    finally:
        done.set()


def usage(command: Sequence[str], passes: int = 1, **options: Any) -> Usage:
    """The fastest of some runs of a command, which must succeed."""

    def once() -> Usage:
        with tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, **options)
            with watched(psutil.Process(process.pid)) as peak:
                if not process.wait():
                    return Usage(time.perf_counter() - start, peak())
            errors.seek(0)
            raise click.ClickException(f"{' '.join(command[3:])} failed:\n{errors.read()[-2000:]}")

    return min(once() for _ in range(passes))
