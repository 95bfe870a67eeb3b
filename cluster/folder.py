"""A run folder, read: its stamp, its units, their receipts and their damage."""

import json
from collections.abc import Iterator
from pathlib import Path

from .errors import InputError, WorkFailed
from .receipts import Receipt, damaged_files, read_receipt, receipt_key, receipt_keys, shard_damage
from .storage import Store
from .units import UNITS, Shard, StoredUnit, stored_unit, unit_names

FORMAT = 1
STAMP = "run.json"
MANIFESTS = "job/manifests"
PROGRESS = "job/progress.json"


class Folder:
    """Reads a run folder, which need not exist yet. Nothing here writes."""

    def __init__(self, location: str | Path) -> None:
        self.store = Store(location)

    def stamped_kind(self) -> str | None:
        """The kind of job that the folder holds, if it holds one."""
        data = self.store.get(STAMP)
        if data is None:
            return None
        try:
            stamp = json.loads(data)
            version, kind = int(stamp["format"]), stamp["kind"]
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

    def unit(self, name: str) -> StoredUnit | None:
        return stored_unit(self.store, name)

    def units(self, prefix: str = "") -> list[StoredUnit]:
        found = (self.unit(name) for name in unit_names(self.store) if name.startswith(prefix))
        return [unit for unit in found if unit]

    def started(self, name: str) -> bool:
        """Whether a unit has a finished shard, and so can no longer change its identity."""
        return bool(receipt_keys(self.store, name))

    def unfinished(self, unit: StoredUnit, size: int | None = None) -> list[Shard]:
        """Shards with no receipt or with damage. This reads every stored byte of the unit."""
        keys = receipt_keys(self.store, unit.name)
        return [
            shard
            for shard in unit.shards(size)
            if receipt_key(unit.name, shard) not in keys or shard_damage(self.store, unit, shard)
        ]

    def receipts(self, name: str, size: int | None = None) -> Iterator[tuple[Shard, Receipt]]:
        """Each shard of a unit, in order, with its receipt. Raises WorkFailed at the first that has none."""
        unit = self.unit(name)
        if unit is None:
            raise self.not_finished(f"{name} has not been run")
        for shard in unit.shards(size):
            receipt = read_receipt(self.store, name, shard)
            if receipt is None:
                raise self.not_finished(f"shard {shard.number} of {name} is not finished")
            yield shard, receipt

    def read(self, key: str) -> bytes:
        data = self.store.get(key)
        if data is None:
            raise self.not_finished(f"{key} is missing")
        return data

    def not_finished(self, problem: str) -> WorkFailed:
        return WorkFailed(f"{self.store}: {problem}; the same `rungway run` does what is missing")

    def published_damage(self, name: str) -> list[str]:
        key = f"{MANIFESTS}/{name}.json"
        files = self.store.get_record(key)
        return [f"{key} is damaged"] if files is None else list(damaged_files(self.store, files))

    def damage(self) -> Iterator[str]:
        """Recheck every checksum in the folder."""
        started = self.store.get_record(PROGRESS) or {"units": {}}
        for name in sorted({*unit_names(self.store), *started["units"]}):
            unit, keys = self.unit(name), receipt_keys(self.store, name)
            if unit is None:
                yield f"{UNITS}/{name}.json is damaged"
                continue
            for shard in unit.shards():
                if receipt_key(name, shard) in keys:
                    for problem in shard_damage(self.store, unit, shard):
                        yield f"{name}, shard {shard.number}: {problem}"
        for entry in self.store.list(MANIFESTS):
            yield from self.published_damage(entry.key[len(MANIFESTS) + 1 : -len(".json")])
