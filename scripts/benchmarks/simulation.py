"""Speed and memory of simulations, each beside its peer in the same run."""

import json
import runpy
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from ... import jobs
from ...cluster.connection import connected
from ...cluster.receipts import RECEIPTS
from ...sim.built_ins import BuiltIn
from ...sim.catalog import BUILT_INS
from ...sim.streams import block_seeds
from ...sim.tally import Tally
from .measuring import rungway, usage
from .rows import BenchmarkRow, listed
from .simulation_joblib import joblib
from .simulation_search import search

BASELINE = Path(__file__).parents[2] / "tests" / "numpy_models.py"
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


def _rate(work: Callable[[], Any], count: int, seconds: float = 0.25) -> float:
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


def kernels(_: Path) -> Iterator[BenchmarkRow]:
    """NumPy gets its best batch size, and skips the item-level estimator. The kernel's time includes its tallies."""
    if not BASELINE.exists():
        raise click.ClickException("the NumPy baseline lives with the tests; run this from a checkout")
    baselines, rng = runpy.run_path(str(BASELINE)), np.random.Generator(np.random.SFC64(1))
    peers = {"flip-test": partial(baselines["flip_test"], item_level=False), "labelling": baselines["labelling"]}
    for model, setting in SETTINGS:
        fast, slow = _race(BUILT_INS[model], setting, partial(peers[model], rng))
        work = f"`{model}`, {', '.join(f'{key} {value}' for key, value in setting.items()).lower() or 'defaults'}"
        target = 5 if setting else 10
        yield BenchmarkRow(work, f"{fast:,.0f} a CPU-second", f"batched NumPy, {slow:,.0f}", fast / slow, target)


def overhead(folder: Path) -> Iterator[BenchmarkRow]:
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
        passes = [(bare(), engine(folder / str(number))) for number in range(3)]
    alone, each = np.min(passes, axis=0) / (shards * shard) * 1e6
    yield BenchmarkRow(
        "A function of 100 µs", f"{each:.1f} µs", f"1.1× a bare loop's {alone:.1f} µs", 1.1 * alone / each
    )


def workers(folder: Path) -> Iterator[BenchmarkRow]:
    """Whole commands, with Ray's start and the report, on a minute of one core's work."""
    p = BUILT_INS["flip-test"].parameters()
    simulate = partial(BUILT_INS["flip-test"].simulate, p, block_seeds(1, 0, 8192))
    simulate()
    count = round(60 * _rate(simulate, 8192, 1), -5)
    config = _config(folder, model="flip-test", replications=count)
    one, two = (usage(rungway("run", config, "--out", folder / str(n), "--workers", n)).seconds for n in (1, 2))
    if (folder / "1" / "results.json").read_bytes() != (folder / "2" / "results.json").read_bytes():
        raise ArithmeticError("one worker and two gave different results")
    work = f"{count:,.0f} of `flip-test` on two workers, whole command"
    yield BenchmarkRow(work, f"{two:.1f} s", f"one worker, {one:.1f} s", one / two, 1.8)


def memory(folder: Path) -> Iterator[BenchmarkRow]:
    counts = 10**6, 10**8
    few, many = (
        usage(rungway("run", _config(folder, CHEAP, replications=count), "--out", folder / str(count))).peak / 1e6
        for count in counts
    )
    work = f"The driver's peak memory, {listed(counts)} replications"
    yield BenchmarkRow(work, f"{listed([few, many])} MB", "1.2× the size before", 1.2 * few / many)


PARTS = {part.__name__: part for part in (kernels, overhead, workers, memory, joblib, search)}
