"""Trying a user's model from the driver, so that a mistake is named before any worker starts."""

import inspect
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from ...cluster.errors import InputError
from ...cluster.machine import actor_environment
from ...cluster.messages import hint, listed, warn
from ...sim.contract import BadModel, arguments_for, is_batched
from ...sim.performance import UNNAMED, judged_methods, misnamed
from ...sim.replications import Chunk, difference
from ...sim.task import CellTask, Inputs
from ...sim.user_model.code import FILES_ADVICE
from ...sim.user_model.global_generators import SAME_SEEDS
from ...sim.user_model.randomness import NotReproducible, changed_message
from ...sim.user_model.server import Computed
from .cells import Cell, described
from .experiment import Experiment
from .model_process import ModelProcess, Running

BLOCKS = 32  # enough for a true-or-false measure to betray randomness from elsewhere
FIRST_CELL_SECONDS = 0.25
ALL_CELLS_SECONDS = 5.0  # later cells are then checked against the signature only
BLOCK_SECONDS = 30  # a slower block is left to the workers, since it may be slow and may be endless

Seen = list[tuple[Cell, list[Chunk]]]


@dataclass(frozen=True)
class Pace:
    """Replications in a block, and roughly the seconds that one replication takes."""

    block: int
    seconds: float


class TooSlow(Exception):
    """The driver has stopped waiting for a block."""

    def __init__(self, message: str, stuck: bool) -> None:
        super().__init__(message)
        self.stuck = stuck  # whether others of its cell were far quicker


@dataclass
class Tried:
    signature: inspect.Signature
    paces: dict[str, Pace] = field(default_factory=dict)  # by the cell's name
    inputs: Inputs = field(default_factory=dict)
    unfinished: TooSlow | None = None


def try_cells(experiment: Experiment, cells: Sequence[Cell], spare: list[ModelProcess] | None = None) -> Tried:
    """A replication that raises is no mistake: the run will count it. `spare` is left a process fit for a worker."""
    environment = {} if spare is None else actor_environment()
    with ExitStack() as first, ExitStack() as second:
        process = first.enter_context(started(experiment, cells[0], 0, environment))
        other = second.enter_context(started(experiment, cells[0], 1, environment))
        with refusing(experiment):
            tried = Tried(process.signature())
        for cell in cells:
            with refusing(experiment, cell):
                arguments_for(tried.signature, cell.given)
        block = experiment.spec.batch_size if is_batched(tried.signature) else 1
        pace = Pace(block, BLOCK_SECONDS / block)
        seen: Seen = []
        try:
            for cell, computed in _first_looks(experiment, process, cells, block):
                pace = Pace(block, computed.seconds / computed.outcome.replications)
                tried.paces[cell.name] = pace
                tried.inputs = computed.inputs
                seen.append((cell, [_first_rows(computed.chunks[0])] if seen else computed.chunks))
            _compare_in_whole_folder(experiment, other, seen, block)
        except TooSlow as slow:
            tried.unfinished = slow
            warn(f"The trial is cut short: {slow}")
        if spare is not None and not tried.unfinished:
            first.pop_all()
            spare.append(process)
    tried.paces = {cell.name: tried.paces.get(cell.name, pace) for cell in cells}
    return tried


def model_signature(experiment: Experiment) -> inspect.Signature:
    with started(experiment, experiment.spec.cells[0]) as process, refusing(experiment):
        return process.signature()


def started(
    experiment: Experiment, cell: Cell, import_seed: int = 0, environment: Mapping[str, str] | None = None
) -> ModelProcess:
    """The model in a process that names a block which is taking long, and raises TooSlow in the end."""
    notices = set()

    def on_wait(running: Running) -> None:
        if running.seconds >= BLOCK_SECONDS and running.replication is not None:
            verdict = "far longer than those before it took" if running.is_stuck else "so it is slow or stuck"
            state = f"had not finished after {BLOCK_SECONDS} seconds, {verdict}"
            raise TooSlow(running.described(state, experiment.config) + process.stack(), running.is_stuck)
        if running.is_overdue and (notice := running.notice(experiment.config)) not in notices:
            notices.add(notice)
            warn(f"Trying the model: {notice}")

    process = ModelProcess(experiment.task(cell), experiment.shipped, experiment.config, import_seed, environment)
    process.on_wait = on_wait
    return process


@contextmanager
def refusing(experiment: Experiment, cell: Cell | None = None) -> Iterator[None]:
    try:
        yield
    except (BadModel, MemoryError) as problem:
        where = f", in the cell {described(cell.given)}" if cell and cell.given else ""
        raise InputError(f"{experiment.config}: model: {experiment.spec.model}{where}: {problem}") from None


