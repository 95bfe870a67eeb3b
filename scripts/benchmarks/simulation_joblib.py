"""Whole scripts and commands against joblib with two jobs, on the same function."""

import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from .measuring import rungway
from .rows import BenchmarkRow

MODEL = """
import numpy as np

def study(rng):
    x = rng.random()
    for _ in range({steps}):
        x = 3.9 * x * (1 - x)
    return {{"x": x, "high": x > 0.5, "y": rng.random()}}
"""
OURS = """
from rungway.jobs import simulate

result = simulate(study, replications={count}, seed=1, workers=2, progress=False)
print(result{table})
"""
JOBLIB = """
from joblib import Parallel, delayed

def replicate(seed):
    return study(np.random.default_rng(seed))

rows = Parallel(2)(delayed(replicate)(seed) for seed in np.random.SeedSequence(1).spawn({count}))
"""
MEANS = "print([np.mean([row[name] for row in rows]) for name in rows[0]])"
TABLE = "import pandas\nprint(pandas.DataFrame(rows).agg(['mean', 'sem']))"


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds, and the CPU-seconds of the command with every process that it waited for."""
    before = psutil.Process().cpu_times()
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    seconds = time.perf_counter() - began
    after = psutil.Process().cpu_times()
    return seconds, after.children_user + after.children_system - before.children_user - before.children_system


def joblib(folder: Path) -> Iterator[BenchmarkRow]:
    """The median of some passes, in which the two take turns. Neither script shows progress."""
    model = MODEL.format(steps=_steps(folder, 100e-6))
    (folder / "model.py").write_text(model)
    for count, way, target in ((200, "call", 1), (200, "table", 1), (200, "command", 0.5), (100_000, "command", 1)):
        (folder / "config.yaml").write_text(f"{{kind: simulation, model: 'model.py:study', replications: {count}}}")
        script = model + OURS.format(count=count, table=".summary" if way == "table" else "")
        peer = model + JOBLIB.format(count=count) + (TABLE if way == "table" else MEANS)
        passes = []
        for number in range(7 if count < 1000 else 3):
            command = rungway("run", "config.yaml", "--out", f"{count}-{number}")
            command = command if way == "command" else [sys.executable, "-c", script]
            passes.append([timed(command, folder), timed([sys.executable, "-c", peer], folder)])
        ours, theirs = np.median(passes, axis=0)
        work = {"call": "a script with `simulate`", "table": "the same as a DataFrame", "command": "whole command"}
        name = f"{count:,} replications of 100 µs, {work[way]}"
        yield BenchmarkRow(name, f"{ours[0]:.2f} s", f"joblib, {theirs[0]:.2f} s", theirs[0] / ours[0], target)
        yield BenchmarkRow(
            "The same, in CPU time", f"{ours[1]:.2f} s", f"{theirs[1]:.2f} s", theirs[1] / ours[1], target
        )


def _steps(folder: Path, seconds: float) -> int:
    steps = 1_000_000
    (folder / "model.py").write_text(MODEL.format(steps=steps))
    study = runpy.run_path(str(folder / "model.py"))["study"]
    began = time.thread_time()
    study(np.random.default_rng(1))
    return round(steps * seconds / (time.thread_time() - began))
