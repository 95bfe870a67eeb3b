"""Watches every draw from the global generators of NumPy and of `random`, inside a model's process.

Reading a generator's state takes microseconds, so it is read only where the model seeds it and after many replications.
"""

import pickle
import random
from collections.abc import Callable, Sequence
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

SAME_SEEDS = 3  # replications in a row with one seed. Seeds that come from `rng` could agree twice by chance


class GlobalGenerator:
    """A draw is sound if the same replication has seeded the generator, and not every replication alike."""

    def __init__(self, name: str, read: Callable[[], Any], fix: str) -> None:
        self.name = name
        self.fault: str | None = None
        self._read = read
        self._fix = fix
        self._state = self._current()
        self._seeded = False  # in this replication
        self._seeds: set[bytes] = set()  # that this replication has drawn from
        self._repeats: dict[bytes, set[int]] = {}  # the seeds of the last block that drew, and who else had them

    def watch(self, module: ModuleType, seeders: Sequence[str], on_seed: Callable[[], None]) -> None:
        for name in seeders:
            setattr(module, name, self._watched(getattr(module, name), on_seed))

    def forget(self) -> None:
        """Disregard all that has happened so far."""
        self.fault = None
        self._state = self._current()
        self._seeded = False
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
        self._seeded = False
        self._seeds = set()

    def _watched(self, seeder: Callable[..., Any], on_seed: Callable[[], None]) -> Callable[..., Any]:
        @wraps(seeder)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._note_draws()
            returned = seeder(*arguments, **keywords)
            self._state = self._current()
            self._seeded = next(iter([*arguments, *keywords.values()]), None) is not None
            on_seed()
            return returned

        return watched

    def _current(self) -> bytes:
        return pickle.dumps(self._read())

    def _note_draws(self) -> None:
        state = self._current()
        if state != self._state and self._seeded:
            self._seeds.add(self._state)
        elif state != self._state:
            self._fail(f"it draws from the global generator of {self.name}, so no result could be reproduced")
        self._state = state

    def _fail(self, problem: str) -> None:
        self.fault = self.fault or f"{problem}. Draw every random number from `rng`{self._fix}"


def watch_global_generators(on_seed: Callable[[], None]) -> list[GlobalGenerator]:
    """For the life of the process. `on_seed` is called whenever one is seeded."""
    first = ", or begin each replication with {}.seed(int(rng.integers(2**32)))"
    of_numpy = GlobalGenerator(
        "np.random", _numpy_state, " (give SciPy and scikit-learn a random_state)" + first.format("np.random")
    )
    of_numpy.watch(np.random, ["seed", "set_state", "set_bit_generator"], on_seed)
    of_python = GlobalGenerator("Python's `random`", random.getstate, first.format("random"))
    of_python.watch(random, ["seed", "setstate"], on_seed)
    return [of_numpy, of_python]


def _numpy_state() -> Any:
    state: Any = np.random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        return state
    return state["state"]["key"].tobytes(), state["state"]["pos"], state["has_gauss"]  # quicker to pickle
