"""Hands shards to actors, starts actors on nodes that join, and replaces those that are lost or stall."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cloudpickle
import ray
import ray.exceptions

from .actor import DEPTH, Actor, Raised
from .backlog import Backlog, Batch
from .delay import Delay
from .errors import WorkFailed
from .nodes import Admission, live_nodes
from .options import Options
from .placement import TYPE, Placement
from .receipts import Written
from .units import Shard, Unit, Worker

ATTEMPTS = 5
NODE_LOSS = 0.05  # of an attempt: a pre-empted node is seldom the shard's fault
BATCH_SECONDS, BATCH_SHARDS = 0.1, 64  # very quick shards travel together, since a call costs a millisecond
NOTICE_SECONDS = 30
ASK_SECONDS = 2  # of silence, after which an actor is asked what is taking long
START_SECONDS = 120
WAIT_SECONDS = 12 * 3600

Outcome = tuple[Unit, Shard, Written | Raised]


@dataclass(eq=False)
class _Seat:
    """An actor and the calls that it owes. It has no node until it has answered the first."""

    actor: Any
    calls: dict[ray.ObjectRef, Batch | None]
    node: str | None = None
    group: str = ""
    heard: float = field(default_factory=time.monotonic)
    delay: Delay | None = None  # what it last said of its work, since it was last heard
    asked: ray.ObjectRef | None = None  # for its delay


class Pool:
    def __init__(
        self,
        worker: Callable[[], Worker],
        placement: Placement,
        admission: Admission,
        options: Options,
        notify: Callable[[str | None], None],
    ) -> None:
        """`notify` is told why there is no worker or which work is overdue, and None once that is past."""
        self.placement, self._admission, self._options, self._notify = placement, admission, options, notify
        self._factory, self._actor_class = cloudpickle.dumps(worker), ray.remote(Actor)
        self._seats: list[_Seat] = []
        self._barred: list[_Seat] = []  # on late nodes that cannot take part; they stay, so that no other goes there
        self._nodes = live_nodes()
        self._strikes: dict[tuple[str, int], float] = {}
        self._paces: dict[str, float] = {}  # each unit's slowest seconds a row
        self._batches: dict[str, int] = {}
        self._failed_starts = 0
        self._pickled = lru_cache(64)(lambda unit: cloudpickle.dumps(unit.task))

    def grow(self, shards: int) -> None:
        """Start as many actors as there is room and work for. One with no room asks an autoscaler for a node."""
        barred = {seat.node for seat in self._barred}
        room = sum(self.placement.room(node) for name, node in self._nodes.items() if name not in barred)
        workers, autoscaling = self._options.workers, self._options.wait is not None
        wanted = workers if workers and autoscaling else min(max(room, 1), workers or room or 1)
        while len(self._seats) < min(wanted, shards):
            actor: Any = self._actor_class.options(
                num_cpus=self.placement.cpus,
                num_gpus=self.placement.gpus,
                resources={TYPE + self.placement.gpu_type: 0.001} if self.placement.gpu_type else {},
                max_concurrency=DEPTH + 1,  # one more for `is_busy` and `delay`
            ).remote(self._admission, self._factory)
            self._seats.append(_Seat(actor, {actor.report.remote(): None}))

    def close(self) -> None:
        for seat in (*self._seats, *self._barred):
            ray.kill(seat.actor)

    def retry(self, backlog: Backlog, unit: Unit, shard: Shard, strike: float = 1) -> bool:
        """Queue a shard again, unless it has had all its attempts."""
        key = unit.name, shard.number
        self._strikes[key] = self._strikes.get(key, 0) + strike
        if allowed := self._strikes[key] < ATTEMPTS:
            backlog.put_back(unit, shard)
        return allowed

    def outcomes(self, backlog: Backlog) -> Iterator[Outcome | None]:
        """Run until nothing is waiting or in flight. Yields None about once a second."""
        staffed = checked = time.monotonic()
        while backlog or any(seat.node and seat.calls for seat in self._seats):
            self.grow(len(backlog) + sum(bool(seat.node and seat.calls) for seat in self._seats))
            self._hand_out(backlog)
            owing = {call: seat for seat in self._seats for call in seat.calls}
            ray.wait(list(owing), timeout=1)
            for call in ray.wait(list(owing), num_returns=len(owing), timeout=0)[0]:
                if owing[call] in self._seats:
                    yield from self._collect(backlog, owing[call], call)
            if (now := time.monotonic()) - checked >= 1:
                checked, self._nodes = now, live_nodes()
                self._ask_delays(now)
                for seat in [seat for seat in self._seats if seat.calls and self._has_stalled(seat)]:
                    yield from self._replace(backlog, seat, f"it gave no answer for {now - seat.heard:.0f} seconds")
                staffed = now if any(seat.node for seat in self._seats) else staffed
                self._wait_for_workers(now - staffed)
                yield None

    def _hand_out(self, backlog: Backlog) -> None:
        def most(unit: Unit) -> int:
            return max(1, min(self._batches.get(unit.name, 1), len(backlog) // (4 * len(ready))))

        ready = [seat for seat in self._seats if seat.node]
        for depth in range(DEPTH):
            # Near the end, a shard queued behind a busy actor would be better off on the first free one.
            for seat in (
                seat for seat in ready if len(seat.calls) == depth and len(backlog) >= max(1, depth * len(ready))
            ):
                if not seat.calls:
                    seat.group = backlog.group_for(seat.group, (other.group for other in ready))
                    seat.heard = time.monotonic()
                if batch := backlog.take(seat.group, most):
                    seat.calls[seat.actor.run.remote(self._pickled(batch[0]), batch[1])] = batch

    def _collect(self, backlog: Backlog, seat: _Seat, call: ray.ObjectRef) -> Iterator[Outcome]:
        try:
            answer: Any = ray.get(call)
        except ray.exceptions.RayError as error:
            yield from self._replace(backlog, seat, str(error))
            return
        if isinstance(answer[-1], Raised) and answer[-1].out_of_memory:  # a fresh process may have room
            yield from self._replace(backlog, seat, answer[-1].message)
            return
        batch, seat.heard = seat.calls.pop(call), time.monotonic()
        seat.delay = seat.asked = None
        if batch:
            unit, shards = batch
            for shard, outcome in zip(shards, answer, strict=False):
                if isinstance(outcome, Written):
                    pace = outcome.seconds / (shard.stop - shard.start)
                    self._paces[unit.name] = max(self._paces.get(unit.name, 0), pace)
                    self._batches[unit.name] = min(BATCH_SHARDS, int(BATCH_SECONDS / (outcome.seconds + 1e-6)))
                yield unit, shard, outcome
            return
        (seat.node, objection), self._failed_starts = answer, 0
        if objection:
            self._seats.remove(seat)
            self._barred.append(seat)
            self._notify(f"Leaving out a node that {objection}")

    def _ask_delays(self, now: float) -> None:
        """Without waiting, since a stalled actor may never answer."""
        for seat in (seat for seat in self._seats if seat.node and seat.calls):
            if seat.asked and ray.wait([seat.asked], timeout=0)[0]:
                with suppress(ray.exceptions.RayError):
                    seat.delay = ray.get(seat.asked)
                seat.asked = None
            if not seat.asked and (seat.delay or now - seat.heard > min(ASK_SECONDS, self._options.stall / 2)):
                seat.asked = seat.actor.delay.remote()

    def _has_stalled(self, seat: _Seat) -> bool:
        """Silent ten times as long as its unit's slowest shard; before there is one, silent and idle.

        Each retry doubles the allowance, so that work that is merely slow gets done in the end.
        """
        silent, batch = time.monotonic() - seat.heard, next(iter(seat.calls.values()))
        if batch is None:
            return silent > max(self._options.stall, START_SECONDS)
        unit, (shard, *_) = batch
        expected = self._paces.get(unit.name, 0) * (shard.stop - shard.start)
        if silent < max(self._options.stall, 10 * expected) * 2 ** int(self._strikes.get((unit.name, shard.number), 0)):
            return False
        with suppress(ray.exceptions.RayError):
            if not expected and ray.get(seat.actor.is_busy.remote(), timeout=min(self._options.stall, 30) + 1):
                seat.heard = time.monotonic()
                return False
        return True

    def _replace(self, backlog: Backlog, seat: _Seat, cause: str) -> Iterator[Outcome]:
        ray.kill(seat.actor)
        self._seats.remove(seat)
        self._nodes = live_nodes()
        self._failed_starts += not seat.node and time.monotonic() - seat.heard < START_SECONDS
        if self._failed_starts > ATTEMPTS * (len(self._seats) + 1):
            raise WorkFailed(f"workers die as they start: {cause}")
        for unit, shards in filter(None, reversed(seat.calls.values())):
            self._batches.pop(unit.name, None)  # one at a time, so that only a guilty shard runs out of attempts
            for shard in reversed(shards):
                if not self.retry(backlog, unit, shard, 1 if seat.node in self._nodes else NODE_LOSS):
                    last = cause.strip().splitlines()[-1] + (f"; {seat.delay.text}" if seat.delay else "")
                    yield unit, shard, Raised(f"its worker was lost {ATTEMPTS} times, last with: {last}", cause)

    def _wait_for_workers(self, idle: float) -> None:
        limit = self._options.wait or WAIT_SECONDS
        if idle < min(NOTICE_SECONDS, limit):
            self._notify(next((seat.delay.text for seat in self._seats if seat.delay and seat.delay.overdue), None))
            return
        free, room = ray.available_resources(), any(map(self.placement.room, self._nodes.values()))
        has = f"has {free.get('GPU', 0):g} GPU and {free.get('CPU', 0):g} CPU free" if room else "has no such node"
        problem = f"a worker needs {self.placement}, and the cluster {has}"
        if idle >= limit:
            raise WorkFailed(f"no worker for {limit:g} seconds: {problem}")
        self._notify(f"Waiting up to {limit:g} seconds: {problem}")
