"""The driver's side of the job protocol. Every kind of job runs through this one class."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .bars import Bars
from .errors import InputError, WorkFailed
from .folder import FORMAT, MANIFESTS, PROGRESS, STAMP, Folder
from .lock import Lock
from .placement import Needs
from .receipts import Written, checksums, read_receipt, receipt_key, receipt_keys, store_receipt
from .storage import fingerprint, record
from .units import Output, Shard, StoredUnit, Unit, Worker

if TYPE_CHECKING:
    from .pool import Pool

ERRORS = "job/errors"


@dataclass(frozen=True)
class Options:
    """How a job is run. Nothing here can change its results."""

    workers: int | None = None
    address: str | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers {self.workers}: give 1 or more")


class Job(Folder):
    """Creating a job and calling `check` write nothing. Inside `with job:` it holds the folder and may write."""

    def __init__(
        self,
        location: str | Path,
        kind: str,
        worker: Callable[[], Worker],
        needs: Needs,
        options: Options,
        writes: Sequence[str] = ("results.json", "report.html"),
    ) -> None:
        """`worker` is called once in each actor. `writes` are the top-level names that this kind of job uses."""
        super().__init__(location)
        self.needs, self._kind, self._worker, self._options = needs, kind, worker, options
        self._stack = ExitStack()
        self._admitted: dict[str, tuple[StoredUnit, set[Shard]]] = {}  # with the shards known to be unfinished
        self._progress: dict[str, Any] = {"units": {}, "started": time.time(), "ended": None, "error": None}
        self.store.require_writable()
        stamped = self.stamped_kind()
        if stamped not in (None, kind):
            raise InputError(f"{self.store} holds a {stamped} run, not a {kind} run; choose another --out")
        for name in ("job", *writes) if stamped is None else ():
            if self.store.holds(name):
                raise InputError(f"{self.store} is not a run folder but already holds {name}; choose another --out")

    def check(self, name: str, identity: Mapping[str, Any]) -> None:
        """Refuse to continue a unit's stored shards under another identity."""
        keys, stored = receipt_keys(self.store, name), self.unit(name)
        if stored:
            changed = stored.differences(identity) if keys else []
        else:  # its record is absent or damaged, but receipts know their identity too
            receipts = filter(None, map(self.store.get_record, keys))
            changed = ["inputs"] if any(receipt["identity"] != fingerprint(identity) for receipt in receipts) else []
        if changed:
            raise InputError(
                f"{self.store} already holds {name}, and this has changed since: {'; '.join(changed)}. "
                "Restore it, or choose another --out"
            )

    def __enter__(self) -> Self:
        try:
            self.store.put_new(STAMP, json.dumps({"format": FORMAT, "kind": self._kind}).encode())
            self._lock = Lock(self.store)
        except OSError as error:
            raise InputError(f"cannot write to {self.store} ({error}); choose another --out") from None
        self._stack.callback(self._lock.release)
        self._bars = self._stack.enter_context(Bars(self._options.progress))
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        with self._stack:
            if self._admitted:  # a refused run leaves the last one's progress standing
                self._progress["ended"] = time.time() if error is None else None
                self._progress["error"] = str(error) if isinstance(error, Exception) else None
                self._save_progress()

    def admit(self, units: Sequence[Unit], on_workers: bool = True) -> None:
        """Store the units' cuts, find what is left to do, and show them in `status`. `run` and `keep` call this."""
        units = [unit for unit in units if self._progress["units"].get(unit.name, {}).get("size") != unit.size]
        for unit in units:
            self.check(unit.name, unit.identity)
        for unit in units:
            found = self.unit(unit.name)
            fresh = StoredUnit(unit.name, unit.identity, unit.about, [])
            stored = (found if found and not found.differences(unit.identity) else fresh).grown_to(unit)
            self._lock.confirm()
            if stored is not found:
                stored.save(self.store)
            unfinished = self.unfinished(stored, unit.size)
            self._discard_damaged(unit.name, unfinished)
            total = sum(1 for _ in stored.shards(unit.size))
            self._admitted[unit.name] = stored, set(unfinished)
            entry = {"size": unit.size, "total": total, "on_workers": on_workers, "error": None}
            self._progress["units"][unit.name] = entry
            if on_workers:
                self._bars.count(unit.group, unit.name, total - len(unfinished), total)
        if units:
            self._save_progress()

    def run(self, units: Sequence[Unit]) -> None:
        """Finish these units on the actors, which stay alive for the next call. Ray starts only if there is work.

        A unit that fails stops at once and the others finish; then WorkFailed names each cause.
        """
        self.admit(units)
        unfinished = [unit for unit in units if self._admitted[unit.name][1]]
        if not unfinished:
            return
        self._pool.grow(sum(len(shards) for _, shards in self._admitted.values()))
        for unit in unfinished:
            self._pool.add(unit, sorted(self._admitted[unit.name][1]))
        for unit, shard, outcome in self._pool.outcomes():
            if not isinstance(outcome, Written):
                self._fail(unit, shard, outcome.message, outcome.traceback)
            elif outcome.clashes:
                self._lock.confirm()
                for key in outcome.clashes:
                    self.store.delete(key)
                if not self._pool.retry(unit, shard):
                    self._fail(unit, shard, f"something else keeps writing {outcome.clashes[0]}", "")
            else:
                self._finish(unit, shard, outcome)
                self._bars.advance(unit.group, unit.name)
        errors = [f"{unit.name}: {error}" for unit in units if (error := self._progress["units"][unit.name]["error"])]
        if errors:
            shown = "\n".join(errors[:10])
            raise WorkFailed(f"{len(errors)} of {len(units)} units failed; see {self.store}/{ERRORS}\n{shown}")

    def keep(self, unit: Unit, compute: Callable[[Shard], Output]) -> None:
        """Finish a unit that is cheap enough for the driver itself to compute."""
        self.admit([unit], on_workers=False)
        for shard in sorted(self._admitted[unit.name][1]):
            output = compute(shard)
            self._replace(output.files)
            self._finish(unit, shard, Written(checksums(output.files), output.facts, []))

    def publish(self, name: str, files: Mapping[str, bytes]) -> None:
        """Write files that a later run may rewrite, such as an array's shape, where `verify` will check them."""
        self._replace({**files, f"{MANIFESTS}/{name}.json": record(checksums(files))})

    @cached_property
    def _pool(self) -> "Pool":
        from .connection import connected  # importing Ray takes longer than a finished run's whole resume
        from .pool import Pool

        self._stack.enter_context(connected(self._options.address))
        pool = Pool(self.store, self._worker, self.needs, self._options.workers, self._lock.key)
        self._stack.callback(pool.close)
        return pool

    def _discard_damaged(self, name: str, unfinished: list[Shard]) -> None:
        keys = receipt_keys(self.store, name)
        for shard in (shard for shard in unfinished if receipt_key(name, shard) in keys):
            receipt = read_receipt(self.store, name, shard)
            self._lock.confirm()
            for key in (receipt_key(name, shard), *(receipt.files if receipt else ())):
                self.store.delete(key)

    def _replace(self, files: Mapping[str, bytes]) -> None:
        self._lock.confirm()
        for key, data in files.items():
            if self.store.get(key) != data:
                self.store.put(key, data)

    def _finish(self, unit: Unit, shard: Shard, written: Written) -> None:
        stored, unfinished = self._admitted[unit.name]
        self._lock.confirm()
        store_receipt(self.store, stored, shard, written)
        unfinished.discard(shard)

    def _fail(self, unit: Unit, shard: Shard, message: str, traceback: str) -> None:
        entry = self._progress["units"][unit.name]
        if not entry["error"]:
            self._pool.drop(unit)
            entry["error"] = f"shard {shard.number}: {message}"
            self._replace({f"{ERRORS}/{unit.name}.txt": f"{entry['error']}\n\n{traceback}".encode()})
            self._save_progress()

    def _save_progress(self) -> None:
        self._replace({PROGRESS: record(self._progress)})
