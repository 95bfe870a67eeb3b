"""Looking at a run folder of any kind, without changing it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..cluster.errors import InputError, WorkFailed
from ..cluster.folder import Folder
from ..cluster.lock import holder
from ..cluster.logs import SAVE_SECONDS, read_log
from ..cluster.status import SUBMIT_SECONDS, read_status
from .reports.run_folder import require_job, results_damage
from .stages.identity_keys import KEYS


def status(out: str | Path, *, address: str | None = None) -> dict[str, Any]:
    """The state of a run and of each unit, its rate and its time left.

    With a Jobs API `address`, the cluster reads a folder that this machine cannot see.
    """
    if address:
        from .remote import remote_status

        return remote_status(out, address)
    folder = Folder(out)
    require_job(folder)
    return read_status(folder)


def await_start(out: str | Path, submission: str) -> None:
    """Return once the status shows that this submission has its workers or waits for them, or after 90 s."""
    deadline = time.monotonic() + SUBMIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(InputError, WorkFailed):  # there is no run yet
            found = status(out)
            if found["submission"] == submission and (found["placement"] or found["notice"]):
                return
        time.sleep(1)


def logs(out: str | Path, address: str | None = None, *, follow: bool = False) -> Iterator[str]:
    """The log that a run folder keeps, in pieces.

    With a Jobs API `address`, it is what the latest submission to `out` printed, and `out` may be a submission's id.
    """
    if address:
        from .remote import remote_logs

        yield from remote_logs(out, address, follow)
        return
    folder = Folder(out)
    shown = dict[str, int]()
    folder.require_run()
    while True:
        live = follow and holder(folder.store) is not None
        yield from read_log(folder.store, shown)
        if not live:
            return
        time.sleep(SAVE_SECONDS)


def rederive(out: str | Path) -> list[dict[str, Any]]:
    """Work a study's frozen directions, probes, margins and gates out again from its stored data.

    Returns a row for each: its `name`, its `frozen` and `rederived` values, and whether they `agree`.
    """
    from .study.rederive import rederive

    folder = Folder(out, KEYS)
    if (kind := folder.require_run()) != "study":
        raise InputError(f"{out} holds a {kind} run, and only a study has a freeze to rederive")
    return rederive(folder)


def verify(out: str | Path) -> list[str]:
    """Recheck every checksum. Returns a sentence for each damaged file; the next `run` makes just those again."""
    folder = Folder(out)
    require_job(folder)
    return [*folder.damage(), *results_damage(folder)]
