"""Runs a job's real worker in this process, for tests of many small runs, where each actor would import torch again."""

from functools import cache
from unittest import mock

from rungway.cluster.actor import Raised
from rungway.cluster.job import Job
from rungway.cluster.receipts import write_output


class _Pool:
    def __init__(self, job):
        self._store, self._worker = job.store, job._worker()

    def grow(self, _shards):
        """There is one worker."""

    def outcomes(self, backlog):
        group = ""
        while backlog:
            group = backlog.group_for(group, [])
            unit, (shard,) = backlog.take(group, lambda _: 1)
            try:
                outcome = write_output(self._store, self._worker.run(unit.task, shard, self._store))
            except Exception as error:
                outcome = Raised(f"shard {shard.number}: {type(error).__name__}: {error}", "")
            yield unit, shard, outcome


def in_process():
    return mock.patch.object(Job, "_pool", property(cache(_Pool)))
