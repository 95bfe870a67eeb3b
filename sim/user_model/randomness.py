"""The guard that a model's only randomness comes from its `rng`. It runs inside the model's process."""

import os
import random
import sys
import time
from collections.abc import Iterator, Mapping, MutableSequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np
import numpy.ma  # now, so that its import is not taken for the model's
import numpy.random.bit_generator

from ..contract import BadModel
from ..replications import Chunk, Model, difference
from ..streams import generators, was_used
from . import kept_generators
from .estimator_draws import divert_estimator_draws
from .global_generators import SAME_SEEDS, watch_global_generators
from .installed import is_library_import

QUICK_SECONDS = 0.25  # a cell's first block is run again if it takes less
BLOCKS_FOR_EACH_REPEAT = 200
_SOLVERS = "scipy.sparse.linalg."  # eigsh and svds start from a random vector
FIX = (
    "Draw every random number from `rng` (pass random_state=rng to SciPy, and random_state=rng.integers(2**32) to "
    "scikit-learn), and keep nothing between calls"
)


class NotReproducible(BadModel):
    """The model has randomness that does not come from `rng`."""


@dataclass
class _Checked:
    """What is known of one cell."""

    since_repeat: int | None = None  # blocks since one was last run again
    suspected: bool = False  # whether a block that made a generator has been run again
    reseeded: set[str] = field(default_factory=set)  # the kept generators that it has been seen to seed
    uses_rng: bool = False
    alike: set[int] = field(default_factory=set)  # blocks that had other randomness, left `rng` alone and gave `values`
    values: bytes = b""


