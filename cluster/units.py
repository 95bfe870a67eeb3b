"""Units of work, their shards, and what a worker does with one."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from .storage import Store, fingerprint, record

FORMAT = 2  # of a run folder, and of each unit's record in it
UNITS = "job/units"

Identity = Mapping[str, Any]


class Shard(NamedTuple):
    """Rows `start` up to `stop` of a unit: turns, replications or whatever the unit counts."""

    number: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Unit:
    """Work that needs one loaded worker."""

    name: str  # may hold slashes
    identity: Identity  # all that decides its numbers, as JSON, under keys that never change
    size: int  # may differ between runs: a larger size adds shards, a smaller one asks for the first few
    shard_size: int  # used only for rows that have not been cut yet
    task: Any = None  # pickled to the worker with each shard
    group: str = "shards"  # units of a group share what a worker loads, and a progress bar
    about: Mapping[str, Any] = field(default_factory=dict)  # JSON stored with the unit, for later readers
    bar: str | None = None  # the name of a progress bar that several groups share
    optional: bool = False  # the run can be complete without it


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
class IdentityKeys:
    """What only a kind of job knows of its identities' keys."""

    wording: Callable[[str], str] = str  # how a refusal names a key
    upgraded: Callable[[Identity], Identity] = dict  # from format 1
    downgraded: Callable[[Identity], Identity] = dict  # to format 1
    added: Collection[str] = ()  # the keys that format 1 did not record


@dataclass(frozen=True)
class StoredUnit:
    """What a run folder knows of a unit."""

    name: str
    identity: Identity
    about: Mapping[str, Any]
    cuts: list[list[int]]  # [stop, shard size] for each time that the unit grew
    fingerprint: str = ""  # of its identity as first stored. Receipts carry it, so a migration need not touch them
    format: int = FORMAT
    unrecorded: Collection[str] = ()  # keys that its format lacks, which are not compared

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

    def differences(self, identity: Identity) -> list[str]:
        """The keys whose values differ. An absent key counts as None, so one may be added where that is its default."""
        keys = (key for key in {**identity, **self.identity} if key not in self.unrecorded)
        return [key for key in keys if fingerprint(identity.get(key)) != fingerprint(self.identity.get(key))]

    def save(self, store: Store) -> None:
        saved = ("name", "identity", "about", "cuts", "fingerprint", "format")
        store.put(f"{UNITS}/{self.name}.json", record({key: getattr(self, key) for key in saved}))


def stored_unit(store: Store, name: str, keys: IdentityKeys) -> StoredUnit | None:
    found = store.get_record(f"{UNITS}/{name}.json")
    if found is None:
        return None
    if "format" in found:
        return StoredUnit(**found)
    upgraded = found | {"identity": keys.upgraded(found["identity"])}
    return StoredUnit(**upgraded, fingerprint=fingerprint(found["identity"]), format=1, unrecorded=keys.added)


def unit_names(store: Store) -> list[str]:
    return sorted(entry.key[len(UNITS) + 1 : -len(".json")] for entry in store.list(UNITS))
