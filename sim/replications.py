"""Running a range of replications of any model: a kernel, a batched function or a scalar one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .contract import arguments_for, as_measures, as_numbers, copy_of, is_batched, measure_names, signature_of
from .streams import block_seeds, generators

CHUNK = 8192  # replications held at once
_UNLUCKY_WORKER = (MemoryError, ImportError)  # another worker might have succeeded, so these are not results


@dataclass(frozen=True)
class Chunk:
    """Replications from `start` on. A missing value is NaN, and so is every value of a failed replication."""

    start: int
    values: dict[str, np.ndarray]
    failed: np.ndarray
    first_error: BaseException | None = None


Model = Callable[[int, int, int], Iterator[Chunk]]
"""Takes a stream key and a range of replications."""

Streams = Callable[[int, int, int], Iterator[np.random.Generator]]
"""Takes a stream key and a range of blocks, and gives each block's generator just before it is used."""


def kernel_model(simulate: Callable[[np.ndarray], dict[str, np.ndarray]]) -> Model:
    def run(key: int, start: int, stop: int) -> Iterator[Chunk]:
        for first in range(start, stop, CHUNK):
            seeds = block_seeds(key, first, min(first + CHUNK, stop))
            yield Chunk(first, simulate(seeds), np.zeros(len(seeds), bool))

    return run


def scalar_model(simulate: Callable[[np.random.Generator], Any], streams: Streams) -> Model:
    """Each replication is a block of its own."""

    def run(key: int, start: int, stop: int) -> Iterator[Chunk]:
        for first in range(start, stop, CHUNK):
            last = min(first + CHUNK, stop)
            rows, errors = _call_each(simulate, streams(key, first, last), dict)
            columns = {name: [row.get(name, np.nan) for row in rows] for name in measure_names(rows)}
            values = {name: as_numbers(name, column, len(rows), batched=False) for name, column in columns.items()}
            failed = np.zeros(len(rows), bool)
            failed[list(errors)] = True
            yield Chunk(first, values, failed, next(iter(errors.values()), None))

    return run


def batched_model(
    simulate: Callable[[np.random.Generator, int], Any], size: int, streams: Streams = generators
) -> Model:
    """A block is always computed whole, so that its first rows do not depend on how many are wanted."""

    def copied(returned: Mapping[Any, Any]) -> dict[Any, Any]:
        return {name: as_numbers(name, value, size, batched=True) for name, value in returned.items()}

    def run(key: int, start: int, stop: int) -> Iterator[Chunk]:
        blocks, together = range(start // size, -(-stop // size)), max(1, CHUNK // size)
        for first in blocks[::together]:
            each_rng = streams(key, first, min(first + together, blocks.stop))
            rows, errors = _call_each(lambda rng: simulate(rng, size), each_rng, copied)
            wanted, absent = slice(max(0, start - first * size), stop - first * size), np.full(size, np.nan)
            values = {
                name: np.concatenate([row.get(name, absent) for row in rows])[wanted] for name in measure_names(rows)
            }
            failed = np.repeat([block in errors for block in range(len(rows))], size)[wanted]
            yield Chunk(max(start, first * size), values, failed, next(iter(errors.values()), None))

    return run


def function_model(function: Callable[..., Any], parameters: Mapping[str, Any], size: int, streams: Streams) -> Model:
    """A user's function with a cell's parameters. A list or mapping is copied for each call, which may change it."""
    signature = signature_of(function)
    arguments = arguments_for(signature, parameters)
    nested = [name for name, value in arguments.items() if isinstance(value, list | dict)]

    def fresh() -> dict[str, Any]:
        return arguments | {name: copy_of(arguments[name]) for name in nested}

    if is_batched(signature):
        return batched_model(lambda rng, size: function(rng, size=size, **fresh()), size, streams)
    return scalar_model((lambda rng: function(rng, **fresh())) if nested else partial(function, **arguments), streams)


def difference(first: Chunk, again: Chunk) -> str | None:
    """What differs beyond rounding in the replications of `again`, which `first` holds too."""
    rows = slice(again.start - first.start, again.start - first.start + len(again.failed))
    if not np.array_equal(first.failed[rows], again.failed):
        return "which replications fail"
    absent = np.full(len(again.failed), np.nan)
    for name in {**first.values, **again.values}:
        before = first.values[name][rows] if name in first.values else absent
        if not np.allclose(before, again.values.get(name, absent), rtol=1e-9, atol=1e-12, equal_nan=True):
            return f"measure '{name}'"
    return None


def _call_each(
    simulate: Callable[[np.random.Generator], Any], streams: Iterator[np.random.Generator], keep: Callable[[Any], Any]
) -> tuple[list[dict[Any, Any]], dict[int, BaseException | None]]:
    """What each call returned, and which calls raised. Only the first error is held, since each pins its frames."""
    rows: list[dict[Any, Any]] = []
    errors: dict[int, BaseException | None] = {}
    for rng in streams:
        try:
            returned = simulate(rng)
        except _UNLUCKY_WORKER:
            raise
        except (Exception, SystemExit) as error:
            errors[len(rows)] = None if errors else error
            rows.append({})
            continue
        rows.append(keep(as_measures(returned)))
    return rows, errors
