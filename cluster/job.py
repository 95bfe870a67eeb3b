"""The driver's side of the job protocol. Every kind of job runs through this one class."""

import json
import logging
import os
import platform
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .backlog import Backlog
from .bars import Bars
from .errors import InputError, UnitsFailed, WorkFailed
from .executor import Executor, ExecutorRequest, runs_in_process
from .folder import CORES, DEVICE, MANIFESTS, PROGRESS, STAMP, Folder
from .lock import Lock
from .logs import RunLog
from .messages import warn
from .options import Options
from .partial import PARTIAL, partial_shards
from .placement import Needs
from .receipts import (
    Written,
    as_written,
    checksums,
    listed_receipts,
    read_receipt,
    receipt_key,
    receipt_numbers,
    store_receipt,
    versions_key,
)
from .storage import CONNECTIONS, StorageError, fingerprint, record
from .units import FORMAT, UNITS, Identity, IdentityKeys, Output, Shard, StoredUnit, Unit, Worker

if TYPE_CHECKING:
    from .early_start import EarlyStart

ERRORS = "job/errors"
OUTAGE_SECONDS = 1800
FIRST_CONTACT_SECONDS = 15  # shorter, since storage that has never answered is more likely misnamed than down
SUBMISSION = "RUNGWAY_SUBMISSION"  # the variable that names the Ray job of a submitted driver

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Admitted:
    stored: StoredUnit
    left: bytearray  # 1 for each shard that is still to do

    def shards(self) -> Iterator[Shard]:
        return compress(self.stored.shards(), self.left)


