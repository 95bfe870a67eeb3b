"""Receipts, the only checkpoint: a shard is done when a receipt vouches for every byte that it wrote.

Workers only ever create files, and only the driver deletes files or stores receipts. So a worker that was
given up for dead cannot change a finished shard.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .storage import Store, digest, record
from .units import Output, Shard, StoredUnit

RECEIPTS = "job/receipts"
VERSIONS = "job/versions"
LARGE = 2**18  # bytes, from which asking whether a file has changed is quicker than reading it

Checksums = Mapping[str, str]


@dataclass(frozen=True)
class Receipt:
    identity: str
    rows: list[int]
    files: Checksums
    facts: Mapping[str, Any]


@dataclass(frozen=True)
class Written:
    """A worker's account of a shard. `clashes` are files that an earlier attempt left with other contents."""

    files: Checksums
    facts: Mapping[str, Any]
    clashes: list[str]
    seconds: float = 0  # that computing it took
    versions: Mapping[str, str | None] = field(default_factory=dict)  # of the large files, as they were written


def write_output(store: Store, output: Output) -> Written:
    stored = store.write_each(lambda key: store.put_new(key, output.files[key]), output.files)
    clashes = [key for key, agrees in zip(output.files, stored, strict=True) if not agrees]
    return as_written(store, output, clashes)


def as_written(store: Store, output: Output, clashes: list[str]) -> Written:
    versions = {key: store.version(key) for key, data in output.files.items() if len(data) >= LARGE}
    return Written(checksums(output.files), output.facts, clashes, versions=versions)


def checksums(files: Mapping[str, bytes]) -> Checksums:
    return {key: digest(data) for key, data in files.items()}


def receipt_key(unit: str, number: int) -> str:
    return f"{RECEIPTS}/{unit}/{number}.json"


def versions_key(unit: str, number: int) -> str:
    return f"{VERSIONS}/{unit}/{number}.json"


def store_receipt(store: Store, unit: StoredUnit, shard: Shard, written: Written) -> None:
    receipt = Receipt(unit.fingerprint, [shard.start, shard.stop], written.files, written.facts)
    store.put(receipt_key(unit.name, shard.number), record(asdict(receipt)))
    if versions := {key: [written.files[key], version] for key, version in written.versions.items() if version}:
        store.put(versions_key(unit.name, shard.number), record(versions))
    for key in written.files:
        store.remove_temporary_files(key)


def read_receipt(store: Store, unit: str, number: int) -> Receipt | None:
    found = store.get_record(receipt_key(unit, number))
    return found and Receipt(**found)


def listed_receipts(store: Store, prefix: str = "") -> Iterator[tuple[str, int, float]]:
    """The unit, shard number and time of each receipt under a prefix, without reading any."""
    for entry in store.list(f"{RECEIPTS}/{prefix}".rstrip("/")):
        unit, _, file = entry.key[len(RECEIPTS) + 1 :].rpartition("/")
        if (number := file.removesuffix(".json")).isdecimal():
            yield unit, int(number), entry.modified


def receipt_numbers(store: Store, unit: str) -> Iterator[int]:
    return (number for name, number, _ in listed_receipts(store, unit) if name == unit)


def damaged_files(store: Store, files: Checksums) -> Iterator[str]:
    """A sentence for each file that is not what its checksum says."""
    for key, expected in files.items():
        found = store.checksum(key)
        if found is None:
            yield f"{key} is missing"
        elif found != expected:
            yield f"{key} fails its checksum"


def shard_damage(store: Store, unit: StoredUnit, shard: Shard, every_byte: bool) -> list[str]:
    """What is wrong with a shard that has a receipt. Short of `every_byte`, a large file is read only if rewritten."""
    receipt = read_receipt(store, unit.name, shard.number)
    if receipt is None or (receipt.identity, receipt.rows) != (unit.fingerprint, [shard.start, shard.stop]):
        return [f"{receipt_key(unit.name, shard.number)} is not a valid receipt"]
    files = dict(receipt.files)
    versions = None if every_byte else store.get_record(versions_key(unit.name, shard.number))
    for key, as_stored in (versions or {}).items():
        if as_stored == [files.get(key), store.version(key)]:
            del files[key]
    return list(damaged_files(store, files))
