"""Running a range of replications of any model: a kernel, a batched function or a scalar one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .contract import arguments_for, as_numbers, copy_of, is_batched, measure_names, signature_of
from .methods import Caller, Calls
from .problems import ERROR, Problem, tallied
from .streams import block_seeds, generators

CHUNK = 8192  # replications held at once


@dataclass(frozen=True)
class Chunk:
    """Replications from `start` on. A missing value is NaN, and so is every value of a failed replication."""

    start: int
    values: dict[str, np.ndarray]
    failed: np.ndarray
    errors: Mapping[str, BaseException] = field(default_factory=dict)  # each method's first; "" is the whole call
    problems: Sequence[Problem] = ()
    methods: Sequence[str] = ()

    @property
    def first_error(self) -> BaseException | None:
        return self.errors.get("")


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


def scalar_model(simulate: Callable[[np.random.Generator], Any], streams: Streams, caller: Caller) -> Model:
    """Each replication is a block of its own."""

    def run(key: int, start: int, stop: int) -> Iterator[Chunk]:
        for first in range(start, stop, CHUNK):
            last = min(first + CHUNK, stop)
            calls = caller.call_each(simulate, streams(key, first, last), None)
            rows = calls.rows
            columns = {name: [row.get(name, np.nan) for row in rows] for name in measure_names(rows)}
            values = {name: as_numbers(name, column, len(rows), batched=False) for name, column in columns.items()}
            yield _chunk(calls, values, first, 1, range(first, last))

    return run


def batched_model(
    simulate: Callable[[np.random.Generator, int], Any],
    size: int,
    streams: Streams = generators,
    caller: Caller | None = None,
) -> Model:
    """A block is always computed whole, so that its first rows do not depend on how many are wanted."""
    call_each = (caller or Caller()).call_each

    def run(key: int, start: int, stop: int) -> Iterator[Chunk]:
        blocks = range(start // size, -(-stop // size))
        together = max(1, CHUNK // size)
        absent = np.full(size, np.nan)
        for first in blocks[::together]:
            last = min(first + together, blocks.stop)
            calls = call_each(lambda rng: simulate(rng, size), streams(key, first, last), size)
            rows = calls.rows
            values = {name: np.concatenate([row.get(name, absent) for row in rows]) for name in measure_names(rows)}
            yield _chunk(calls, values, first * size, size, range(max(start, first * size), min(stop, last * size)))

    return run


def _chunk(calls: Calls, values: dict[str, np.ndarray], first: int, size: int, wanted: range) -> Chunk:
    """The wanted replications of calls that give `size` each, from replication `first` on."""
    failed = np.zeros(len(wanted), bool)
    problems = []
    for incident in calls.incidents:
        touched = first + incident.call * size + np.arange(size)
        touched = touched if incident.rows is None else touched[incident.rows]
        touched = touched[(touched >= wanted.start) & (touched < wanted.stop)]
        if len(touched):
            problems.append(Problem(int(touched[0]), incident.message, incident.kind, len(touched)))
        if (incident.kind.method, incident.kind.type) == ("", ERROR):
            failed[touched - wanted.start] = True
    values = {name: column[wanted.start - first : wanted.stop - first] for name, column in values.items()}
    return Chunk(wanted.start, values, failed, calls.errors, tallied(problems), list(calls.methods))


def function_model(
    function: Callable[..., Any], parameters: Mapping[str, Any], size: int, streams: Streams, caller: Caller
) -> Model:
    """A user's function with a cell's parameters. A list or mapping is copied for each call, which may change it."""
    signature = signature_of(function)
    arguments = arguments_for(signature, parameters)
    nested = [name for name, value in arguments.items() if isinstance(value, list | dict)]

    def fresh() -> dict[str, Any]:
        return arguments | {name: copy_of(arguments[name]) for name in nested}

    if is_batched(signature):
        return batched_model(lambda rng, size: function(rng, size=size, **fresh()), size, streams, caller)
    simulate = (lambda rng: function(rng, **fresh())) if nested else partial(function, **arguments)
    return scalar_model(simulate, streams, caller)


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
