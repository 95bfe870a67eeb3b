"""A run folder, read: its stamp, its units, their receipts and their damage."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

from .errors import InputError, WorkFailed
from .placement import Beginning
from .receipts import Receipt, damaged_files, read_receipt, receipt_numbers, shard_damage, versions_key
from .storage import StorageError, Store
from .units import FORMAT, UNITS, IdentityKeys, Shard, StoredUnit, stored_unit, unit_names

STAMP = "run.json"
MANIFESTS = "job/manifests"
PROGRESS = "job/progress.json"
DEVICE = "job/device.json"
CORES = "job/cores.json"


class Folder:
    """Reads a run folder, which need not exist yet. Nothing here changes what it holds."""

    def __init__(self, location: str | Path | Store, keys: IdentityKeys | None = None) -> None:
        """`keys` are needed wherever identities are compared."""
        self.store = location if isinstance(location, Store) else Store(location)
        self.keys = keys or IdentityKeys()

    def stamped_kind(self) -> str | None:
        """The kind of job that the folder holds, if it holds one."""
        data = self.store.get(STAMP)
        if data is None:
            return None
        try:
            stamp = json.loads(data)
            version = int(stamp["format"])
            kind = stamp["kind"]
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{self.store}/{STAMP} is not the stamp of a rungway run; choose another folder") from None
        if version > FORMAT:
            raise InputError(f"{self.store} has format {version}, and this rungway reads up to {FORMAT}; upgrade it")
        return kind

    def require_run(self) -> str:
        """The kind of job that the folder holds."""
        kind = self.stamped_kind()
        if kind is None:
            raise InputError(f"{self.store} is not a run folder (it has no {STAMP}); give the --out of a run")
        return kind

    def require_room_for(self, kind: str, writes: Sequence[str]) -> None:
        """Refuse a folder that a job of this kind cannot use. `writes` are the top-level names that it would."""
        self.store.require_writable()
        stamped = self.stamped_kind()
        if stamped not in (None, kind):
            raise InputError(f"{self.store} holds a {stamped} run, not a {kind} run; choose another --out")
        for name in ("job", *writes) if stamped is None else ():
            if self.store.holds(name):
                raise InputError(f"{self.store} is not a run folder but already holds {name}; choose another --out")

    def beginning(self) -> Beginning | None:
        device = self.store.get_record(DEVICE)
        return device and Beginning(device, self.store.get_record(CORES))

    def unit(self, name: str) -> StoredUnit | None:
        return stored_unit(self.store, name, self.keys)

    def units(self, prefix: str = "") -> list[StoredUnit]:
        found = (self.unit(name) for name in unit_names(self.store) if name.startswith(prefix))
        return [unit for unit in found if unit]

    def started(self, name: str) -> bool:
        """Whether a unit has a finished shard, and so can no longer change its identity."""
        return any(True for _ in receipt_numbers(self.store, name))

    def format1_units(self, prefix: str = "") -> list[StoredUnit]:
        """The units whose finished shards were stored in format 1, and that no run has admitted since."""
        return [unit for unit in self.units(prefix) if unit.format == 1 and self.started(unit.name)]

    def audit(
        self, unit: StoredUnit, size: int | None = None, every_byte: bool = True
    ) -> Iterator[tuple[Shard, list[str]]]:
        """Each shard that has a receipt, with its damage."""
        has_receipt = bytearray(sum(1 for _ in unit.shards(size)))
        for number in receipt_numbers(self.store, unit.name):
            if number < len(has_receipt):
                has_receipt[number] = True
        shards = compress(unit.shards(size), has_receipt)
        return self.store.map(lambda shard: (shard, shard_damage(self.store, unit, shard, every_byte)), shards)

    def receipts(self, name: str, size: int | None = None) -> Iterator[tuple[Shard, Receipt]]:
        """Each shard of a unit, in order, with its receipt. Raises WorkFailed at the first that has none."""

        def with_receipt(shard: Shard) -> tuple[Shard, Receipt]:
            receipt = read_receipt(self.store, name, shard.number)
            if receipt is None:
                raise self.not_finished(f"shard {shard.number} of {name} is not finished")
            return shard, receipt

        unit = self.unit(name)
        if unit is None:
            raise self.not_finished(f"{name} has not been run")
        return self.store.map(with_receipt, unit.shards(size))

    def read(self, key: str) -> bytes:
        data = self.store.get(key)
        if data is None:
            raise self.not_finished(f"{key} is missing")
        return data

    def not_finished(self, problem: str) -> WorkFailed:
        return WorkFailed(f"{self.store}: {problem}; the same `rungway run` (or `import`) does what is missing")

    def published(self, name: str) -> dict[str, str] | None:
        """The checksums of the files that were published under this name."""
        return self.store.get_record(f"{MANIFESTS}/{name}.json")

    def published_damage(self, name: str) -> list[str]:
        files = self.published(name)
        return [f"{MANIFESTS}/{name}.json is damaged"] if files is None else list(damaged_files(self.store, files))

    def damage(self) -> Iterator[str]:
        """Recheck every checksum in the folder."""
        started = self.store.get_record(PROGRESS) or {"units": {}}
        for name in sorted({*unit_names(self.store), *started["units"]}):
            if (unit := self.unit(name)) is None:
                yield f"{UNITS}/{name}.json is damaged"
                continue
            for shard, problems in self.audit(unit):
                if problems:
                    with suppress(StorageError):  # so that the next run reads these files too, and mends them
                        self.store.delete(versions_key(name, shard.number))
                yield from (f"{name}, shard {shard.number}: {problem}" for problem in problems)
        for entry in self.store.list(MANIFESTS):
            yield from self.published_damage(entry.key[len(MANIFESTS) + 1 : -len(".json")])
