"""Which unit writes each store's sites and outputs: the one that pools, unless it began without them."""

from collections.abc import Sequence
from typing import NamedTuple

from ...capture.rungs import Rung
from ...cluster.folder import Folder
from .config import CaptureConfig


class Writes(NamedTuple):
    sites: Sequence[str] = ()
    outputs: bool = False


def store_writers(config: CaptureConfig, folder: Folder) -> dict[tuple[str, Rung], dict[str, Writes]]:
    """For each store, by the names of its units. The first pools, and goes on with whatever it began with."""
    wanted = Writes(config.spec.block_sites, config.spec.outputs)
    reference = config.subject.rungs[0]
    writers = {}
    for corpus in config.corpus_names:
        begun = {rung: _begun(folder, f"activations/{corpus}/{rung.name}") for rung in config.subject.rungs}
        reads_states = any(writes and writes.outputs for writes in begun.values())
        for rung, writes in begun.items():
            store = f"{corpus}/{rung.name}"
            pooling = writes or wanted
            own = {f"activations/{store}": pooling}
            own |= {f"sites/{store}/{site}": Writes([site]) for site in wanted.sites if site not in pooling.sites}
            if not pooling.outputs and (wanted.outputs or (rung == reference and reads_states)):
                own[f"outputs/{store}"] = Writes(outputs=True)
            writers[corpus, rung] = own
    return writers


def _begun(folder: Folder, name: str) -> Writes | None:
    """If the unit's record is lost, it is taken to be as the config says, and its receipts check that."""
    stored = folder.unit(name) if folder.started(name) else None
    return stored and Writes(stored.about.get("sites", ()), stored.about.get("outputs", False))
