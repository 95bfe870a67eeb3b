"""The worker: replications in, exact sums out."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...cluster.storage import Store, digest, fingerprint
from ...cluster.units import Output, Shard
from ...sim.catalog import BUILT_INS
from ...sim.tally import Tally
from .contract import RESERVED
from .models import Chunk, Model, batched_model, function_model, kernel_model
from .outcome import Outcome
from .user_code import BadModel, UserCode


@dataclass(frozen=True)
class Task:
    """All that a worker needs to compute one cell. It is stored with the unit, for `replay`."""

    model: str  # a built-in, or FILE:FUNCTION with a file of `code`
    code: Mapping[str, str]  # the digest of each file, by name
    parameters: Mapping[str, Any]
    key: int
    batch_size: int
    first: int = 0  # the replication that is the unit's row 0
    values: str | None = None  # the folder for each replication's values


def code_key(checksum: str) -> str:
    return f"job/code/{checksum}"


def stored_code(task: Task, store: Store) -> dict[str, bytes]:
    files = {name: store.get(code_key(checksum)) for name, checksum in task.code.items()}
    for name, data in files.items():
        if data is None or digest(data) != task.code[name]:
            raise BadModel(f"the stored copy of {name} is damaged; the same `rungway run` restores it")
    return {name: data or b"" for name, data in files.items()}


def user_code(task: Task, files: Mapping[str, bytes]) -> UserCode:
    file, _, function = task.model.rpartition(":")
    return UserCode(files, file, function)


@contextmanager
def ready(task: Task, code: UserCode | None) -> Iterator[Model]:
    """The task's model, with its parameters filled in."""
    if code:
        with code.active() as function:
            yield function_model(function, task.parameters, task.batch_size)
        return
    built_in = BUILT_INS[task.model]
    p = built_in.parameters(**task.parameters)
    if built_in.batch:
        yield batched_model(partial(built_in.simulate, p=p), built_in.batch)
    else:
        yield kernel_model(partial(built_in.simulate, p))


class Replicator:
    def __init__(self) -> None:
        self._code: dict[str, UserCode] = {}

    def run(self, task: Task, shard: Shard, store: Store) -> Output:
        version = fingerprint([task.model, task.code])
        if task.code and version not in self._code:
            self._code[version] = user_code(task, stored_code(task, store))
        code, outcome, kept = self._code.get(version), Outcome(), []
        with ready(task, code) as model:
            for chunk in model(task.key, task.first + shard.start, task.first + shard.stop):
                outcome += _outcome(chunk, code.describe if code else repr)
                kept += [chunk] if task.values else []
        files = {f"{task.values}/{shard.start:013}.parquet": _parquet(kept, list(outcome.measures))} if kept else {}
        return Output(files, {"outcome": outcome.to_json(), "numpy": np.__version__})


def _outcome(chunk: Chunk, describe: Callable[[BaseException], str]) -> Outcome:
    error = None
    if chunk.first_error is not None:
        error = {"replication": chunk.start + int(chunk.failed.argmax()), "message": describe(chunk.first_error)}
    measures = {name: Tally.of(values) for name, values in chunk.values.items()}
    return Outcome(len(chunk.failed), int(chunk.failed.sum()), measures, error)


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
