"""Refuses to continue a simulation of format 1 whose numbers a fault made wrong.

Nothing stored shows stray randomness or a missed file, so some stored shards are computed again, under today's
guards, and compared with their receipts. Nothing is written.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.messages import listed
from ...cluster.receipts import Receipt, read_receipt, receipt_numbers
from ...cluster.units import StoredUnit
from ...sim.contract import received
from ...sim.task import Inputs
from ...sim.totals import Totals
from ...sim.user_model import inputs
from ...sim.user_model.randomness import NotReproducible
from ..stages.format1 import wrong_numbers
from .cells import Cell
from .experiment import Experiment
from .model_process import ModelProcess
from .trial import TooSlow, refusing, started, try_cells

MORE_SECONDS = 10  # for further shards, after the first of each unit
LONGEST_SHARD = 30  # seconds; of a longer one, only the start is run, for the guards to watch
FULL_SECONDS = 60  # after this long, each further unit gets only a glance
GLANCE_SECONDS = 0.02
_INFINITY = "OverflowError: measure '"  # how format 1 worded an infinite value


class _Shard(NamedTuple):
    unit: StoredUnit
    cell: Cell
    receipt: Receipt


def check_units(experiment: Experiment, folder: Folder, units: Sequence[tuple[StoredUnit, Cell]]) -> Inputs:
    """The inputs that the model was seen to read, which format 1 did not record."""
    shards = [_shards(folder, unit, cell) for unit, cell in units]
    read: Inputs = {}
    uncompared: list[Cell] = []
    with started(experiment, units[0][1]) as process, suppress(TooSlow):
        for unit, cell in units:
            with refusing(experiment, cell):
                _check_spelling(folder, process, unit, cell.given)
        for shard in (shard for each in shards for shard in each):
            _check_infinities(folder, shard)
        began = time.monotonic()
        for shard in _in_turn(shards):
            seconds = LONGEST_SHARD if time.monotonic() - began < FULL_SECONDS else GLANCE_SECONDS
            rows = _affordable_rows(shard, seconds)
            with refusing(experiment, shard.cell):
                read = _check_shard(experiment, folder, process, shard, rows)
            if rows < len(range(*shard.receipt.rows)) and shard.cell not in uncompared:
                uncompared.append(shard.cell)
    if uncompared:
        _check_in_two_processes(experiment, folder, uncompared)
    return read


def _shards(folder: Folder, unit: StoredUnit, cell: Cell) -> list[_Shard]:
    """The first, the last, and then those with failures before the others."""
    numbers = sorted(receipt_numbers(folder.store, unit.name))
    receipts = list(filter(None, folder.store.map(lambda n: read_receipt(folder.store, unit.name, n), numbers)))
    middle = sorted(receipts[1:-1], key=lambda receipt: not receipt.facts["outcome"]["failed"])
    return [_Shard(unit, cell, receipt) for receipt in [*receipts[:1], *receipts[1:][-1:], *middle]]


def _in_turn(shards: list[list[_Shard]]) -> Iterator[_Shard]:
    rounds = zip_longest(*shards)
    yield from filter(None, next(rounds, ()))
    deadline = time.monotonic() + MORE_SECONDS
    for shard in filter(None, (shard for each in rounds for shard in each)):
        if time.monotonic() > deadline:
            return
        yield shard


def _check_spelling(folder: Folder, process: ModelProcess, unit: StoredUnit, given: Mapping[str, object]) -> None:
    spelled = unit.about["task"]["parameters"]
    if received(process.signature(), spelled) != received(process.signature(), given):
        raise InputError(
            f"{folder.store} holds {unit.name} from rungway 0.2.0 or earlier, which gave the model the parameters "
            f"{spelled}, and the config now spells them {dict(given)}. The model can tell these apart, so their "
            "numbers must not be mixed. Restore the spelling, or choose another --out"
        )


def _check_infinities(folder: Folder, shard: _Shard) -> None:
    outcome = Totals.from_json(shard.receipt.facts["outcome"])
    if outcome.first_error and outcome.first_error["message"].startswith(_INFINITY) and len(outcome.measures) > 1:
        raise _dropped(folder, shard.unit)


def _check_in_two_processes(experiment: Experiment, folder: Folder, cells: Sequence[Cell]) -> None:
    """The trial shows draws at import, where no whole shard could be compared with its receipt."""
    try:
        try_cells(experiment, cells)
    except InputError as problem:
        if isinstance(problem.__context__, NotReproducible):
            raise wrong_numbers(folder, "replications", str(problem)) from None
        raise


def _affordable_rows(shard: _Shard, seconds: float) -> int:
    pace = shard.unit.about["pace"]
    return pace["block"] * math.ceil(seconds / max(pace["seconds"], 1e-9) / pace["block"])


def _check_shard(experiment: Experiment, folder: Folder, process: ModelProcess, shard: _Shard, rows: int) -> Inputs:
    unit, cell, receipt = shard
    start, stop = (unit.about["task"]["first"] + row for row in receipt.rows)
    try:
        computed = process.run(experiment.task(cell), start, min(stop, start + rows))
    except NotReproducible as problem:
        raise wrong_numbers(folder, unit.name, f"the model has randomness that is not from `rng` ({problem})") from None
    now = computed.outcome
    if now.infinite and len(now.measures) > 1:
        raise _dropped(folder, unit)
    missed = _missed_files(experiment, folder, unit, computed.inputs)
    comparable = now.replications == stop - start
    if comparable and _agree(Totals.from_json(receipt.facts["outcome"]), now):
        return computed.inputs
    read = [inputs.described(key) for key, was in computed.inputs.items() if was not in (None, inputs.ABSENT)]
    if missed:
        raise wrong_numbers(folder, unit.name, f"the model seeks {listed(missed, 4)}, which it did not find then")
    if not comparable:
        return computed.inputs
    cause = (
        "the model draws without a seed at import or in scikit-learn, depends on the order of a set, "
        "or had its parameters respelled"
    )
    if read:
        cause = f"a change to {listed(read, 4)}; or {cause}"
    problem = f"replications {start} to {stop - 1} now give other values. The likely cause: {cause}"
    if (then := receipt.facts["numpy"]) != np.__version__:
        raise InputError(
            f"{folder.store} holds {unit.name} from rungway 0.2.0 or earlier, and {problem}. Then these numbers are "
            f"wrong, unless NumPy {np.__version__} draws otherwise than {then}, which made them. Install that version "
            "to tell, or run again with another --out"
        )
    raise wrong_numbers(folder, unit.name, problem)


def _missed_files(experiment: Experiment, folder: Folder, unit: StoredUnit, read: Inputs) -> list[str]:
    """What the model seeks beside itself and was not shipped. One that was, as a dotfile, may not have changed."""
    now = replace(experiment, inputs=read).shipped_checksums if read else {}
    for name, checksum in now.items():
        if unit.identity.get(f"file:{name}", checksum) != checksum:
            raise InputError(
                f"{folder.store} already holds {unit.name}, and the file {name} has changed since. "
                "Restore it, or choose another --out"
            )
    return [name for name in now if f"file:{name}" not in unit.identity and not name.endswith("/")]


def _agree(stored: Totals, now: Totals) -> bool:
    """Up to the rounding of another processor."""
    for name in {**stored.measures, **now.measures}:
        before = stored.tally(name)
        after = now.tally(name)
        tolerance = 1e-6 * math.sqrt(before.squares / max(before.n, 1)) + 1e-12
        if before.n != after.n or abs((before.mean or 0) - (after.mean or 0)) > tolerance:
            return False
    return True


def _dropped(folder: Folder, unit: StoredUnit) -> InputError:
    return wrong_numbers(folder, unit.name, "an infinite value dropped its replication's other measures, biasing them")
