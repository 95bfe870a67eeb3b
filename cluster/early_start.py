"""A private Ray, and actors on it, that start while the driver still checks its inputs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from .actor import end_actors, start_actor
from .connection import connected
from .machine import local_gpu_memory
from .nodes import live_nodes
from .options import Options
from .placement import Needs, Placement, place


class EarlyStart:
    """Whatever fails here is left to the job's own start, which tries again and raises."""

    def __init__(self, guess: Needs, options: Options, warm_up: Callable[[], None] | None) -> None:
        """Actors start only if they have something to do meanwhile, such as importing their libraries."""
        self._connection = ExitStack()
        self._placement: Placement | None = None
        self._actors: list[Any] = []
        self._starter = ThreadPoolExecutor(1)
        self._starter.submit(self._start, guess, options, warm_up)

    def take_actors(self, placement: Placement | None) -> list[Any]:
        """All of them if the guess led to this placement. Else they are ended, to make room."""
        self._starter.shutdown()
        actors = self._actors
        self._actors = []
        if placement == self._placement:
            return actors
        end_actors(actors)
        return []

    def close(self) -> None:
        with self._connection:
            self.take_actors(None)

    def _start(self, guess: Needs, options: Options, warm_up: Callable[[], None] | None) -> None:
        self._connection.enter_context(connected(None))
        nodes = [{**node, **local_gpu_memory()} for node in live_nodes().values()]
        if warm_up and len(nodes) == 1:
            placement = self._placement = place(guess, nodes, options)
            room = placement.room(nodes[0])
            for _ in range(min(room, guess.shards or room, options.workers or room)):
                self._actors.append(start_actor(placement, warm_up))
