"""The inputs that a run's stored replications read, and the refusal to go on once one has changed."""

from collections.abc import Iterable, Iterator, Sequence

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.receipts import read_receipt, receipt_numbers
from ...sim.task import Inputs
from ...sim.user_model import inputs
from .experiment import Experiment

ADOPTED = "job/inputs.json"  # by unit, for shards whose receipts are from before inputs were recorded


def stored_inputs(experiment: Experiment, folder: Folder, units: Sequence[str]) -> Inputs:
    """What these units' finished shards read, once it is known to be unchanged."""
    adopted = folder.store.get_record(ADOPTED) or {}

    def records() -> Iterator[Inputs]:
        yield from (adopted[name] for name in units if name in adopted)
        shards = ((name, number) for name in units for number in receipt_numbers(folder.store, name))
        for receipt in folder.store.map(lambda shard: read_receipt(folder.store, *shard), shards):
            yield receipt.facts.get("inputs", {}) if receipt else {}

    known = agreed(folder, records())
    check_unchanged(experiment, folder, known)
    return known


def agreed(folder: Folder, records: Iterable[Inputs]) -> Inputs:
    known, disputed = inputs.merged(records)
    if disputed:
        raise InputError(
            f"{folder.store}: {inputs.described(disputed[0])} changed during the run, or differs between nodes, so its "
            "replications cannot be pooled. Keep it as it is, and choose another --out"
        )
    return known


def check_unchanged(experiment: Experiment, folder: Folder, known: Inputs) -> None:
    changed = [inputs.described(key) for key, was in known.items() if was and was != experiment.fingerprint_of(key)]
    if changed:
        raise InputError(
            f"{folder.store} already holds replications, and what they read has changed since: "
            f"{'; '.join(changed[:10])}. Restore it, or choose another --out"
        )


def check_reached(experiment: Experiment, folder: Folder, known: Inputs) -> None:
    """A node without the model's folder cannot fetch a file that the trial did not come upon."""
    for key in known.keys() - experiment.inputs.keys():
        if inputs.is_shipped(key) and known[key] != experiment.fingerprint_of(key):
            raise InputError(
                f"{experiment.config}: files: the workers did not have {inputs.described(key)} as it is now; "
                f"list it under `files`, and choose another --out than {folder.store}"
            )
