"""Units of work, their shards, and what a worker does with one."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from .storage import Store, fingerprint, record

UNITS = "job/units"


class Shard(NamedTuple):
    """Rows `start` up to `stop` of a unit: turns, replications or whatever the unit counts."""

    number: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Unit:
    """Work that needs one loaded worker."""

    name: str  # may hold slashes
    identity: Mapping[str, Any]  # all that decides its numbers, as JSON, keyed by the words a refusal should use
    size: int  # may differ between runs: a larger size adds shards, a smaller one asks for the first few
    shard_size: int  # used only for rows that have not been cut yet
    task: Any = None  # pickled to the worker with each shard
    group: str = "shards"  # units of a group share what a worker loads, and a progress bar
    about: Mapping[str, Any] = field(default_factory=dict)  # JSON stored with the unit, for later readers


@dataclass(frozen=True)
class Output:
    """What a shard yields. It must name the same files however often it is computed."""

    files: Mapping[str, bytes]
    facts: Mapping[str, Any] = field(default_factory=dict)  # small JSON, kept in the receipt


class Worker(Protocol):
    def run(self, task: Any, shard: Shard, store: Store) -> Output:
        """Compute one shard. The store is for reading; the actor writes the output."""
        ...


@dataclass(frozen=True)
class StoredUnit:
    """What a run folder knows of a unit."""

    name: str
    identity: Mapping[str, Any]
    about: Mapping[str, Any]
    cuts: list[list[int]]  # [stop, shard size] for each time that the unit grew

    @property
    def size(self) -> int:
        return self.cuts[-1][0] if self.cuts else 0

    def shards(self, size: int | None = None) -> Iterator[Shard]:
        """The shards that cover the first `size` rows; the last may reach beyond them."""
        number = first = 0
        for stop, step in self.cuts:
            for start in range(first, stop if size is None else min(stop, size), step):
                yield Shard(number, start, min(start + step, stop))
                number += 1
            first = stop

    def grown_to(self, unit: Unit) -> "StoredUnit":
        return replace(self, cuts=[*self.cuts, [unit.size, unit.shard_size]]) if unit.size > self.size else self

    def differences(self, identity: Mapping[str, Any]) -> list[str]:
        keys = dict.fromkeys([*identity, *self.identity])
        return [key for key in keys if fingerprint(identity.get(key)) != fingerprint(self.identity.get(key))]

    def save(self, store: Store) -> None:
        store.put(f"{UNITS}/{self.name}.json", record(asdict(self)))


def stored_unit(store: Store, name: str) -> StoredUnit | None:
    found = store.get_record(f"{UNITS}/{name}.json")
    return found and StoredUnit(**found)


def unit_names(store: Store) -> list[str]:
    return sorted(entry.key[len(UNITS) + 1 : -len(".json")] for entry in store.list(UNITS))
