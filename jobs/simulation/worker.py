"""The worker: replications in, exact sums out."""

import io
import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from ...cluster.progress import progress
from ...cluster.storage import Store, digest, fingerprint
from ...cluster.units import Output, Shard
from ...sim.catalog import BUILT_INS
from ...sim.contract import RESERVED, BadModel
from ...sim.replications import Chunk, Model, batched_model, kernel_model
from ...sim.task import CellTask
from ...sim.totals import Totals
from ...sim.user_model.server import Computed
from .model_process import Crashed, ModelProcess, Running

ATTEMPTS = 3  # at a shard whose process ends, which may be the machine's doing
MOST_STALLS = 30  # a replication may take this many times --stall, like a stalled shard's attempts
REPEATED_INPUTS = 100  # every receipt names this many, and a later one is named once for each cell

log = logging.getLogger(__name__)


def code_key(checksum: str) -> str:
    return f"job/code/{checksum}"


def stored_code(task: CellTask, store: Store) -> dict[str, bytes]:
    files = {name: store.get(code_key(checksum)) for name, checksum in task.code.items()}
    for name, data in files.items():
        if data is None or digest(data) != task.code[name]:
            raise BadModel(f"the stored copy of {name} is damaged; the same `rungway run` restores it")
    return {name: data or b"" for name, data in files.items()}


def built_in_model(task: CellTask) -> Model:
    built_in = BUILT_INS[task.model]
    p = built_in.parameters(**task.parameters)
    if built_in.batch:
        return batched_model(partial(built_in.simulate, p=p), built_in.batch)
    return kernel_model(partial(built_in.simulate, p))


class NeverFinished(BadModel):
    """A replication has not finished in the time allowed."""


class Replicator:
    def __init__(self, stall: float, spare: list[ModelProcess] | None = None) -> None:
        """`spare` holds processes that have the run's model already, for whichever worker asks first."""
        self._spare = [] if spare is None else spare
        self._interrupted = False
        self._most_seconds = MOST_STALLS * stall
        self._said = ""  # the latest thing logged, which is not logged again
        self._process: ModelProcess | None = None
        self._version = ""
        self._out = ""
        self._reported: dict[str, set[str]] = {}

    def run(self, task: CellTask, shard: Shard, store: Store) -> Output:
        start = task.first + shard.start
        stop = task.first + shard.stop
        computed = self._run_own(task, start, stop, store) if task.code else _run_built_in(task, start, stop)
        facts = {"outcome": computed.outcome.to_json(), "numpy": np.__version__}
        if computed.inputs:
            reported = self._reported.setdefault(task.cell, set())
            named = [key for at, key in enumerate(computed.inputs) if at < REPEATED_INPUTS or key not in reported]
            facts["inputs"] = {key: computed.inputs[key] for key in named}
            reported.update(named)
        if not task.values:
            return Output({}, facts)
        values = _parquet(computed.chunks, list(computed.outcome.measures))
        return Output({f"{task.values}/{shard.start:013}.parquet": values}, facts)

    def _on_wait(self, running: Running) -> None:
        """A replication counts as progress until it is far slower than those before it."""
        if self._interrupted:
            raise BadModel("the run was interrupted")
        if running.is_overdue:
            self._say(log.warning, running.notice(self._out))
        elif running.slowest is None:
            self._say(progress.info, f"running {running.what}")
        else:
            progress.debug("running %s", running.what)
        may_be_endless = running.slowest is None or running.is_overdue
        if self._process and may_be_endless and running.seconds > self._most_seconds:
            state = (
                f"had not finished after {self._most_seconds:,.0f} seconds. If the model is only slow, raise --stall"
            )
            raise NeverFinished(running.described(state, self._out) + self._process.stack())

    def _say(self, to: Callable[..., None], text: str) -> None:
        if text != self._said:
            to("%s", text)
        self._said = text

    def _run_own(self, task: CellTask, start: int, stop: int, store: Store, attempt: int = 1) -> Computed:
        version = fingerprint([task.model, task.code])
        if version != self._version:
            self.close()
        if self._process is None:
            try:
                self._process = self._spare.pop()
            except IndexError:
                self._process = ModelProcess(task, stored_code(task, store), store)
            self._process.source = store
            self._process.on_wait = self._on_wait
            self._version = version
            self._out = str(store)
        try:
            return self._process.run(task, start, stop, keep=bool(task.values))
        except Crashed as crash:
            self.close()
            if attempt == ATTEMPTS:
                raise
            log.warning("Retrying in a new process (%d of %d strikes): %s", attempt, ATTEMPTS, crash)
        except (BadModel, MemoryError):
            self.close()  # so that no other cell inherits its state
            raise
        return self._run_own(task, start, stop, store, attempt + 1)

    def interrupt(self) -> None:
        """Another thread ends the shard that is running."""
        self._interrupted = True

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process = None


def _run_built_in(task: CellTask, start: int, stop: int) -> Computed:
    computed = Computed()
    for chunk in built_in_model(task)(task.key, start, stop):
        computed.outcome += Totals.of(chunk, repr)
        if task.values:
            computed.chunks.append(chunk)
    return computed


def _parquet(chunks: list[Chunk], measures: list[str]) -> bytes:
    import pyarrow as pa  # most runs keep no values
    import pyarrow.parquet

    failed = np.concatenate([chunk.failed for chunk in chunks])
    columns = dict(zip(RESERVED, [chunks[0].start + np.arange(len(failed)), failed], strict=True))
    for name in measures:
        columns[name] = np.concatenate([each.values.get(name, np.full(len(each.failed), np.nan)) for each in chunks])
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file)
    return file.getvalue()
