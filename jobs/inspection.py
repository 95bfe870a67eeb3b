"""Looking at a run folder of any kind, without changing it."""

from pathlib import Path
from typing import Any

from ..cluster.folder import Folder
from ..cluster.status import read_status
from .conclusions import results_damage


def status(out: str | Path, *, address: str | None = None) -> dict[str, Any]:
    """The state of a run and of each unit, its rate and its time left.

    With a Jobs API `address`, the cluster reads a folder that this machine cannot see.
    """
    if address:
        from .remote import remote_status

        return remote_status(out, address)
    return read_status(Folder(out))


def verify(out: str | Path) -> list[str]:
    """Recheck every checksum. Returns a sentence for each damaged file; the next `run` makes just those again."""
    folder = Folder(out)
    folder.require_run()
    return [*folder.damage(), *results_damage(folder)]
