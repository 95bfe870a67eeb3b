"""Refuses to continue stages that 0.1.0 or 0.2.0 stored, in format 1, where a fault made their numbers wrong."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.receipts import checksums, read_receipt, receipt_numbers
from ...cluster.units import StoredUnit

if TYPE_CHECKING:
    from ...capture.corpus import Corpus
    from ...capture.transcripts import Transcripts
    from .subject import Subject

EVERY_LAYER = 10**6


def check_checkpoints(folder: Folder, subject: "Subject") -> None:
    """Some quantized checkpoints were computed with wrongly, and the garbage was stored."""
    units = [unit for prefix in ("activations/", "pairs/", "substrate/") for unit in folder.format1_units(prefix)]
    if not units:
        return
    from ...capture.stored_faults import fault_in_0_2_0, kept_its_dtype  # only then is torch needed

    for source in dict.fromkeys(rung.source for rung in subject.rungs):
        identity = subject.model_identity(source)
        computed = [unit for unit in units if identity.items() <= unit.identity.items()]
        deepest = max((max(unit.identity.get("layers", [EVERY_LAYER])) for unit in computed), default=None)
        with subject.blaming("rungs"):
            fault = None if deepest is None else fault_in_0_2_0(source.folder, deepest)
        if fault:
            raise wrong_numbers(folder, computed[0].name, fault)
    captures = [unit for unit in units if not unit.name.startswith("substrate/")]
    for rung in (rung for rung in subject.rungs if rung.dtype != "auto"):
        identity = subject.weights_identity(rung)
        for unit in captures:
            if identity.items() <= unit.identity.items() and kept_its_dtype(rung.source.folder):
                _check_dtype(folder, unit.name, rung.dtype)


def _check_dtype(folder: Folder, name: str, asked: str) -> None:
    """A checkpoint has one dtype of its own, so one receipt tells for all."""
    receipts = (read_receipt(folder.store, name, number) for number in receipt_numbers(folder.store, name))
    used = next((receipt.facts.get("dtype", asked) for receipt in receipts if receipt), asked)
    if used != asked:
        raise wrong_numbers(folder, name, f"they were computed in {used}, and the rung asks for {asked}")


def check_tokens(folder: Folder, transcripts: "Transcripts", tokenize: Callable[[], "Corpus"]) -> None:
    """No fault of reading or rendering touched a file that still gives the very shards that were stored."""
    name = transcripts.prefix
    try:
        corpus = tokenize()
    except InputError as error:
        raise InputError(
            f"{error}. An earlier release replayed this file all the same, so what {folder.store} holds of it may be "
            "wrong; it resumes only if the file can be read as it was then"
        ) from None
    receipts = ((number, read_receipt(folder.store, name, number)) for number in receipt_numbers(folder.store, name))
    changed = any(receipt and receipt.files != checksums(corpus.shard(number)) for number, receipt in receipts)
    stored = folder.unit(name)
    if changed or (stored and stored.about["digest"] != corpus.about["digest"]):
        raise InputError(
            f"{folder.store} holds activations of {transcripts.place} from rungway 0.2.0 or earlier, which replayed "
            "other tokens or labels than the file gives now. If an additional chat template or transformers has "
            "changed since, restore it. Otherwise these numbers are wrong, since those releases could drop a system "
            "prompt, tools, reasoning or a reply: do not use them, and run again with another --out"
        )


def wrong_numbers(folder: Folder, what: str, cause: str) -> InputError:
    return InputError(
        f"{folder.store} holds {what} from rungway 0.2.0 or earlier, and these numbers are wrong: {cause}. "
        "Do not use them, and run again with another --out"
    )


def is_partial_export(folder: Folder, unit: StoredUnit) -> bool:
    """Shards take an export's files by position, and format 1 wrote fewer files, so its shards cannot be added to."""
    return unit.format == 1 and sum(not damage for _, damage in folder.audit(unit)) < unit.size
