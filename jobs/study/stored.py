"""Reading what a study's units have stored."""

import json
from collections.abc import Iterator
from typing import Any

from ...capture.generation.records import Echo, Sample, Verdict
from ...cluster.folder import Folder
from ...cluster.storage import fingerprint
from .tasks import read_lines


def files_of(folder: Folder, unit: str) -> dict[str, str]:
    """A finished unit's files in order, with their checksums."""
    return {key: checksum for _, receipt in folder.receipts(unit) for key, checksum in receipt.files.items()}


def facts_of(folder: Folder, unit: str) -> list[dict[str, Any]]:
    return [dict(receipt.facts) for _, receipt in folder.receipts(unit)]


def content_of(folder: Folder, unit: str) -> str:
    return fingerprint(list(files_of(folder, unit).values()))


def samples_of(folder: Folder, collection: str, rung: str) -> Iterator[Sample]:
    for key in files_of(folder, f"samples/{collection}/{rung}"):
        yield from read_lines(Sample, folder.read(key))


def verdicts_of(folder: Folder, collection: str, rung: str) -> dict[str, Verdict]:
    keys = files_of(folder, f"verdicts/{collection}/{rung}")
    return {verdict.id: verdict for key in keys for verdict in read_lines(Verdict, folder.read(key))}


def echoes_of(folder: Folder, rung: str) -> tuple[list[Echo], list[Echo]]:
    """Each text as the generating engine read it, and as the capturing one did."""
    read = json.loads(folder.read(f"substrate/{rung}.json"))
    return [Echo(**echo) for echo in read["generating"]], [Echo(**echo) for echo in read["capturing"]]
