"""One replication again, in this process."""

import contextlib
import pdb
import sys
import traceback
from pathlib import Path

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.units import unit_names
from ..identities import KEYS
from ..results import plain
from ..specs import hint
from .bundle import bundle
from .spec import MOST_REPLICATIONS
from .user_code import BadModel
from .worker import Task, ready, stored_code, user_code


def replay(
    out: str | Path, cell: str, replication: int, *, code: str | Path | None = None, debug: bool = False
) -> dict[str, float | None]:
    """A replication's measures. If it fails again, WorkFailed holds the traceback and has the error as its cause.

    It runs the stored copy of a user's model, or else the edited file `code`. `debug` opens pdb where it fails.
    """
    folder = Folder(out, KEYS)
    task = _task(folder, cell)
    if not 0 <= replication <= MOST_REPLICATIONS:
        raise InputError(f"replication {replication} does not exist; they are numbered from 0")
    if code and not task.code:
        raise InputError(f"--code: {cell} is a cell of the built-in {task.model}; leave --code out")
    try:
        files = stored_code(task, folder.store)
        if code:
            edited = bundle(Path("--code"), Path(code), [])
            files |= edited | {task.model.rpartition(":")[0]: edited[Path(code).name]}
        loaded = user_code(task, files) if files else None
        with contextlib.redirect_stdout(sys.stderr), ready(task, loaded) as model:
            (chunk,) = model(task.key, replication, replication + 1)
            if (error := chunk.first_error) is None:
                return plain({name: values[0] for name, values in chunk.values.items()})
            text = loaded.traceback(error) if loaded else "".join(traceback.format_exception(error))
            if debug and error.__traceback__:
                print(text)
                pdb.post_mortem(error.__traceback__)
    except (BadModel, ImportError) as problem:
        raise InputError(f"{code or task.model}: {problem}") from None
    raise WorkFailed(f"replication {replication} of {cell} failed\n{text.rstrip()}") from error


def _task(folder: Folder, cell: str) -> Task:
    if (kind := folder.require_run()) != "simulation":
        raise InputError(f"{folder.store} holds a {kind} run; give the --out of a simulation")
    names = unit_names(folder.store)
    for name in (name for name in names if name == cell or name.rpartition(".")[0] == cell):
        if unit := folder.unit(name):
            return Task(**unit.about["task"])
    raise InputError(f"{folder.store} has no cell '{cell}'; {hint(cell, names[:50]) if names else 'run it first'}")
