"""Hands shards to actors, and replaces the actors that are lost."""

import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import ray
import ray.exceptions

from .actor import DEPTH, Actor, Raised
from .errors import InputError, WorkFailed
from .placement import Needs, place
from .receipts import Written
from .storage import Store
from .units import Shard, Unit, Worker

ATTEMPTS = 5
NOTICE_SECONDS = 30
PATIENCE_SECONDS = 600

Piece = tuple[Unit, Shard]


@dataclass(eq=False)
class _Seat:
    """An actor and the calls that it owes. It has answered no call until it is `ready`."""

    actor: Any
    calls: dict[ray.ObjectRef, Piece | None] = field(default_factory=dict)
    ready: bool = False
    group: str | None = None


class Pool:
    def __init__(
        self, store: Store, worker: Callable[[], Worker], needs: Needs, workers: int | None, landmark: str
    ) -> None:
        """`landmark` is a key that every worker must see, or it is not looking at the driver's folder."""
        self._store, self._landmark = store, landmark
        self._factory = cloudpickle.dumps(worker)
        self._placement = place(needs, [node["Resources"] for node in ray.nodes() if node["Alive"]], workers)
        self._seats: list[_Seat] = []
        self._waiting: dict[str, deque[Piece]] = {}
        self._tasks: dict[Unit, bytes] = {}
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._failed_starts = 0

    def grow(self, shards: int) -> None:
        """Start as many actors as there is room and work for."""
        while len(self._seats) < min(self._placement.actors, shards):
            options = {"num_cpus": self._placement.cpus, "num_gpus": self._placement.gpus, "max_concurrency": DEPTH}
            actor: Any = ray.remote(Actor).options(**options).remote(self._store, self._factory)
            self._seats.append(_Seat(actor, {actor.sees.remote(self._landmark): None}))

    def close(self) -> None:
        for seat in self._seats:
            ray.kill(seat.actor)

    def add(self, unit: Unit, shards: Iterable[Shard]) -> None:
        self._tasks[unit] = cloudpickle.dumps(unit.task)
        self._waiting.setdefault(unit.group, deque()).extend((unit, shard) for shard in shards)

    def drop(self, unit: Unit) -> None:
        """Start no more of this unit's shards."""
        self._waiting[unit.group] = deque(piece for piece in self._waiting[unit.group] if piece[0] is not unit)
        self._tasks.pop(unit, None)

    def retry(self, unit: Unit, shard: Shard) -> bool:
        """Queue a shard again, unless it has had all its attempts."""
        self._attempts[unit.name, shard.number] += 1
        allowed = self._attempts[unit.name, shard.number] < ATTEMPTS
        if allowed and unit in self._tasks:
            self._waiting[unit.group].appendleft((unit, shard))
        return allowed

    def outcomes(self) -> Iterator[tuple[Unit, Shard, Written | Raised]]:
        """Run until nothing is waiting or in flight."""
        idle_since, noticed = time.monotonic(), False
        while (backlog := self._backlog()) or any(seat.ready and seat.calls for seat in self._seats):
            self.grow(backlog)
            self._hand_out()
            owing = {call: seat for seat in self._seats for call in seat.calls}
            for call in ray.wait(list(owing), timeout=1)[0]:
                yield from self._collect(owing[call], call)
            if any(seat.ready for seat in self._seats):
                idle_since = time.monotonic()
            elif time.monotonic() - idle_since > PATIENCE_SECONDS:
                raise WorkFailed(f"no worker started in {PATIENCE_SECONDS} seconds: {self._wanted()}")
            elif time.monotonic() - idle_since > NOTICE_SECONDS and not noticed:
                print(f"Waiting for a worker: {self._wanted()}", file=sys.stderr)
                noticed = True
        self._tasks.clear()
        self._attempts.clear()

    def _wanted(self) -> str:
        free = ray.available_resources()
        return (
            f"each needs {self._placement.gpus} GPU and {self._placement.cpus} CPU, "
            f"and the cluster has {free.get('GPU', 0):g} GPU and {free.get('CPU', 0):g} CPU free"
        )

    def _backlog(self) -> int:
        return sum(map(len, self._waiting.values()))

    def _hand_out(self) -> None:
        for depth in range(DEPTH):
            for seat in self._seats:
                # Near the end, a shard queued behind a busy actor would be better off on the first free one.
                if seat.ready and len(seat.calls) == depth and self._backlog() >= (len(self._seats) if depth else 1):
                    if not seat.calls and not self._waiting.get(seat.group or ""):
                        seat.group = self._neediest_group()
                    if queue := self._waiting.get(seat.group or ""):
                        unit, shard = queue.popleft()
                        seat.calls[seat.actor.run.remote(self._tasks[unit], shard)] = unit, shard

    def _neediest_group(self) -> str:
        """The first group that nobody serves; failing that, the one with the most shards for each actor."""
        serving = Counter(seat.group for seat in self._seats)
        groups = [group for group, queue in self._waiting.items() if queue]
        return min(groups, key=lambda group: serving[group] / len(self._waiting[group]))

    def _collect(self, seat: _Seat, call: ray.ObjectRef) -> Iterator[tuple[Unit, Shard, Written | Raised]]:
        try:
            answer = ray.get(call)
        except ray.exceptions.RayError as error:
            yield from self._replace(seat, str(error))
            return
        piece = seat.calls.pop(call)
        if piece:
            yield *piece, answer
        elif answer:
            seat.ready, self._failed_starts = True, 0
        else:
            raise InputError(f"a worker's node does not see {self._store}; put --out on a folder that all nodes share")

    def _replace(self, seat: _Seat, cause: str) -> Iterator[tuple[Unit, Shard, Raised]]:
        ray.kill(seat.actor)
        self._seats.remove(seat)
        self._failed_starts += not seat.ready
        if self._failed_starts >= ATTEMPTS * self._placement.actors:
            raise WorkFailed(f"workers die as they start: {cause}")
        for piece in reversed(seat.calls.values()):
            if piece and not self.retry(*piece):
                yield *piece, Raised(f"its worker was lost {ATTEMPTS} times, perhaps for lack of memory", cause)