class RandomnessGuard:
    def __init__(self, position: MutableSequence[int], import_seed: int) -> None:
        """`position[0]` is kept at the block that is running."""
        self.seeds = False  # whether the model has been seen to seed a generator, or to make one
        self._position = position
        self._import_seed = import_seed
        self._import_entropy: random.Random | None = None
        self._globals = watch_global_generators(self._on_seed)
        self._held: kept_generators.Readers = {}
        self._cells: dict[str, _Checked] = {}
        self._cell = ""  # by name, since cells may share their streams
        self._checking: str | None = None
        self._eventful = False  # whether this block has seeded or made a generator
        self._made = False
        self._suspects: list[int] = []
        self._unseeded: list[tuple[np.random.BitGenerator, Any]] = []
        self._fault: str | None = None
        self._streams_key: int | None = None  # None until the model has been imported
        self._spare = np.random.RandomState(0)
        self._spare_seeded = False  # in this block
        self._watch_new_generators()
        divert_estimator_draws(self._estimator_generator)
        os.register_at_fork(after_in_child=self._on_fork)

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Unseeded draws at import are the same in every worker. The trial varies them, to see if they matter."""
        self._import_entropy = random.Random(self._import_seed)
        np.random.seed(self._import_seed)
        random.seed(self._import_seed)
        try:
            yield
        finally:
            self._import_entropy = None
            self._forget()

    def watch_modules(self, modules: Mapping[str, ModuleType]) -> None:
        self._held = kept_generators.held_by(modules)

    def turn_to(self, cell: str) -> None:
        self._cell = cell

    def streams(self, key: int, start: int, stop: int) -> Iterator[np.random.Generator]:
        position = self._position
        cell = self._cells.setdefault(self._cell, _Checked())
        each_rng = generators(key, start, stop)
        self._eventful = self._made = False  # making the streams is not the model's doing
        self._streams_key = key
        for block, rng in enumerate(each_rng, start):
            position[0] = block
            self._spare_seeded = False
            yield rng
            if block == start and not cell.uses_rng:
                cell.uses_rng = was_used(rng)
            if self._eventful:
                self._settle()

    def chunks(self, model: Model, key: int, start: int, stop: int, block: int) -> Iterator[tuple[Chunk, float]]:
        """The model's chunks once they are checked, each with the seconds that it took."""
        if self._cell != self._checking:
            self._forget()
            self._checking = self._cell
        chunks = model(key, start, stop)
        while True:
            self._suspects = []
            modules = len(sys.modules)
            kept = kept_generators.states(self._held)
            began = time.perf_counter()
            chunk = next(chunks, None)
            seconds = time.perf_counter() - began
            if chunk is None:
                return
            try:
                self._check(model, key, chunk, block, seconds, kept, imported=len(sys.modules) > modules)
            except NotReproducible:
                self._checking = None
                self._cells.pop(self._cell, None)
                raise
            yield chunk, seconds

    def _check(
        self, model: Model, key: int, chunk: Chunk, block: int, seconds: float, kept: dict[str, bytes], imported: bool
    ) -> None:
        cell = self._cells[self._cell]
        suspects = self._suspects[:1]
        fault = self._drawn_fault()
        if fault and imported and fault == self._globals[1].fault:  # libraries draw from `random` as they are imported
            self._forget()
            self._repeat(model, key, chunk, chunk.start, len(chunk.failed))
            fault = self._drawn_fault()
        if fault:
            raise NotReproducible(fault)

        after = kept_generators.states(self._held)
        changed = [name for name in after if after[name] != kept.get(name)]
        if set(changed) - cell.reseeded:
            self._repeat(model, key, chunk, chunk.start, len(chunk.failed))
            again = kept_generators.states(self._held)
            for name in (name for name in changed if again[name] != after[name]):
                raise NotReproducible(f"it draws from {name}, so no result could be reproduced. {FIX}")
            cell.reseeded.update(name for name in changed if name in kept)

        blocks = -(-len(chunk.failed) // block)
        if cell.since_repeat is None:
            cell.since_repeat = BLOCKS_FOR_EACH_REPEAT if seconds / blocks < QUICK_SECONDS else 0
        cell.since_repeat += blocks
        if cell.since_repeat >= BLOCKS_FOR_EACH_REPEAT or (suspects and not cell.suspected):
            first = max(chunk.start, suspects[0] * block) if suspects else chunk.start
            self._repeat(model, key, chunk, first, min(block, chunk.start + len(chunk.failed) - first))
            cell.since_repeat = 0
            cell.suspected |= bool(suspects)
        if not cell.uses_rng and ((suspects and not imported) or cell.reseeded or cell.alike):
            self._check_variety(cell, chunk, block)

    def _check_variety(self, cell: _Checked, chunk: Chunk, block: int) -> None:
        """A generator of its own with a fixed seed is sound beside `rng`, as for a fixed design, but not instead."""
        for first in range(0, len(chunk.failed) - block + 1, block):
            if chunk.failed[first]:
                continue
            values = b"".join(column[first : first + block].tobytes() for column in chunk.values.values())
            if cell.alike and values != cell.values:
                cell.uses_rng = True
                return
            cell.values = values
            cell.alike.add(chunk.start + first)
        if len(cell.alike) >= SAME_SEEDS:
            raise NotReproducible(
                "it seeds a generator of its own and never uses `rng`, so every replication draws the same numbers. "
                "Draw every random number from `rng`"
            )

    def _repeat(self, model: Model, key: int, chunk: Chunk, first: int, count: int) -> None:
        for again in model(key, first, first + count):
            if differs := difference(chunk, again):
                raise NotReproducible(changed_message(differs, "again"))

    def _drawn_fault(self) -> str | None:
        for generator in self._globals:
            generator.settle(self._position[0])
        return next(filter(None, [self._fault, *(generator.fault for generator in self._globals)]), None)

    def _forget(self) -> None:
        self._fault = None
        self._unseeded = []
        self._eventful = self._made = False
        for generator in self._globals:
            generator.forget()

    def _settle(self) -> None:
        """After a block that seeded or made a generator."""
        self.seeds = True
        for generator in self._globals:
            if generator.seeded:
                generator.settle(self._position[0])
        if self._made and not self._suspects:
            self._suspects.append(self._position[0])
        for bits, before in self._unseeded:
            now = bits.state["state"]
            if now != before and now["inc"] == before["inc"]:  # another increment means that its state was set
                self._fault = f"it draws from a default_rng() without a seed, so no result could be reproduced. {FIX}"
        self._unseeded = []
        self._eventful = self._made = False

    def _estimator_generator(self) -> np.random.RandomState | None:
        return None if self._globals[0].seeded else self._spare_generator()

    def _spare_generator(self) -> np.random.RandomState | None:
        """For library draws that seldom matter: each block's own, in every worker. The trial varies it, to see."""
        if self._streams_key is None:
            return None
        if not self._spare_seeded:
            seeds = np.random.SeedSequence([self._import_seed, self._streams_key, self._position[0]])
            self._spare.seed(seeds.generate_state(4))
            self._spare_seeded = True
        return self._spare

    def _on_fork(self) -> None:
        """Every replication's child would inherit one state, and its draws would pass a repeat."""
        if not self._globals[0].seeded:
            np.random.seed()

    def _on_seed(self) -> None:
        self._eventful = True

    def _on_new_generator(self) -> None:
        self._eventful = self._made = True

    def _watch_new_generators(self) -> None:
        """For the life of the process."""
        default_rng = np.random.default_rng
        numpy_bits: Any = numpy.random.bit_generator
        randbits = numpy_bits.randbits  # NumPy's one source of entropy, which even a seeded RandomState calls
        seed_random = random.Random.seed

        @wraps(default_rng)
        def watched_default_rng(seed: Any = None) -> np.random.Generator:
            starts_a_solver = seed is None and sys._getframe(1).f_globals.get("__name__", "").startswith(_SOLVERS)
            if starts_a_solver and (spare := self._spare_generator()):
                return default_rng(spare.randint(2**32, size=4))
            made = default_rng(seed)
            if made is not seed:
                self._on_new_generator()
            if seed is None and not is_library_import():
                self._unseeded.append((made.bit_generator, made.bit_generator.state["state"]))
            return made

        def watched_randbits(count: int) -> int:
            self._on_new_generator()
            return self._import_entropy.getrandbits(count) if self._import_entropy else randbits(count)

        @wraps(seed_random)
        def watched_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if sys._getframe(1).f_back.f_globals.get("__name__") != "tempfile":  # pyright: ignore[reportOptionalMemberAccess]
                self._on_new_generator()
                if a is None and self._import_entropy:
                    a = self._import_entropy.getrandbits(128)
            seed_random(generator, a, version)

        np.random.default_rng = watched_default_rng
        numpy_bits.randbits = watched_randbits
        random.Random.seed = watched_seed  # pyright: ignore[reportAttributeAccessIssue]


def changed_message(what: str, how: str) -> str:
    return f"{what} changed when the same stream was run {how}, so no result could be reproduced. {FIX}"
