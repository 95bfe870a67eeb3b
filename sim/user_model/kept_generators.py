"""Generators that outlive a replication: those that a model's modules hold, and those of torch and numba."""

import gc
import pickle
import random
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

MOST_OBJECTS = 200_000
Readers = dict[str, Callable[[], Any]]


def held_by(modules: Mapping[str, ModuleType]) -> Readers:
    """How to read each generator that these modules' variables lead to, by the words that name it."""
    readers: Readers = {}
    seen = {id(np.random.get_bit_generator()), id(random.random.__self__)}  # pyright: ignore[reportAttributeAccessIssue]
    for module in modules.values():
        for name, value in vars(module).items():
            waiting = [] if name.startswith("__") else [value]
            while waiting and len(seen) < MOST_OBJECTS:
                found = waiting.pop()
                if id(found) in seen:
                    continue
                seen.add(id(found))
                if reader := _reader(found):
                    readers.setdefault(f"a generator that it keeps in `{name}`", reader)
                else:
                    waiting += _parts(found, modules)
    return readers


def states(held: Readers) -> dict[str, bytes]:
    readers = dict(held)
    if torch := sys.modules.get("torch"):
        readers["torch's global generator"] = lambda: torch.get_rng_state().numpy().tobytes()
    if numba := sys.modules.get("numba._helperlib"):  # compiled code has generators of its own, with no public reader
        pointers = (numba.rnd_get_np_state_ptr, numba.rnd_get_py_state_ptr)
        readers["numba's global generator"] = lambda: [numba.rnd_get_state(pointer()) for pointer in pointers]
    return {name: pickle.dumps(read()) for name, read in readers.items()}


def _reader(value: Any) -> Callable[[], Any] | None:
    kind = type(value)
    if issubclass(kind, np.random.BitGenerator):
        return partial(getattr, value, "state")
    if issubclass(kind, np.random.SeedSequence):
        return partial(getattr, value, "n_children_spawned")
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return value.getstate
    return None


def _parts(value: Any, modules: Mapping[str, ModuleType]) -> list[Any]:
    """What an object holds, short of other modules and what they define."""
    kind = type(value)
    if issubclass(kind, ModuleType) or (issubclass(kind, type | FunctionType) and value.__module__ not in modules):
        return []
    if kind is FunctionType:
        return [value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value)]
    return [part for part in gc.get_referents(value) if type(part) not in (int, float, str)]
