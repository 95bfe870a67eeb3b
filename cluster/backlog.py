"""The shards that wait for a worker. They are made as they are taken, so a million cost no more memory than ten."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from .units import Shard, Unit

ATTEMPTS = 5

Batch = tuple[Unit, list[Shard]]

log = logging.getLogger(__name__)


@dataclass
class _Stretch:
    unit: Unit
    shards: Iterator[Shard]
    count: int
    retry: bool = False


class Backlog:
    def __init__(self) -> None:
        self._queues: dict[str, deque[_Stretch]] = defaultdict(deque)
        self._counts: Counter[str] = Counter()
        self._dropped: set[Unit] = set()
        self._strikes: dict[tuple[Unit, Shard], float] = {}  # of each shard that was queued again

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, unit: Unit, shards: Iterable[Shard], count: int) -> None:
        self._queues[unit.group].append(_Stretch(unit, iter(shards), count))
        self._counts[unit.group] += count

    def retry(self, unit: Unit, shard: Shard, cause: str, strike: float = 1) -> bool:
        """Queue a shard again, unless it has had all its attempts."""
        strikes = self.strikes(unit, shard) + strike
        self._strikes[unit, shard] = strikes
        if strikes >= ATTEMPTS:
            return False
        log.warning("Retrying shard %d of %s (%g of %d strikes): %s", shard.number, unit.name, strikes, ATTEMPTS, cause)
        if unit not in self._dropped:
            self._queues[unit.group].appendleft(_Stretch(unit, iter([shard]), 1, retry=True))
            self._counts[unit.group] += 1
        return True

    def strikes(self, unit: Unit, shard: Shard) -> float:
        return self._strikes.get((unit, shard), 0)

    def is_retry(self, unit: Unit, shard: Shard) -> bool:
        return (unit, shard) in self._strikes

    def has(self, group: str) -> bool:
        return bool(self._counts[group])

    def drop(self, unit: Unit) -> None:
        """Start no more of this unit's shards."""
        self._dropped.add(unit)
        kept = self._queues[unit.group] = deque(x for x in self._queues[unit.group] if x.unit is not unit)
        self._counts[unit.group] = sum(stretch.count for stretch in kept)

    def next_is_retry(self, group: str) -> bool:
        return self.has(group) and self._queues[group][0].retry

    def take(self, group: str, most: Callable[[Unit], int]) -> Batch:
        """Shards of one unit, of a group that has some."""
        stretch = self._queues[group][0]
        count = min(stretch.count, most(stretch.unit))
        stretch.count -= count
        self._counts[group] -= count
        if not stretch.count:
            self._queues[group].popleft()
        return stretch.unit, list(islice(stretch.shards, count))

    def group_for(self, held: str, served: Iterable[str]) -> str:
        """The group that an actor holds; else the first that nobody serves; else the one with most for each actor."""
        if self.has(held):
            return held
        serving = Counter(served)
        return min(+self._counts, key=lambda group: serving[group] / self._counts[group])
