"""The job protocol alone: trivial shards through real actors, with a file and a receipt for each.

python -m rungway.scripts.benchmarks.shards [SHARDS ...]
"""

import time

import click
import psutil

from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.scratch import scratch_folder
from ...cluster.storage import Store
from ...cluster.units import Output, Shard, Unit
from .measuring import rungway, usage, watched


class Trivial:
    def run(self, task: str, shard: Shard, store: Store) -> Output:
        return Output({f"{task}/{shard.number}": b"x"})


def measure(out: str, shards: int) -> None:
    with Job(out, "trivial", Trivial, Needs(), Options(progress=False)) as job:
        job.run([Unit("warm", {}, 100, 1, "warm")])
        with watched(psutil.Process()) as peak:
            start, start_cpu = time.perf_counter(), time.process_time()
            job.run([Unit("timed", {}, shards, 1, "timed")])
            seconds, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    click.echo(
        f"{shards:,} shards: {shards / seconds:,.0f} a second, {shards / cpu:,.0f} a second of the driver's CPU; "
        f"driver's peak memory {peak() / 1e6:.0f} MB; status {usage(rungway('status', out)).seconds:.2f} s"
    )


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    for shards in sizes or (10_000, 100_000):
        with scratch_folder() as out:
            measure(str(out), shards)


if __name__ == "__main__":
    main()
