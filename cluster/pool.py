"""Hands shards to actors, starts actors on nodes that join, and replaces those that are lost or stall."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import ray
import ray.exceptions

from .actor import DEPTH, Actor, Arrival, Raised, Records
from .backlog import Backlog, Batch
from .connection import interruptibly
from .errors import WorkFailed
from .nodes import Admission, live_nodes
from .options import Options
from .placement import Placement
from .progress import StallClock, relay
from .receipts import Written
from .units import Shard, Unit, Worker

ATTEMPTS = 5
NODE_LOSS = 0.05  # of an attempt: a pre-empted node is seldom the shard's fault
BATCH_SECONDS, BATCH_SHARDS = 0.1, 64  # very quick shards travel together, since a call costs a millisecond
NOTICE_SECONDS = 30
ASK_SECONDS = 3  # between questions to an actor whose shard goes on
LONGEST_TICK = 2  # a longer gap between two checks was the driver's own
ANSWER_SECONDS = 2  # added to --stall, for a question and its answer to travel
START_SECONDS = 120
CLOSING_SECONDS = 4  # for the head to answer at the end of a run, when it may be gone
WAIT_SECONDS = 12 * 3600

Outcome = tuple[Unit, Shard, Written | Raised]

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Seat:
    """An actor and the calls that it owes. It has no node until it has answered the first."""

    actor: Any
    calls: dict[ray.ObjectRef, Batch | None]
    node: str | None = None
    host: str = ""
    group: str = ""
    clock: StallClock = field(default_factory=StallClock)
    asked: ray.ObjectRef | None = None  # for its activity
    asked_at: float = field(default_factory=time.monotonic)
    warning: str | None = None  # its latest, since it last finished a call

    @property
    def shards(self) -> list[tuple[Unit, Shard]]:
        return [(unit, shard) for unit, shards in filter(None, self.calls.values()) for shard in shards]

    def restart_clock(self) -> None:
        self.clock = StallClock()
        self.asked_at = time.monotonic()
        self.warning = None

    def take(self, records: Records) -> None:
        relay(records)
        for record in records:
            if record["levelno"] >= logging.WARNING:
                self.warning = record["msg"]


class Pool:
    def __init__(
        self,
        worker: Callable[[], Worker],
        placement: Placement,
        admission: Admission,
        options: Options,
        notify: Callable[[str | None], None],
    ) -> None:
        """`notify` is told what holds the work up, and None once that is past."""
        self.placement, self._admission, self._options, self._notify = placement, admission, options, notify
        self._factory, self._actor_class = cloudpickle.dumps(worker), ray.remote(Actor)
        self._seats: list[_Seat] = []
        self._barred: list[_Seat] = []  # on late nodes that cannot take part; they stay, so that no other goes there
        self._nodes = live_nodes()
        self._strikes: dict[tuple[str, int], float] = {}  # of each shard that was queued again
        self._batches: dict[str, int] = {}
        self._failed_starts = 0
        self._rounds = 0  # calls of `outcomes`; a unit that failed in one may be tried in the next
        self._announced = ""
        self._warned_at = -float("inf")
        self._pickled = lru_cache(64)(lambda unit: cloudpickle.dumps(unit.task))

    def grow(self, shards: int) -> None:
        """Start as many actors as there is room and work for. One with no room asks an autoscaler for a node."""
        barred = {seat.node for seat in self._barred}
        room = sum(self.placement.room(node) for name, node in self._nodes.items() if name not in barred)
        workers, autoscaling = self._options.workers, self._options.wait is not None
        wanted = workers if workers and autoscaling else min(max(room, 1), workers or room or 1)
        while len(self._seats) < min(wanted, shards):
            actor_class = self._actor_class.options(**self.placement.demand, max_concurrency=DEPTH + 1)  # `activity`
            actor: Any = interruptibly(partial(actor_class.remote, self._admission, self._factory, self.placement.gpus))
            self._seats.append(_Seat(actor, {actor.arrive.remote(): None}))

    def close(self) -> None:
        with suppress(TimeoutError):  # the head is gone, and the actors go with it
            for seat in (*self._seats, *self._barred):
                interruptibly(partial(ray.kill, seat.actor), CLOSING_SECONDS)

    def await_node(self) -> None:
        """Until the cluster has room for a worker. The actors that wait for it make an autoscaler add nodes."""
        began = time.monotonic()
        self.grow(self._options.workers or 1)
        while not any(map(self.placement.room, self._nodes.values())):
            self._wait_for_workers(time.monotonic() - began)
            time.sleep(1)
            self._nodes = live_nodes()

    def workers(self) -> list[dict[str, Any]]:
        """What each actor that has work is doing, for `status`."""
        return [
            {
                "host": seat.host,
                "unit": unit.name,
                "shard": shard.number,
                "doing": seat.clock.latest.doing if seat.clock.latest else "computing",
                "seconds_since_progress": round(seat.clock.silent),
            }
            for seat in self._seats
            for unit, shard in seat.shards[:1]
        ]

    def retry(self, backlog: Backlog, unit: Unit, shard: Shard, cause: str, strike: float = 1) -> bool:
        """Queue a shard again, unless it has had all its attempts."""
        key = unit.name, shard.number
        strikes = self._strikes[key] = self._strikes.get(key, 0) + strike
        if strikes >= ATTEMPTS:
            return False
        log.warning("Retrying shard %d of %s (%g of %d strikes): %s", shard.number, unit.name, strikes, ATTEMPTS, cause)
        backlog.put_back(unit, shard)
        return True

    def outcomes(self, backlog: Backlog) -> Iterator[Outcome | None]:
        """Run until nothing is waiting or in flight. Yields None about once a second."""
        self._rounds += 1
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
                self._nodes = live_nodes()
                for seat in [seat for seat in self._seats if seat.calls]:
                    seat.clock.advance(min(now - checked, now - seat.clock.started, LONGEST_TICK))
                    self._ask_activity(seat, now)
                    if cause := self._stall(seat):
                        yield from self._replace(backlog, seat, cause)
                checked = now
                staffed = now if any(seat.node for seat in self._seats) else staffed
                if now - staffed < min(NOTICE_SECONDS, self._options.wait or WAIT_SECONDS):
                    self._pass_on_a_warning()
                else:
                    self._wait_for_workers(now - staffed)
                yield None

    def _hand_out(self, backlog: Backlog) -> None:
        """A shard that is being retried has its actor to itself, so that another loss is known to be its own."""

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
                    seat.restart_clock()
                elif backlog.next_is_retry(seat.group) or self._has_retry(seat):
                    continue
                if batch := backlog.take(seat.group, most):
                    unit, shards = batch
                    call = seat.actor.run.remote(f"{self._rounds}/{unit.name}", self._pickled(unit), shards)
                    seat.calls[call] = batch

    def _has_retry(self, seat: _Seat) -> bool:
        return any((unit.name, shards[0].number) in self._strikes for unit, shards in filter(None, seat.calls.values()))

    def _collect(self, backlog: Backlog, seat: _Seat, call: ray.ObjectRef) -> Iterator[Outcome]:
        try:
            answer: Any = ray.get(call)
        except ray.exceptions.RayError as error:
            yield from self._replace(backlog, seat, str(error))
            return
        answer, records = answer
        seat.take(records)
        if isinstance(answer[-1], Raised) and answer[-1].out_of_memory:  # a fresh process may have room
            yield from self._replace(backlog, seat, answer[-1].message)
            return
        batch = seat.calls.pop(call)
        seat.restart_clock()
        if batch is None:
            self._seat(seat, answer)
            return
        unit, shards = batch
        for shard, outcome in zip(shards, answer, strict=False):
            if isinstance(outcome, Written):
                self._batches[unit.name] = min(BATCH_SHARDS, int(BATCH_SECONDS / (outcome.seconds + 1e-6)))
            yield unit, shard, outcome

    def _seat(self, seat: _Seat, arrival: Arrival) -> None:
        seat.node, seat.host, self._failed_starts = arrival.node, arrival.host, 0
        if arrival.objection:
            self._seats.remove(seat)
            self._barred.append(seat)
            self._announce(f"Leaving out the node {seat.host}, which {arrival.objection}")
        else:
            log.info("A worker started on %s", seat.host)

    def _ask_activity(self, seat: _Seat, now: float) -> None:
        """Without waiting, since a stalled actor may never answer."""
        if seat.asked and ray.wait([seat.asked], timeout=0)[0]:
            with suppress(ray.exceptions.RayError):  # its other calls tell of the loss
                answer: Any = ray.get(seat.asked)
                seat.clock.hear(answer[0])
                seat.take(answer[1])
            seat.asked = None
        if seat.node and not seat.asked and now - seat.asked_at >= min(ASK_SECONDS, self._options.stall / 10):
            seat.asked = seat.actor.activity.remote()
            seat.asked_at = now

    def _stall(self, seat: _Seat) -> str | None:
        if not seat.node:
            return seat.clock.stall(max(self._options.stall, START_SECONDS))
        unit, shard = seat.shards[0]
        strikes = int(self._strikes.get((unit.name, shard.number), 0))
        return seat.clock.stall(self._options.stall + ANSWER_SECONDS, strikes)

    def _replace(self, backlog: Backlog, seat: _Seat, cause: str) -> Iterator[Outcome]:
        interruptibly(partial(ray.kill, seat.actor))
        self._seats.remove(seat)
        self._nodes = live_nodes()
        said = [line for line in cause.splitlines() if line and not line.startswith("\t")]  # without Ray's ids
        last = " ".join(said)[:1000] + (f"; {seat.warning}" if seat.warning else "")
        if seat.node:
            self._announce(f"Replacing a worker on {seat.host}: {last}")
        elif seat.clock.silent < START_SECONDS:  # else it was only waiting for room
            log.warning("A worker died as it started: %s", last)
            self._failed_starts += 1
            if self._failed_starts > ATTEMPTS * (len(self._seats) + 1):
                raise WorkFailed(f"workers die as they start: {cause}")
        # Of several shards, nothing tells which was running. None is struck, and each is retried alone.
        strike = 0 if len(seat.shards) > 1 else 1 if seat.node in self._nodes else NODE_LOSS
        for unit, shard in reversed(seat.shards):
            if not self.retry(backlog, unit, shard, f"its worker on {seat.host} was lost: {last}", strike):
                message = f"shard {shard.number}: its worker was lost {ATTEMPTS} times, last with: {last}"
                yield unit, shard, Raised(message, cause)

    def _announce(self, notice: str) -> None:
        if notice != self._announced:
            log.warning("%s", notice)
        self._announced = notice
        self._notify(notice)

    def _wait_for_workers(self, idle: float) -> None:
        limit = self._options.wait or WAIT_SECONDS
        free = interruptibly(ray.available_resources)
        room = any(map(self.placement.room, self._nodes.values()))
        has = f"has {free.get('GPU', 0):g} GPU and {free.get('CPU', 0):g} CPU free" if room else "has no such node"
        problem = f"a worker needs {self.placement}, and the cluster {has}"
        if idle >= limit:
            raise WorkFailed(f"no worker for {limit:g} seconds: {problem}")
        self._announce(f"Waiting up to {limit:g} seconds: {problem}")

    def _pass_on_a_warning(self) -> None:
        """The log has them all. A rate limit alone may cause hundreds."""
        warning = next((seat.warning for seat in self._seats if seat.warning), None)
        if warning is None:
            self._notify(None)
        elif time.monotonic() - self._warned_at > NOTICE_SECONDS:
            self._warned_at = time.monotonic()
            self._notify(warning)
