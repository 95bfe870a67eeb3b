"""One replication again."""

import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.messages import hint, warn
from ...cluster.scratch import scratch_folder
from ...cluster.units import unit_names
from ...sim.contract import BadModel
from ...sim.methods import Caller
from ...sim.problems import ERROR
from ...sim.replications import Chunk, Model, function_model
from ...sim.streams import generators
from ...sim.task import CellTask
from ...sim.user_model.code import UserCode, traceback_text
from ..reports.result import plain
from ..stages.identity_keys import KEYS
from .cells import Cell
from .experiment import Experiment, load_experiment
from .model_files import model_files
from .model_process import Crashed, ModelProcess, Running
from .spec import MOST_REPLICATIONS
from .worker import built_in_model, stored_code

Replayed = tuple[Chunk, Mapping[str, str]]
"""The replication, and the traceback of each method that raised, with that of the whole call under ""."""


def replay(
    out: str | Path, cell: str, replication: int, *, code: str | Path | None = None, debug: bool = False
) -> dict[str, float | None]:
    """A replication's measures. If it fails again, WorkFailed holds the traceback.

    `out` is a run folder, whose stored copy of a user's model is run, or a config. `code` is an edited file to run
    instead. `debug` opens pdb where it fails.
    """
    try:
        task, files = _configured(Path(out), cell) if Path(out).is_file() else _stored(Folder(out, KEYS), cell)
    except BadModel as problem:
        raise InputError(f"{out}: {problem}") from None
    if code and not task.code:
        raise InputError(f"--code: {cell} is a cell of the built-in {task.model}; leave --code out")
    if code:
        edited = model_files(Path("--code"), Path(code), [])
        files = {**files, **edited, task.model.rpartition(":")[0]: edited[Path(code).name]}
    return _replay(task, files, replication, out, debug, code or task.model)


def replay_task(
    experiment: Experiment, cell: Cell, replication: int, function: Callable[..., Any] | None, debug: bool
) -> dict[str, float | None]:
    """A `function` runs in this process, where a notebook has its source."""
    task = replace(experiment.task(cell), cell=cell.name)
    return _replay(task, experiment.shipped, replication, experiment.config, debug, task.model, function)


def _replay(
    task: CellTask,
    files: Mapping[str, bytes],
    replication: int,
    source: str | Path,
    debug: bool,
    model_name: str | Path,
    function: Callable[..., Any] | None = None,
) -> dict[str, float | None]:
    if not 0 <= replication <= MOST_REPLICATIONS:
        raise InputError(f"replication {replication} does not exist; they are numbered from 0")
    try:
        if function:
            model = function_model(function, task.parameters, task.batch_size, generators, Caller())
            replayed = _here(model, task, replication, None, debug)
        elif not files:
            replayed = _here(built_in_model(task), task, replication, None, debug)
        elif debug:
            replayed = _debugged(task, files, replication)
        else:
            replayed = _apart(task, files, replication, source)
    except Crashed as crash:
        raise WorkFailed(str(crash)) from None
    except (BadModel, ImportError, MemoryError) as problem:
        raise InputError(f"{model_name}: {problem}") from None
    return _measures(task.cell, *replayed)


def _measures(cell: str, chunk: Chunk, tracebacks: Mapping[str, str]) -> dict[str, float | None]:
    """What went wrong in a replication that still gave measures goes to standard error."""
    for problem in chunk.problems:
        if problem.kind.type != ERROR:
            warn(f"{problem.kind.method or 'The model'}, {problem.kind.type}: {problem.message}")
    for method in filter(None, tracebacks):
        warn(f"{method} failed\n{tracebacks[method].rstrip()}")
    if "" in tracebacks:
        raise WorkFailed(f"replication {chunk.start} of {cell} failed\n{tracebacks[''].rstrip()}")
    return plain({name: column[0] for name, column in chunk.values.items()})


def _apart(task: CellTask, files: Mapping[str, bytes], replication: int, out: str | Path) -> Replayed:
    """In a process like a worker's, which says where the model is if it takes long."""
    notices = set()

    def on_wait(running: Running) -> None:
        if running.is_overdue and (notice := running.notice(out)) not in notices:
            notices.add(notice)
            warn(f"Still running after {running.seconds:.0f} seconds, in:{process.stack()}")

    with ModelProcess(task, files, out) as process:
        process.on_wait = on_wait
        computed = process.run(task, replication, replication + 1, keep=True, guarded=False)
    return computed.chunks[0], computed.tracebacks


def _debugged(task: CellTask, files: Mapping[str, bytes], replication: int) -> Replayed:
    """In this process, which has the terminal."""
    with scratch_folder() as root:
        code = UserCode(files, task.model, root)
        with redirect_stdout(sys.stderr), code.active():
            model = function_model(code.load(), task.parameters, task.batch_size, generators, Caller())
            return _here(model, task, replication, code, debug=True)


def _here(model: Model, task: CellTask, replication: int, code: UserCode | None, debug: bool) -> Replayed:
    (chunk,) = model(task.key, replication, replication + 1)
    tracebacks = {}
    for method, error in chunk.errors.items():
        tracebacks[method] = code.traceback(error) if code else traceback_text(error, error.__traceback__)
        if debug and error.__traceback__:
            import pdb

            warn(tracebacks[method])
            pdb.post_mortem(error.__traceback__)
    return chunk, tracebacks


def _stored(folder: Folder, cell: str) -> tuple[CellTask, Mapping[str, bytes]]:
    if (kind := folder.require_run()) != "simulation":
        raise InputError(f"{folder.store} holds a {kind} run; give the --out of a simulation")
    names = unit_names(folder.store)
    for name in (name for name in names if name == cell or name.rpartition(".")[0] == cell):
        if unit := folder.unit(name):
            task = replace(CellTask(**unit.about["task"]), cell=cell)
            return task, stored_code(task, folder.store)
    raise InputError(f"{folder.store} has no cell '{cell}'; {hint(cell, names[:50]) if names else 'run it first'}")


def _configured(config: Path, cell: str) -> tuple[CellTask, Mapping[str, bytes]]:
    experiment = load_experiment(config)
    cells = {each.name: each for each in experiment.spec.tried}
    if cell not in cells:
        raise InputError(f"{config} has no cell '{cell}'; {hint(cell, list(cells)[:50])}")
    return experiment.task(cells[cell]), experiment.shipped
