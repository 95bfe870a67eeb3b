"""Requests that arrive together share one write to the disk, so that a slow disk makes no queue of them."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from .database import Database


class _Waiting(NamedTuple):
    work: Callable[[], Any]
    result: asyncio.Future[Any]


class GroupCommit:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Waiting] = []

    async def run[T](self, work: Callable[[], T]) -> T:
        """What `work` gives, once all that it wrote is on disk. If it raises, it has written nothing."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._commit_waiting)
        result: asyncio.Future[T] = loop.create_future()
        self._waiting.append(_Waiting(work, result))
        return await asyncio.shield(result)

    def _commit_waiting(self) -> None:
        waiting = self._waiting
        self._waiting = []
        self._commit(waiting)

    def _commit(self, group: list[_Waiting]) -> None:
        try:
            with self._database.transaction():
                values = [work() for work, _ in group]
        except Exception as error:
            if len(group) == 1:
                group[0].result.set_exception(error)
            else:
                for alone in group:  # so that one fault fails one request
                    self._commit([alone])
        else:
            for (_, result), value in zip(group, values, strict=True):
                result.set_result(value)
