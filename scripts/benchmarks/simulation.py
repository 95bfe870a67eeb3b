"""Speed and memory of simulations, each beside its peer in the same run.

python -m rungway.scripts.benchmarks.simulation [kernels|overhead|workers|memory|paper]...
"""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil

from ... import jobs
from ...cluster.connection import connected
from ...cluster.receipts import RECEIPTS
from ...sim.catalog import BUILT_INS, BuiltIn
from ...sim.streams import block_seeds
from ...sim.tally import Tally

BASELINE = Path(__file__).parents[2] / "tests" / "numpy_models.py"
RUNGWAY = str(Path(sys.executable).with_name("rungway"))
SETTINGS = [
    ("flip-test", {}),
    ("flip-test", {"people": 10, "items": 12}),
    ("flip-test", {"people": 600, "items": 200}),
    ("labelling", {}),
    ("labelling", {"threshold": True, "night_queue": True}),
    ("labelling", {"raters": 10, "items": 40}),
    ("labelling", {"raters": 600, "items": 20_000}),
]
STEADY = """
def simulate(rng, steps):
    x = rng.random()
    for _ in range(steps):
        x = 3.9 * x * (1 - x)
    return {"x": x, "high": x > 0.5, "y": rng.random()}
"""
CHEAP = "def simulate(rng, size): return {'x': rng.standard_normal(size)}"


def _rate(work: Callable[[], Any], count: int, seconds: float = 0.4) -> float:
    """Replications for each second of this thread's CPU time."""
    began, calls = time.thread_time(), 0
    while (spent := time.thread_time() - began) < seconds:
        work()
        calls += 1
    return calls * count / spent


def _config(folder: Path, code: str = "", **keys: Any) -> Path:
    (folder / "model.py").write_text(code)
    (folder / "config.yaml").write_text(json.dumps({"kind": "simulation", "model": "model.py", **keys}))
    return folder / "config.yaml"


def _command(*arguments: Any) -> tuple[float, int]:
    """The wall time of a rungway command, and the peak resident memory of its own process."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([RUNGWAY, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise click.ClickException(f"rungway {arguments[0]} exited with {process.returncode}")
    return time.perf_counter() - began, peak


def _race(built_in: BuiltIn, setting: dict[str, Any], peer: Callable[..., Any]) -> np.ndarray:
    p = built_in.parameters(**setting)
    usual = max(1, int(2e5 / built_in.nanoseconds(p)))
    count = 8 * min(1024, 125 * usual)

    def ours() -> list[Tally]:
        return [Tally.of(values) for values in built_in.simulate(p, block_seeds(1, 0, count)).values()]

    ours()
    peer(1, p)
    size = max((usual * k for k in (1, 2, 4, 8, 16)), key=lambda n: _rate(partial(peer, n, p), n))
    return np.max([(_rate(ours, count), _rate(partial(peer, size, p), size)) for _ in range(3)], axis=0)


def kernels(_: Path) -> None:
    """NumPy gets its best batch size, and skips the item-level estimator. The kernel's time includes its tallies."""
    if not BASELINE.exists():
        raise click.ClickException("the NumPy baseline lives with the tests; run this from a checkout")
    baselines, rng = runpy.run_path(str(BASELINE)), np.random.Generator(np.random.SFC64(1))
    peers = {"flip-test": partial(baselines["flip_test"], item_level=False), "labelling": baselines["labelling"]}
    for model, setting in SETTINGS:
        fast, slow = _race(BUILT_INS[model], setting, partial(peers[model], rng))
        click.echo(f"{model} {setting or ''}: {fast:,.0f}/s against NumPy's {slow:,.0f}/s, {fast / slow:.1f}x")


def overhead(folder: Path) -> None:
    """A function of 100 µs in a bare loop, and through one Ray worker from its first receipt to its last."""
    simulate = runpy.run_path(str(_config(folder, STEADY).with_name("model.py")))["simulate"]
    rng, shard, shards = np.random.default_rng(1), 5000, 4
    steps = round(1000 * 100e-6 * max(_rate(partial(simulate, rng, 1000), 1) for _ in range(3)))
    config = _config(folder, STEADY, replications=(shards + 1) * shard, shard_size=shard, parameters={"steps": steps})

    def engine(out: Path) -> float:
        jobs.run(config, out, workers=1, progress=False)
        return np.ptp([receipt.stat().st_mtime for receipt in (out / RECEIPTS).rglob("*.json")])

    def bare() -> float:
        began = time.perf_counter()
        for _ in range(shards * shard):
            simulate(rng, steps)
        return time.perf_counter() - began

    with connected(None):
        passes = [(bare(), engine(folder / str(number))) for number in range(6)]
    alone, each = np.min(passes, axis=0) / (shards * shard) * 1e6
    click.echo(f"overhead: {each:.1f} µs a replication against {alone:.1f} µs in a bare loop, {each / alone - 1:+.1%}")


def workers(folder: Path) -> None:
    """Whole commands, with Ray's start and the report, on a job that takes two workers about a minute."""
    p = BUILT_INS["flip-test"].parameters()
    count = round(110 * _rate(partial(BUILT_INS["flip-test"].simulate, p, block_seeds(1, 0, 8192)), 8192, 10), -5)
    config = _config(folder, model="flip-test", replications=count)
    one, two = (_command("run", config, "--out", folder / str(n), "--workers", n)[0] for n in (1, 2))
    same = (folder / "1" / "results.json").read_bytes() == (folder / "2" / "results.json").read_bytes()
    click.echo(f"workers: {count:,.0f} replications in {one:.1f} s on one and {two:.1f} s on two, {one / two:.2f}x")
    click.echo(f"  identical results.json: {same}; resume: {_command('run', config, '--out', folder / '2')[0]:.1f} s")


def memory(folder: Path) -> None:
    for count in (1, 10**6, 10**8):
        config = _config(folder, CHEAP, replications=count)
        seconds, peak = _command("run", config, "--out", folder / str(count))
        click.echo(f"memory: {count:,} replications in {seconds:.1f} s, driver peak {peak / 1e6:.0f} MB")


def paper(folder: Path) -> None:
    first, again = (_command("paper", "--out", folder)[0] for _ in range(2))
    click.echo(f"paper: {first:.1f} s; resume: {again:.1f} s")


PARTS = {part.__name__: part for part in (kernels, overhead, workers, memory, paper)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    for name in parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main()
