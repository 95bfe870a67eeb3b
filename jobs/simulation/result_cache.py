"""What the first n replications of a cell came to, read from receipts, and which units would supply them."""

import inspect
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.units import Identity, StoredUnit, Unit
from ...sim.catalog import BUILT_INS
from ...sim.contract import received
from ...sim.task import Inputs
from ...sim.totals import Totals
from .cells import Cell
from .experiment import Experiment
from .known_inputs import agreed, check_reached
from .model_process import ModelProcess
from .trial import Pace, TooSlow, model_signature, refusing, try_cells

SHARD_SECONDS = 0.5
USUAL_MOST_SHARDS = 2000  # in a cell, unless the config asks for more
MOST_SHARDS = 1_000_000
MOST_KEPT = 1_000_000  # replications in a shard that keeps its values
WITH_VALUES = ".values"


@dataclass
class MoreReplications(Exception):
    """Raised by a question that needs replications which have not been looked up yet."""

    cell: Cell
    count: int


class ResultCache:
    def __init__(self, experiment: Experiment, folder: Folder | None) -> None:
        self.experiment = experiment
        self.folder = folder
        self._outcomes: dict[tuple[str, int], Totals] = {}
        self._paces: dict[str, Pace] = {}
        self._identities: dict[str, Identity] = {}
        self._signature: inspect.Signature | None = None
        self._inputs: Inputs = {}  # of the receipts that have been read
        self.unfinished_trial: TooSlow | None = None

    def identity(self, cell: Cell) -> Identity:
        if cell.name not in self._identities:
            identity = self.experiment.identity(cell)
            self._identities[cell.name] = self._completed(cell, identity) if self.experiment.files else identity
        return self._identities[cell.name]

    def add_inputs(self, inputs: Inputs) -> None:
        """Before any unit is issued."""
        self.experiment = replace(self.experiment, inputs={**self.experiment.inputs, **inputs})

    def outcome(self, cell: Cell, count: int) -> Totals:
        if (cell.name, count) not in self._outcomes:
            raise MoreReplications(cell, count)
        return self._outcomes[cell.name, count]

    def read(self, cell: Cell, count: int) -> None:
        """Add up a cell's receipts, one at a time."""
        assert self.folder
        total = Totals()
        for name, _, size in self._pieces(cell, count):
            for _, receipt in self.folder.receipts(name, size) if self._stored(cell, name) else ():
                total += Totals.from_json(receipt.facts["outcome"])
                self._note_inputs(receipt.facts.get("inputs", {}))
        if total.replications != count:
            raise self.folder.not_finished(f"{cell.name} has {total.replications:,} of its {count:,} replications")
        self._outcomes[cell.name, count] = total

    def unit_name(self, cell: Cell) -> str:
        """A cell that keeps its values is a unit of its own, which also serves once they are no longer asked for."""
        plain = self.experiment.prefix + cell.name
        kept = self.experiment.spec.keeps_values or (
            self._stored(cell, plain + WITH_VALUES) and not self._stored(cell, plain)
        )
        return plain + WITH_VALUES if kept else plain

    def measure_paces(self, cells: Sequence[Cell], spare: list[ModelProcess] | None = None) -> None:
        """Learn how fast these cells run. A user's model is tried, unless an earlier run has tried it."""
        built_in = BUILT_INS.get(self.experiment.model)
        untried = []
        for cell in (cell for cell in cells if cell.name not in self._paces):
            if built_in:
                nanoseconds = built_in.nanoseconds(built_in.parameters(**cell.parameters))
                self._paces[cell.name] = Pace(built_in.batch or 1, nanoseconds * 1e-9)
            elif stored := self._stored(cell, self.unit_name(cell)):
                self._paces[cell.name] = Pace(**stored.about["pace"])
            else:
                untried.append(cell)
        if untried:
            tried = try_cells(self.experiment, untried, spare)
            self._paces |= tried.paces
            self._signature = tried.signature
            self.unfinished_trial = tried.unfinished
            self.add_inputs(tried.inputs)

    def borrow_pace(self, cell: Cell, like: Cell) -> None:
        """For a cell that a search reaches midway, when the model has been tried at both ends."""
        if self.experiment.model not in BUILT_INS and like.name in self._paces:
            self._paces.setdefault(cell.name, self._paces[like.name])

    def shard_size(self, cell: Cell) -> int:
        """Whole blocks, and by default about half a second of work."""
        spec = self.experiment.spec
        pace = self._paces[cell.name]
        timed = 10 ** math.floor(math.log10(SHARD_SECONDS / max(pace.seconds, 1e-8)))
        timed *= round(SHARD_SECONDS / max(pace.seconds, 1e-8) / timed)
        size = spec.shard_size or max(timed, spec.replications / USUAL_MOST_SHARDS)
        size = min(size, MOST_KEPT) if self.unit_name(cell).endswith(WITH_VALUES) else size
        return pace.block * math.ceil(size / pace.block)

    def shards(self) -> int:
        """How many shards the cells need, at most, for one pass over the grid."""
        spec = self.experiment.spec
        total = sum(math.ceil(spec.replications / self.shard_size(cell)) for cell in spec.cells)
        if total > MOST_SHARDS:
            raise InputError(
                f"{self.experiment.config}: {total:,} shards are more than the limit of {MOST_SHARDS:,}; "
                "raise shard_size or lower replications"
            )
        return total

    def most_work(self) -> tuple[int, int, float]:
        """Cells, shards and seconds of one core. With a stopping rule or a search, they are upper bounds."""
        spec = self.experiment.spec
        visits = min(spec.search.last + 1, 2 + 3 * math.ceil(math.log2(spec.search.last))) if spec.search else 1
        seconds = sum(self._paces[cell.name].seconds for cell in spec.cells) * spec.replications
        return visits * len(spec.cells), visits * self.shards(), visits * seconds

    def units(self, cell: Cell, count: int) -> Iterator[Unit]:
        for name, first, size in self._pieces(cell, count):
            keeps = name.endswith(WITH_VALUES)  # then it holds the values of the last piece too
            values = f"values/{name.removesuffix(WITH_VALUES)}" if keeps else None
            task = replace(self.experiment.task(cell), first=first, values=values)
            about = {"task": asdict(task), "pace": asdict(self._paces[cell.name])}
            identity = self.identity(cell)
            if size or keeps:
                yield Unit(name, identity, count if keeps else size, self.shard_size(cell), task, about=about)

    def _completed(self, cell: Cell, identity: Identity) -> Identity:
        """The identity of a cell of a user's model. The model is imported only for a spelling that is not stored."""
        name = self.experiment.prefix + cell.name
        units = [self.folder.unit(name + suffix) for suffix in ("", WITH_VALUES)] if self.folder else []
        for stored in filter(None, units):
            # Wildcards once took in more. Such files decide nothing, so a stored unit keeps what it says of them.
            files = (key for key in stored.identity if key.startswith("file:") and key not in identity)
            skipped = {key: stored.identity[key] for key in files if self.experiment.skips(key.removeprefix("file:"))}
            identity = {**identity, **skipped}
            as_stored = {**identity, "arguments": stored.identity.get("arguments")}
            spelled_alike = json.dumps(stored.about["task"]["parameters"]) == json.dumps(cell.given)
            if as_stored["arguments"] and spelled_alike and not stored.differences(as_stored):
                return as_stored
        self._signature = self._signature or model_signature(self.experiment)
        with refusing(self.experiment, cell):
            return {**identity, "arguments": received(self._signature, cell.given)}

    def _note_inputs(self, inputs: Inputs) -> None:
        assert self.folder
        if self.experiment.files and not inputs.items() <= self._inputs.items():
            check_reached(self.experiment, self.folder, inputs)
            self._inputs = agreed(self.folder, [self._inputs, inputs])

    def _stored(self, cell: Cell, name: str) -> StoredUnit | None:
        stored = self.folder.unit(name) if self.folder else None
        if self.experiment.finished:
            return stored
        return stored if stored and not stored.differences(self.identity(cell)) else None

    def _pieces(self, cell: Cell, count: int) -> list[tuple[str, int, int]]:
        """Units as (name, first replication, size). A count that ends inside a stored shard needs its start again."""
        name = self.unit_name(cell)
        stored = self._stored(cell, name)
        for shard in stored.shards(count) if stored else ():
            if shard.stop > count:
                return [(name, 0, shard.start), (f"{name}.{shard.start}-{count}", shard.start, count - shard.start)]
        return [(name, 0, count)]
