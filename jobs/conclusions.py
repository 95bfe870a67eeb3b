"""A run's results and report, made again only when they are damaged or what they were made from has changed."""

import json
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..cluster.folder import Folder
from ..cluster.receipts import checksums, damaged_files
from ..cluster.storage import fingerprint, record

WRITTEN = "job/results.json"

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


def receipt_prints(folder: Folder, unit: str) -> list[str]:
    """What names a finished unit's output."""
    return [fingerprint(vars(receipt)) for _, receipt in folder.receipts(unit)]


def undamaged(out: str | Path) -> Folder:
    """The run folder, once every checksum in it has been rechecked."""
    folder = Folder(out)
    for problem in folder.damage():
        raise folder.not_finished(problem)
    return folder
