"""A run's results and report, made again only when they are damaged or what they were made from has changed."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..cluster.folder import Folder
from ..cluster.receipts import checksums, damaged_files
from ..cluster.storage import fingerprint, record
from .reports.words import counted
from .results import PartialResults

WRITTEN = "job/results.json"
WRITTEN_BY_0_1 = "job/report.json"  # where its simulations kept the two checksums

Conclusion = tuple[dict[str, Any], Mapping[str, str]]
"""The results, and the text of each file that states them. One of those is results.json."""


def concluded(folder: Folder, sources: Any, make: Callable[[], Conclusion], *, afresh: bool = False) -> dict[str, Any]:
    """`sources` is JSON that changes whenever the results could."""
    store, made_from = folder.store, fingerprint([version("rungway"), sources])
    written = store.get_record(WRITTEN) or {"from": None, "files": {}}
    if not afresh and written["from"] == made_from and not any(damaged_files(store, written["files"])):
        return json.loads(folder.read("results.json"))
    results, texts = make()
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    list(store.map(lambda name: store.put(name, files[name]), files))
    list(store.map(store.delete, written["files"].keys() - files.keys()))
    store.put(WRITTEN, record({"from": made_from, "files": checksums(files)}))
    return results


def complete(folder: Folder, results: dict[str, Any]) -> dict[str, Any]:
    """The results, unless they leave out a rung: then they are raised as PartialResults."""
    if unfinished := results.get("unfinished"):
        causes = "".join(f"\n{row['rung']}: {row['reason']}" for row in unfinished)
        problem = f"the report leaves out {counted(len(unfinished), 'unfinished rung')}"
        raise PartialResults(f"{folder.not_finished(problem)}{causes}", results)
    return results


def withdraw(folder: Folder, names: Iterable[str]) -> None:
    """Delete results that no longer state what the folder holds."""
    written = folder.store.get_record(WRITTEN) or {"files": {}}
    for name in (*{*names, *written["files"]}, WRITTEN):
        folder.store.delete(name)


def results_damage(folder: Folder) -> Iterator[str]:
    """A sentence for each file of the results that is not as it was written."""
    store = folder.store
    if written := store.get_record(WRITTEN):
        yield from damaged_files(store, written["files"])
    elif drawn := store.get_record(WRITTEN_BY_0_1):
        yield from damaged_files(store, {"results.json": drawn[0], "report.html": drawn[1]})
    elif store.holds(WRITTEN):
        yield f"{WRITTEN} is damaged"
    elif store.holds("results.json"):
        yield f"{WRITTEN} is missing, so results.json cannot be checked"


def receipt_prints(folder: Folder, unit: str) -> list[str]:
    """What names a finished unit's output."""
    return [fingerprint(vars(receipt)) for _, receipt in folder.receipts(unit)]


def undamaged(out: str | Path) -> Folder:
    """The run folder, once every checksum in it has been rechecked."""
    folder = Folder(out)
    for problem in folder.damage():
        raise folder.not_finished(problem)
    return folder
