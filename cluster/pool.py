"""Hands shards to actors, starts actors on nodes that join, and replaces those that are lost or stall."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import ray
import ray.exceptions

from .actor import DEPTH, Arrival, Records, end_actors, start_actor
from .attempts import Raised
from .backlog import ATTEMPTS, Backlog, Batch
from .connection import interruptibly
from .errors import WorkFailed
from .executor import NOTICE_SECONDS, ExecutorRequest, Outcome, worker_status
from .nodes import Admission, live_nodes
from .placement import Placement
from .progress import StallClock, relay
from .receipts import Written
from .units import Shard, Unit

NODE_LOSS = 0.05  # of an attempt: a pre-empted node is seldom the shard's fault
BATCH_SECONDS, BATCH_SHARDS = 0.1, 64  # very quick shards travel together, since a call costs a millisecond
ASK_SECONDS = 3  # between questions to an actor whose shard goes on
LONGEST_TICK = 2  # a longer gap between two checks was the driver's own
ANSWER_SECONDS = 2  # added to --stall, for a question and its answer to travel
START_SECONDS = 120
WAIT_SECONDS = 12 * 3600


log = logging.getLogger(__name__)


@dataclass(eq=False)
class _ActorSlot:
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

    def status(self) -> dict[str, Any]:
        return worker_status(
            self.host, *self.shards[0], self.clock.latest and self.clock.latest.doing, self.clock.silent
        )

    def restart_clock(self) -> None:
        self.clock = StallClock()
        self.asked_at = time.monotonic()
        self.warning = None

    def hear(self, timeout: float) -> None:
        """Take the answer about its activity, if that comes in time."""
        if self.asked and ray.wait([self.asked], timeout=timeout)[0]:
            with suppress(ray.exceptions.RayError):  # its other calls tell of the loss
                answer: Any = ray.get(self.asked)
                self.clock.hear(answer[0])
                self.take(answer[1])
            self.asked = None

    def take(self, records: Records) -> None:
        relay(records)
        for record in records:
            if record["levelno"] >= logging.WARNING:
                self.warning = record["msg"]


class Pool:
    def __init__(self, request: ExecutorRequest, placement: Placement, admission: Admission) -> None:
        self.placement = placement
        self._admission = admission
        self._options = request.options
        self._notify = request.notify
        self._factory = cloudpickle.dumps(request.worker)
        self._early = request.early_actors(placement)
        self._slots: list[_ActorSlot] = []
        # On late nodes that cannot take part. They stay, so that no other goes there.
        self._barred: list[_ActorSlot] = []
        self._nodes = live_nodes()
        self._batches: dict[str, int] = {}
        self._failed_starts = 0
        self._rounds = 0  # calls of `outcomes`; a unit that failed in one may be tried in the next
        self._announced = ""
        self._statuses: list[dict[str, Any]] = []
        self._warned_at = -float("inf")
        self._pickled = lru_cache(64)(lambda unit: cloudpickle.dumps(unit.task))

    def grow(self, shards: int) -> None:
        """Start as many actors as there is room and work for. One with no room asks an autoscaler for a node."""
        barred = {slot.node for slot in self._barred}
        room = sum(self.placement.room(node) for name, node in self._nodes.items() if name not in barred)
        workers = self._options.workers
        autoscaling = self._options.wait is not None
        wanted = workers if workers and autoscaling else min(max(room, 1), workers or room or 1)
        while len(self._slots) < min(wanted, shards):
            actor = self._early.pop() if self._early else start_actor(self.placement)
            self._slots.append(_ActorSlot(actor, {actor.arrive.remote(self._admission, self._factory): None}))

    def close(self) -> None:
        end_actors([*(slot.actor for slot in (*self._slots, *self._barred)), *self._early])

    def await_node(self) -> None:
        """Until the cluster has room for a worker. The actors that wait for it make an autoscaler add nodes."""
        began = time.monotonic()
        self.grow(self._options.workers or 1)
        while not any(map(self.placement.room, self._nodes.values())):
            self._wait_for_workers(time.monotonic() - began)
            time.sleep(1)
            self._nodes = live_nodes()

    def workers(self) -> list[dict[str, Any]]:
        return self._statuses

    def outcomes(self, backlog: Backlog, expected: int) -> Iterator[Outcome | None]:
        self.grow(expected)
        self._rounds += 1
        last_with_worker = checked = time.monotonic()
        while backlog or any(slot.node and slot.calls for slot in self._slots):
            self.grow(len(backlog) + sum(bool(slot.node and slot.calls) for slot in self._slots))
            self._hand_out(backlog)
            owing = {call: slot for slot in self._slots for call in slot.calls}
            ray.wait(list(owing), timeout=1)
            for call in ray.wait(list(owing), num_returns=len(owing), timeout=0)[0]:
                if owing[call] in self._slots:
                    yield from self._collect(backlog, owing[call], call)
            if (now := time.monotonic()) - checked >= 1:
                self._nodes = live_nodes()
                for slot in [slot for slot in self._slots if slot.calls]:
                    slot.clock.advance(min(now - checked, now - slot.clock.started, LONGEST_TICK))
                    self._ask_activity(slot, now)
                    if cause := self._stall(backlog, slot):
                        yield from self._replace(backlog, slot, cause)
                checked = now
                last_with_worker = now if any(slot.node for slot in self._slots) else last_with_worker
                if now - last_with_worker < min(NOTICE_SECONDS, self._options.wait or WAIT_SECONDS):
                    self._pass_on_a_warning()
                else:
                    self._wait_for_workers(now - last_with_worker)
                self._statuses = [slot.status() for slot in self._slots if slot.shards]
                yield None
        self._statuses = []

    def _hand_out(self, backlog: Backlog) -> None:
        """A shard that is being retried has its actor to itself, so that another loss is known to be its own."""

        def most(unit: Unit) -> int:
            return max(1, min(self._batches.get(unit.name, 1), len(backlog) // (4 * len(ready))))

        ready = [slot for slot in self._slots if slot.node]
        for depth in range(DEPTH):
            # Near the end, a shard queued behind a busy actor would be better off on the first free one.
            for slot in (
                slot for slot in ready if len(slot.calls) == depth and len(backlog) >= max(1, depth * len(ready))
            ):
                if not slot.calls:
                    slot.group = backlog.group_for(slot.group, (other.group for other in ready))
                    slot.restart_clock()
                elif backlog.next_is_retry(slot.group) or any(backlog.is_retry(*each) for each in slot.shards):
                    continue
                if backlog.has(slot.group):
                    unit, shards = backlog.take(slot.group, most)
                    call = slot.actor.run.remote(f"{self._rounds}/{unit.name}", self._pickled(unit), shards)
                    slot.calls[call] = unit, shards

    def _collect(self, backlog: Backlog, slot: _ActorSlot, call: ray.ObjectRef) -> Iterator[Outcome]:
        try:
            answer: Any = ray.get(call)
        except ray.exceptions.RayError as error:
            yield from self._replace(backlog, slot, str(error))
            return
        answer, records = answer
        # That answer holds earlier records, and after the last call nothing would read it.
        slot.hear(timeout=ANSWER_SECONDS if len(slot.calls) == 1 else 0)
        slot.take(records)
        if isinstance(answer[-1], Raised) and answer[-1].out_of_memory:  # a fresh process may have room
            yield from self._replace(backlog, slot, answer[-1].message)
            return
        batch = slot.calls.pop(call)
        slot.restart_clock()
        if batch is None:
            self._admit(slot, answer)
            return
        unit, shards = batch
        for shard, outcome in zip(shards, answer, strict=False):
            if isinstance(outcome, Written):
                self._batches[unit.name] = min(BATCH_SHARDS, int(BATCH_SECONDS / (outcome.seconds + 1e-6)))
            yield unit, shard, outcome

    def _admit(self, slot: _ActorSlot, arrival: Arrival) -> None:
        slot.node = arrival.node
        slot.host = arrival.host
        self._failed_starts = 0
        if arrival.objection:
            self._slots.remove(slot)
            self._barred.append(slot)
            self._announce(f"Leaving out the node {slot.host}, which {arrival.objection}")
        else:
            log.info("A worker started on %s", slot.host)

    def _ask_activity(self, slot: _ActorSlot, now: float) -> None:
        """Without waiting, since a stalled actor may never answer."""
        slot.hear(timeout=0)
        if slot.node and not slot.asked and now - slot.asked_at >= min(ASK_SECONDS, self._options.stall / 10):
            slot.asked = slot.actor.activity.remote()
            slot.asked_at = now

    def _stall(self, backlog: Backlog, slot: _ActorSlot) -> str | None:
        if not slot.node:
            return slot.clock.stall(max(self._options.stall, START_SECONDS))
        return slot.clock.stall(self._options.stall + ANSWER_SECONDS, int(backlog.strikes(*slot.shards[0])))

    def _replace(self, backlog: Backlog, slot: _ActorSlot, cause: str) -> Iterator[Outcome]:
        interruptibly(partial(ray.kill, slot.actor))
        self._slots.remove(slot)
        self._nodes = live_nodes()
        said = [line for line in cause.splitlines() if line and not line.startswith("\t")]  # without Ray's ids
        last = " ".join(said)[:1000] + (f"; {slot.warning}" if slot.warning else "")
        if slot.node:
            self._announce(f"Replacing a worker on {slot.host}: {last}")
        elif slot.clock.silent < START_SECONDS:  # else it was only waiting for room
            log.warning("A worker died as it started: %s", last)
            self._failed_starts += 1
            if self._failed_starts > ATTEMPTS * (len(self._slots) + 1):
                raise WorkFailed(f"workers die as they start: {cause}")
        # Of several shards, nothing tells which was running. None is struck, and each is retried alone.
        strike = 0 if len(slot.shards) > 1 else 1 if slot.node in self._nodes else NODE_LOSS
        for unit, shard in reversed(slot.shards):
            if not backlog.retry(unit, shard, f"its worker on {slot.host} was lost: {last}", strike):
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
        warning = next((slot.warning for slot in self._slots if slot.warning), None)
        if warning is None:
            self._notify(None)
        elif time.monotonic() - self._warned_at > NOTICE_SECONDS:
            self._warned_at = time.monotonic()
            self._notify(warning)
