"""The rows of `generation speed`, for each engine that is installed."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from .rows import BenchmarkRow
from .synthetic import ON_GPU

ITEMS, SAMPLES, TURNS, TOKENS = (60, 10, 3, 256) if ON_GPU else (60, 10, 2, 12)
PASSES = 2 if ON_GPU else 1
DTYPE = "bfloat16" if ON_GPU else "float32"


def measure(engine: str, _folder: Path) -> Iterator[BenchmarkRow]:
    options = {"items": ITEMS, "samples": SAMPLES, "turns": TURNS, "tokens": TOKENS, "dtype": DTYPE, "passes": PASSES}
    command = [sys.executable, "-m", f"{__package__}.generation", "speed", engine]
    command += [f"--{name}={value}" for name, value in options.items()]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    rates = json.loads(next(line for line in reversed(printed) if line.startswith("{")))["tokens_per_second"]
    ours, theirs = rates["rungway"], rates["peer"]
    work = f"{ITEMS * SAMPLES} conversations of {TURNS} replies of up to {TOKENS} tokens, {DTYPE}"
    yield BenchmarkRow(work, f"{ours:,.0f} tokens/s", f"a direct batch, {theirs:,.0f}", ours / theirs)


PARTS = {engine: partial(measure, engine) for engine in ("transformers", "vllm") if find_spec(engine)}