def _as_it_was(value: Any) -> str:
    """Only numbers are shown, since other values are digests or long."""
    numbers = value if isinstance(value, list) else [value]
    return f" (it was {value})" if numbers and all(type(x) in (int, float) for x in numbers) else ""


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
        keys: IdentityKeys | None = None,
    ) -> None:
        """`worker` is called once for each worker. `writes` are the top-level names that this kind of job uses."""
        super().__init__(location, keys)
        self.needs = needs
        self._kind = kind
        self._worker = worker
        self._options = options
        self._stamp = json.dumps({"format": FORMAT, "kind": kind}).encode()
        self._stack = ExitStack()
        self._executing = ExitStack()  # closed last, since leaving a cluster that is going down can take long
        self._early: EarlyStart | None = None
        self._admitted: dict[str, _Admitted] = {}
        self._receipts: deque[Future] = deque()
        self._progress: dict[str, Any] = {"units": {}, "started": time.time(), "ended": None, "error": None}
        self._progress["submission"] = os.environ.get(SUBMISSION)
        self.store.retry_timeout = FIRST_CONTACT_SECONDS
        self.require_room_for(kind, writes)

    def starting_ahead(self, guess: Needs, warm_up: Callable[[], None] | None = None) -> AbstractContextManager[object]:
        """For a driver that has slow checks to make first: the private Ray that the job would use starts meanwhile."""
        if self._options.address or runs_in_process(guess, self._options):
            return nullcontext()
        from .early_start import EarlyStart

        self._early = EarlyStart(guess, self._options, warm_up)
        return closing(self._early)

    def check(self, name: str, identity: Identity) -> None:
        """Refuse to continue a unit's stored shards under another identity."""
        if stored := self.unit(name):
            changed = [
                self.keys.wording(key) + _as_it_was(stored.identity.get(key)) for key in stored.differences(identity)
            ]
        else:  # its record is absent or damaged, but receipts know their identity too
            changed = ["inputs"] if self._carried(name) - self._fingerprints(identity) else []
        if changed and self.started(name):
            raise InputError(
                f"{self.store} already holds {name}, and this has changed since: {'; '.join(changed)}. "
                "Restore it, or choose another --out"
            )

    def fingerprint(self, name: str, identity: Identity) -> str:
        """What names this unit in its receipts, and in the identities of units that read it. No migration alters it."""
        stored = self.unit(name)
        if stored is None:
            return min(self._carried(name) & self._fingerprints(identity), default=fingerprint(identity))
        return stored.fingerprint if self._continues(stored, identity) else fingerprint(identity)

    def has_format1(self, name: str, identity: Identity) -> bool:
        """Whether a unit is still as format 1 stored it. If its record is lost, its receipts tell."""
        stored = self.unit(name)
        return stored.format == 1 if stored else self.fingerprint(name, identity) != fingerprint(identity)

    def __enter__(self) -> Self:
        try:
            self.store.put_new(STAMP, self._stamp)
            self._lock = Lock(self.store)
        except StorageError as error:
            raise InputError(f"{error}; mend that, or choose another --out") from None
        self._stack.callback(self._lock.release)
        self._had_ended = bool((self.store.get_record(PROGRESS) or {}).get("ended"))  # the last run, with no fault
        self._log = self._stack.enter_context(RunLog(self.store, self._lock.number))
        log.info("Starting a %s run on %s, with %s", self._kind, platform.node(), self._options)
        self._bars = self._stack.enter_context(Bars(self._options.progress))
        self._receipt_writers = self._stack.enter_context(ThreadPoolExecutor(CONNECTIONS))
        self.store.retry_timeout = OUTAGE_SECONDS
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.store.retry_timeout = 0
        later_errors = [WorkFailed] if error else []  # the first error is the one to tell
        with self._executing, self._stack, suppress(*later_errors):
            if error is None:
                log.info("The run ended")
            else:
                log.error("The run stopped: %s", str(error) or type(error).__name__)
            if self._admitted:  # a refused run leaves the last one's progress standing
                self._progress["ended"] = time.time() if error is None else None
                self._progress["error"] = str(error) if isinstance(error, Exception) else None
                self._save_progress()

    def admit(self, units: Sequence[Unit], on_workers: bool = True) -> None:
        """Store the units' cuts, find what is left to do, and show them in `status`. `run` and `keep` call this."""
        units = [unit for unit in units if self._progress["units"].get(unit.name, {}).get("size") != unit.size]
        list(self.store.map(lambda unit: self.check(unit.name, unit.identity), units))
        if units and not self._admitted:
            self._replace({STAMP: self._stamp})  # from here on, an earlier release could not read the folder
            self._log.keep()
        for unit, admitted in zip(units, self.store.map(self._audited, units), strict=True):
            self._admitted[unit.name] = admitted
            total = len(admitted.left)
            entry = {"size": unit.size, "total": total, "on_workers": on_workers, "error": None}
            self._progress["units"][unit.name] = entry | {"optional": unit.optional}
            if on_workers:
                self._bars.count(unit.bar or unit.group, unit.name, admitted.left.count(0), total)
        if units:
            self._save_progress()

    def run(self, units: Sequence[Unit]) -> None:
        """Finish these units on the workers, which start only if there is work and stay for the next call.

        A unit that fails stops at once and the others finish; then UnitsFailed names each cause. The failure of an
        optional one is only a warning.
        """
        self.admit(units)
        backlog = Backlog()
        for unit in units:
            if count := self._admitted[unit.name].left.count(1):
                backlog.add(unit, self._admitted[unit.name].shards(), count)
                log.info("%s has %d of %d shards to do", unit.name, count, len(self._admitted[unit.name].left))
        if backlog:
            self._work_through(backlog)
        self._clear_partial_shards()
        causes = {unit.name: error for unit in units if (error := self._progress["units"][unit.name]["error"])}
        for unit in units:
            if unit.optional and unit.name in causes:
                warn(f"Going on without {unit.name}, which failed: {causes.pop(unit.name)}")
        if causes:
            shown = "".join(f"\n{name}: {cause}" for name, cause in islice(causes.items(), 10))
            raise UnitsFailed(f"{len(causes)} of {len(units)} units failed; see {self.store}/{ERRORS}{shown}", causes)

    def keep(self, unit: Unit, compute: Callable[[Shard], Output]) -> None:
        """Finish a unit that is cheap enough for the driver itself to compute."""
        self.admit([unit], on_workers=False)
        for shard in self._admitted[unit.name].shards():
            output = compute(shard)
            self._replace(output.files)
            self._finish(unit, shard, as_written(self.store, output, []))
        self._await_receipts(leaving=0)

    def publish(self, name: str, files: Mapping[str, bytes]) -> None:
        """Write files that a later run may rewrite, such as an array's shape, where `verify` will check them."""
        self._replace(files)
        self._replace({f"{MANIFESTS}/{name}.json": record(checksums(files))})

    def confirm_lock(self) -> None:
        """Raises WorkFailed if another driver has taken the folder over."""
        self._lock.confirm()

    def discard(self, name: str) -> None:
        """Delete a unit's finished shards, because what they were computed from has had to be made again."""
        for number in list(receipt_numbers(self.store, name)):
            self._discard_shard(name, number)

    def forget(self, prefix: str) -> None:
        """Delete the units whose names begin so, with their shards. The receipts go last, so that it can be resumed."""
        self._delete([f"{UNITS}/{unit.name}.json" for unit in self.units(prefix)])
        for name, number, _ in list(listed_receipts(self.store, prefix)):
            self._discard_shard(name, number)

    @cached_property
    def _executor(self) -> Executor:
        begun = any(0 in x.left and self._progress["units"][name]["on_workers"] for name, x in self._admitted.items())
        began = self.beginning() if begun else None
        request = ExecutorRequest(
            self._worker, self.needs, self._options, self.store, self._lock.key, began, self._notify
        )
        if self._early:
            request = replace(request, early_actors=self._early.take_actors)
        if in_process := runs_in_process(self.needs, self._options):
            from .in_process import open_in_process as opened
        else:
            from .ray_executor import open_pool as opened  # importing Ray takes longer than a finished run's resume
        executor = self._executing.enter_context(opened(request))
        self._lock.workers = executor.workers
        placement = executor.placement
        cores = None if placement.gpus else placement.cpus
        first_cores = (began and began.cores) or cores
        self._replace({DEVICE: record(placement.device), CORES: record(first_cores)})
        self._progress["placement"] = str(placement)
        self._save_progress()
        is_alone = in_process and self.needs.threads == 1
        placed = f"{'This process' if is_alone else 'Each worker'} gets {placement}"
        if cores not in (None, first_cores):
            placed += f", and had {first_cores} when this run began, which may change the rounding"
        elif began and began.device == placement.device:
            placed += ", as when this run began"
        self._bars.say(placed)
        log.info("%s", placed)
        return executor

    def _work_through(self, backlog: Backlog) -> None:
        expected = sum(admitted.left.count(1) for admitted in self._admitted.values())
        for outcome in self._executor.outcomes(backlog, expected):
            if outcome:
                self._settle(backlog, *outcome)
            self._await_receipts(leaving=4 * CONNECTIONS)
        self._await_receipts(leaving=0)
        self._notify(None)

    def _clear_partial_shards(self) -> None:
        """Of the shards that now have a receipt."""
        for name, number in partial_shards(self.store):
            if name in self._admitted and self._admitted[name].left[number : number + 1] == b"\0":
                self._lock.confirm()
                self.store.delete_all(f"{PARTIAL}/{name}/{number}")

    def _carried(self, name: str) -> set[str]:
        """The fingerprints in a unit's receipts."""
        receipts = (read_receipt(self.store, name, number) for number in receipt_numbers(self.store, name))
        return {receipt.identity for receipt in receipts if receipt}

    def _fingerprints(self, identity: Identity) -> set[str]:
        return {fingerprint(identity), fingerprint(self.keys.downgraded(identity))}

    def _continues(self, stored: StoredUnit, identity: Identity) -> bool:
        """A format 1 unit with no finished shard is replaced, since nothing can show that its cut still holds."""
        return not stored.differences(identity) and (stored.format == FORMAT or self.started(stored.name))

    def _audited(self, unit: Unit) -> _Admitted:
        """Store a unit in the current format, and discard its damaged shards."""
        found = self.unit(unit.name)
        if not found or not self._continues(found, unit.identity):
            stored = StoredUnit(unit.name, unit.identity, unit.about, [], self.fingerprint(unit.name, unit.identity))
        elif found.format < FORMAT:
            stored = replace(found, identity=unit.identity, format=FORMAT, unrecorded=())
        else:
            stored = found
        stored = stored.grown_to(unit)
        self._lock.confirm()
        if stored is not found:
            stored.save(self.store)
        left = bytearray(1 for _ in stored.shards(unit.size))
        for shard, damage in self.audit(stored, unit.size, every_byte=not self._had_ended):
            left[shard.number] = bool(damage)
            if damage:
                of_run = {"run": str(self.store)}  # on S3 this is another thread than the log's
                log.warning("Redoing shard %d of %s: %s", shard.number, unit.name, "; ".join(damage), extra=of_run)
                self._discard_shard(unit.name, shard.number)
        return _Admitted(stored, left)

    def _discard_shard(self, name: str, number: int) -> None:
        receipt = read_receipt(self.store, name, number)
        self._delete([receipt_key(name, number), versions_key(name, number), *(receipt.files if receipt else ())])

    def _settle(self, backlog: Backlog, unit: Unit, shard: Shard, outcome: Any) -> None:
        if not isinstance(outcome, Written):
            self._fail(backlog, unit, outcome.message, outcome.traceback)
        elif outcome.clashes:
            self._delete(outcome.clashes)
            if not backlog.retry(unit, shard, f"an earlier attempt left another {outcome.clashes[0]}"):
                self._fail(backlog, unit, f"something else keeps writing {outcome.clashes[0]}", "")
        else:
            self._finish(unit, shard, outcome)
            self._bars.advance(unit.bar or unit.group, unit.name)
            if self._admitted[unit.name].left.rfind(1) < 0:  # from the end, where those to do are
                log.info("%s is finished", unit.name)

    def _finish(self, unit: Unit, shard: Shard, written: Written) -> None:
        admitted = self._admitted[unit.name]
        self._lock.confirm()
        self._receipts.append(self._receipt_writers.submit(store_receipt, self.store, admitted.stored, shard, written))
        admitted.left[shard.number] = 0

    def _await_receipts(self, leaving: int) -> None:
        while self._receipts and (len(self._receipts) > leaving or self._receipts[0].done()):
            self._receipts.popleft().result()

    def _fail(self, backlog: Backlog, unit: Unit, message: str, traceback: str) -> None:
        entry = self._progress["units"][unit.name]
        if not entry["error"]:
            log.error("%s failed: %s", unit.name, message)
            backlog.drop(unit)
            entry["error"] = message
            self._replace({f"{ERRORS}/{unit.name}.txt": f"{message}\n\n{traceback}".encode(errors="replace")})
            self._save_progress()

    def _notify(self, notice: str | None) -> None:
        if notice != self._progress.get("notice"):
            self._progress["notice"] = notice
            self._save_progress()
            if notice:
                self._bars.say(notice)

    def _delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._lock.confirm()
            self.store.delete(key)

    def _replace(self, files: Mapping[str, bytes]) -> None:
        self._lock.confirm()
        self.store.write_each(lambda key: self.store.get(key) == files[key] or self.store.put(key, files[key]), files)

    def _save_progress(self) -> None:
        self._replace({PROGRESS: record(self._progress)})
