"""Trying a user's model on the driver, so that a mistake is named before any worker starts."""

import contextlib
import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...cluster.errors import InputError
from ..specs import hint
from .cells import Cell, described
from .experiment import Experiment
from .models import Chunk, Model, function_model, is_batched
from .user_code import BadModel, UserCode, advice
from .worker import user_code

BLOCKS = 32  # enough for a true-or-false measure to betray randomness from elsewhere
FIRST_CELL_SECONDS = 0.25
ALL_CELLS_SECONDS = 5.0  # later cells are then checked against the signature only


@dataclass(frozen=True)
class Pace:
    """Replications in a block, and roughly the seconds that one replication takes."""

    block: int
    seconds: float


def try_cells(experiment: Experiment, cells: Sequence[Cell]) -> dict[str, Pace]:
    """Each cell's pace, by name. A replication that raises is no mistake: the run will count it."""
    code, cell = user_code(experiment.task(cells[0]), experiment.files), None
    try:
        with contextlib.redirect_stdout(sys.stderr), code.active() as function:
            paces: dict[str, Pace] = {}
            pace, deadline = Pace(experiment.spec.batch_size if is_batched(function) else 1, 0), math.inf
            for cell in cells:
                task = experiment.task(cell)
                model = function_model(function, task.parameters, task.batch_size)
                if time.monotonic() < deadline:
                    chunks, pace = _twice(model, task.key, pace.block) if not paces else _once(model, task.key, pace)
                    _check(experiment, code, chunks)
                    deadline = min(deadline, time.monotonic() + ALL_CELLS_SECONDS)
                paces[cell.name] = pace
            return paces
    except (BadModel, ImportError, MemoryError) as error:
        problem = error if isinstance(error, BadModel) else f"it raised {code.describe(error)}{advice(error)}"
        where = f", in the cell {described(cell.given)}" if cell and cell.given else ""
        raise InputError(f"{experiment.config}: model: {experiment.spec.model}{where}: {problem}") from None


def _once(model: Model, key: int, pace: Pace, blocks: int = 1) -> tuple[list[Chunk], Pace]:
    began = time.perf_counter()
    chunks = list(model(key, 0, blocks * pace.block))
    return chunks, Pace(pace.block, (time.perf_counter() - began) / (blocks * pace.block))


def _twice(model: Model, key: int, block: int) -> tuple[list[Chunk], Pace]:
    """The same streams must give the same values. The second pass is timed, since the first may compile."""
    first: list[Chunk] = []
    began = time.perf_counter()
    while len(first) < BLOCKS and time.perf_counter() - began < FIRST_CELL_SECONDS:
        first += model(key, len(first) * block, (len(first) + 1) * block)
    second, pace = _once(model, key, Pace(block, 0), len(first))
    for name in {name for chunk in [*first, *second] for name in chunk.values}:
        if not np.allclose(_column(first, name), _column(second, name), rtol=1e-9, atol=0, equal_nan=True):
            raise BadModel(
                f"measure '{name}' changed when the same stream was run again, so no result could be reproduced. "
                "Draw every random number from `rng` (for scipy, pass random_state=rng), and keep nothing between calls"
            )
    return second, pace


def _column(chunks: list[Chunk], name: str) -> np.ndarray:
    return np.concatenate([chunk.values.get(name, np.full(len(chunk.failed), np.nan)) for chunk in chunks])


def _check(experiment: Experiment, code: UserCode, chunks: list[Chunk]) -> None:
    for error in (chunk.first_error for chunk in chunks):
        if isinstance(error, FileNotFoundError):
            raise BadModel(f"it raised {code.describe(error)}{advice(error)}")
    known = list({name: None for chunk in chunks for name in chunk.values})
    for name in experiment.spec.watched if known else ():
        if name not in known:
            raise BadModel(
                f"it returned no measure '{name}', which {experiment.spec.watched[name][0]} needs; {hint(name, known)}"
            )
