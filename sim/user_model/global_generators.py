"""Watches every draw from the global generators of NumPy and of `random`, inside a model's process.

Reading a generator's state takes microseconds, so it is read only where the model seeds it and after many replications.
"""

import ctypes
import pickle
import random
from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

SAME_SEEDS = 3  # replications in a row with one seed. Seeds that come from `rng` could agree twice by chance
_TWISTER_BYTES = 4 * 625  # its 624 words and its position


class GlobalGenerator:
    """A draw is sound if the same replication has seeded the generator, and not every replication alike."""

    def __init__(self, name: str, read: Callable[[], Hashable], fix: str) -> None:
        self.name = name
        self.fault: str | None = None
        self._read = read
        self._fix = fix
        self._state = self._read()
        self.seeded = False  # in this replication
        self._seeds: set[Hashable] = set()  # that this replication has drawn from
        self._repeats: dict[Hashable, set[int]] = {}  # the seeds of the last block that drew, and who else had them

    def watch(self, module: ModuleType, seeders: Sequence[str], on_seed: Callable[[], None]) -> None:
        for name in seeders:
            setattr(module, name, self._watched(getattr(module, name), on_seed))

    def forget(self) -> None:
        """Disregard all that has happened so far."""
        self.fault = None
        self._state = self._read()
        self.seeded = False
        self._seeds = set()
        self._repeats = {}

    def settle(self, block: int) -> None:
        """Call between replications: after each one that seeded, and at least now and then."""
        self._note_draws()
        if self._seeds:
            self._repeats = {seed: self._repeats.get(seed, set()) | {block} for seed in self._seeds}
            if max(map(len, self._repeats.values())) >= SAME_SEEDS:
                self._repeats = {}
                self._fail(
                    f"it gives {self.name} the same seed in every replication, so they all draw the same numbers"
                )
        self.seeded = False
        self._seeds = set()

    def _watched(self, seeder: Callable[..., Any], on_seed: Callable[[], None]) -> Callable[..., Any]:
        @wraps(seeder)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._note_draws()
            returned = seeder(*arguments, **keywords)
            self._state = self._read()
            self.seeded = next(iter([*arguments, *keywords.values()]), None) is not None
            on_seed()
            return returned

        return watched

    def _note_draws(self) -> None:
        state = self._read()
        if state != self._state and self.seeded:
            self._seeds.add(self._state)
        elif state != self._state:
            self._fail(f"it draws from the global generator of {self.name}, so no result could be reproduced")
        self._state = state

    def _fail(self, problem: str) -> None:
        self.fault = self.fault or f"{problem}. Draw every random number from `rng`{self._fix}"


def watch_global_generators(on_seed: Callable[[], None]) -> tuple[GlobalGenerator, GlobalGenerator]:
    """NumPy's and Python's, for the life of the process. `on_seed` is called whenever one is seeded."""
    first = ", or begin each replication with {}.seed(int(rng.integers(2**32)))"
    of_numpy = GlobalGenerator(
        "np.random", _numpy_state, " (give SciPy and scikit-learn a random_state)" + first.format("np.random")
    )
    of_numpy.watch(np.random, ["seed", "set_state", "set_bit_generator"], on_seed)
    of_python = GlobalGenerator("Python's `random`", random.getstate, first.format("random"))
    of_python.watch(random, ["seed", "setstate"], on_seed)
    return of_numpy, of_python


def _numpy_state() -> bytes:
    bits = np.random.get_bit_generator()  # pyright: ignore[reportAttributeAccessIssue]
    if type(bits) is np.random.MT19937:  # its `state` takes fifty times as long
        return ctypes.string_at(bits.ctypes.state_address, _TWISTER_BYTES)
    return pickle.dumps(bits.state)