def _first_looks(
    experiment: Experiment, process: ModelProcess, cells: Sequence[Cell], block: int
) -> Iterator[tuple[Cell, Computed]]:
    deadline = math.inf
    for cell in cells:
        if time.monotonic() > deadline:
            return
        with refusing(experiment, cell):
            computed = _first_look(process, experiment.task(cell), block, BLOCKS if cell is cells[0] else 1)
            _check(experiment, computed)
        yield cell, computed
        deadline = min(deadline, time.monotonic() + ALL_CELLS_SECONDS)


def _first_rows(chunk: Chunk) -> Chunk:
    """Few enough to keep for every cell."""
    values = {name: column[:BLOCKS].copy() for name, column in chunk.values.items()}
    return Chunk(chunk.start, values, chunk.failed[:BLOCKS].copy())


def _first_look(process: ModelProcess, task: CellTask, block: int, most: int) -> Computed:
    """Up to `most` blocks. If that is several, they are run again, and timed then, since the first may compile."""
    computed = process.run(task, 0, block, keep=True)
    if most == 1:
        return computed
    chunks = computed.chunks
    seconds = computed.seconds
    while len(chunks) < most:
        may_have_one_seed = computed.seeds and len(chunks) < SAME_SEEDS
        if seconds >= (BLOCK_SECONDS if may_have_one_seed else FIRST_CELL_SECONDS):
            break
        computed = process.run(task, len(chunks) * block, (len(chunks) + 1) * block, keep=True)
        chunks += computed.chunks
        seconds += computed.seconds
    return _compare(chunks, process, task, "again")


def _compare_in_whole_folder(experiment: Experiment, other: ModelProcess, seen: Seen, block: int) -> None:
    """Nothing sees what C code or another process seeks, but its absence from the private copy changes the values."""
    unshipped = experiment.unshipped()
    other.add_files(unshipped)
    try:
        _compare_cells(experiment, other, seen, block)
    except InputError as problem:
        if not unshipped:
            raise
        with started(experiment, seen[0][0], import_seed=1) as plain:
            _compare_cells(experiment, plain, seen, block)
        if isinstance(problem.__context__, NotReproducible):
            with refusing(experiment):
                raise BadModel(
                    "it gives other values when the rest of its folder is there, so C code or another process reads "
                    f"files that would not be shipped{FILES_ADVICE}"
                ) from None


def _compare_cells(experiment: Experiment, other: ModelProcess, seen: Seen, block: int) -> None:
    """In another order, to show what one cell or replication leaves for the next."""
    for cell, chunks in reversed(seen):
        with refusing(experiment, cell):
            if cell is seen[0][0]:
                other.run(experiment.task(cell), block, 2 * block)
            _compare(chunks, other, experiment.task(cell), "in another process")


def _compare(chunks: list[Chunk], process: ModelProcess, task: CellTask, how: str) -> Computed:
    """The same streams must give the same values. `chunks` are blocks, or as `process` will cut them."""
    again = process.run(task, 0, chunks[-1].start + len(chunks[-1].failed), keep=True)
    for chunk in chunks:
        holder = next(each for each in reversed(again.chunks) if each.start <= chunk.start)
        if differs := difference(holder, chunk):
            raise NotReproducible(changed_message(differs, how))
    return again


def _check(experiment: Experiment, computed: Computed) -> None:
    if computed.missing_file and computed.outcome.first_error:
        raise BadModel(f"it raised {computed.outcome.first_error['message']}{FILES_ADVICE}")
    known = list(computed.outcome.measures)
    silent = [method for method in computed.outcome.methods if not any(x.startswith(f"{method}.") for x in known)]
    if known and experiment.spec.performance:
        _check_methods(experiment.spec.performance.reference, [*judged_methods(known), *silent], known)
    for name in experiment.spec.watched if known else ():
        if name not in known and name.rpartition(".")[0] not in silent:
            raise BadModel(
                f"it returned no measure '{name}', which {experiment.spec.watched[name][0]} needs; {hint(name, known)}"
            )


def _check_methods(reference: str | None, methods: list[str], measures: list[str]) -> None:
    for name, proper in misnamed(measures):
        if (name.rpartition(".")[0] or UNNAMED) in methods:
            raise BadModel(
                f"`performance` would pass over its measure '{name}'; call it `{proper}` if that is what it is"
            )
    if not methods:
        raise BadModel(
            "`performance` needs a method that gives `estimate`, `low` and `high`, or `p`, as in "
            f"{{'ml': {{'estimate': b, 'se': se}}}}, and it returned {listed(measures)}"
        )
    if reference is not None and reference not in methods:
        raise BadModel(f"it has no method '{reference}', the `reference` of `performance`; {hint(reference, methods)}")
