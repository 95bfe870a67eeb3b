"""What the stages' units have stored, and the form of their samples and verdicts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...capture.generation.records import Echo, Sample, Verdict
from ...cluster.errors import WorkFailed
from ...cluster.folder import PROGRESS, Folder
from ...cluster.job import Job
from ...cluster.storage import StorageError, fingerprint
from ...cluster.units import Identity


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


def verdicts_of(folder: Folder, collection: str, rung: str, prefix: str = "verdicts") -> dict[str, Verdict]:
    keys = files_of(folder, f"{prefix}/{collection}/{rung}")
    return {verdict.id: verdict for key in keys for verdict in read_lines(Verdict, folder.read(key))}


def echoes_of(folder: Folder, rung: str) -> tuple[list[Echo], list[Echo]]:
    """Each text as the generating engine read it, and as the capturing one did."""
    read = json.loads(folder.read(f"substrate/{rung}.json"))
    return [Echo(**echo) for echo in read["generating"]], [Echo(**echo) for echo in read["capturing"]]


def receipt_prints(folder: Folder, unit: str) -> list[str]:
    """What names a finished unit's output."""
    return [fingerprint(vars(receipt)) for _, receipt in folder.receipts(unit)]


def stored_prints(folder: Folder, unit: str) -> list[str] | None:
    """What names a check's output, or None if it is not finished."""
    try:
        return receipt_prints(folder, unit)
    except StorageError:
        raise
    except WorkFailed:
        return None


def why_unfinished(folder: Folder, units: Sequence[str]) -> str:
    latest = (folder.store.get_record(PROGRESS) or {"units": {}})["units"]
    errors = (latest.get(name, {}).get("error") for name in units)
    return next(filter(None, errors), "not all of its shards have been run")


def lines_file(prefix: str, shard: int, records: Iterable[Sample | Verdict]) -> dict[str, bytes]:
    """A file of samples is also one that a capture sweep reads as transcripts."""
    return {f"{prefix}/{shard}.jsonl": "".join(json.dumps({"id": x.id, **vars(x)}) + "\n" for x in records).encode()}


def read_lines[Record: (Sample, Verdict)](kind: type[Record], data: bytes) -> list[Record]:
    rows: Iterable[dict[str, Any]] = map(json.loads, data.splitlines())
    return [kind(**{key: row[key] for key in kind.__dataclass_fields__}) for row in rows]


def discard_if_stale(job: Job, name: str, identity: Identity, key: str) -> None:
    """A damaged shard of samples is drawn again, perhaps differently, and what was made from it must follow."""
    if (stored := job.unit(name)) and stored.differences(identity) == [key]:
        job.discard(name)


def read_metadata(folder: Folder, name: str) -> dict[str, Any]:
    """NAME.json, which holds all that the analysis and `open_run` need to know of the config."""
    for problem in folder.published_damage(name):
        raise folder.not_finished(problem if folder.store.holds(f"{name}.json") else "no capture has begun")
    return json.loads(folder.read(f"{name}.json"))
