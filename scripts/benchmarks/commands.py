"""The commands and calls around a run, on a small run, one of the usual size, and one ten times that."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
import yaml

from ... import jobs
from ...cluster.connection import connected
from .measuring import fastest, rungway, usage
from .rows import BenchmarkRow, linear, listed, within
from .synthetic import TINY, build_model, shortened, write_config, write_study

CONVERSATIONS = (222, 2_220, 22_200)  # the study has 2,220
SHORTER = 40  # than the study's, so that the runs can be made in seconds
SAMPLES = (3, 30)
LARGE_CHATS = 300
CELLS = (2, 20, 200)
MODEL = "def simulate(rng, size, mean): return {'x': rng.normal(mean, size=size)}"


def _seconds(*arguments: object, passes: int = 1) -> float:
    return usage(rungway(*arguments), passes).seconds


def start(folder: Path) -> Iterator[BenchmarkRow]:
    bare, init = _seconds("--help", passes=3), _seconds("init", "capture", folder / "new")
    yield within("`--help`", [bare], 0.5)
    yield BenchmarkRow("`init capture`", f"{init:.2f} s", "`--help`", bare / init, None)


def _finished(folders: Sequence[Path], sizes: str) -> Iterator[BenchmarkRow]:
    """Each folder holds config.yaml, and its finished run in out/."""
    runs = [(folder / "config.yaml", folder / "out") for folder in folders]
    yield within(f"`status`, {sizes}", [_seconds("status", out, passes=2) for _, out in runs], 0.5)
    yield within(f"Finished resume, {sizes}", [_seconds("run", config, "--out", out) for config, out in runs], 3)
    yield linear(f"`verify`, {sizes}", [_seconds("verify", out) for _, out in runs])
    yield linear(f"`report`, {sizes}", [_seconds("report", out) for _, out in runs])
    yield linear(f"`plan`, {sizes}", [_seconds("plan", config) for config, _ in runs])


def capture(folder: Path) -> Iterator[BenchmarkRow]:
    folders, sizes, runs = [folder / str(count) for count in CONVERSATIONS], f"{listed(CONVERSATIONS)} chats", []
    for each, count in zip(folders, CONVERSATIONS, strict=True):
        build_model(each, TINY)
        safetensors.numpy.save_file({"d": np.ones(TINY["hidden_size"])}, each / "d.safetensors")
        rungs = ["fp32", "rtn-w8", "rtn-w4", "rtn-w3"]
        write_config(each, shortened(count, SHORTER), rungs=rungs, layers=[0], directions={"d": "d.safetensors"})
        runs.append(usage(rungway("run", each / "config.yaml", "--out", each / "out")))
    seconds, peaks = zip(*runs, strict=True)
    yield linear(f"`run` of four rungs of a tiny model, {sizes}", seconds)
    memory = f"{listed(peak / 1e6 for peak in peaks)} MB"
    yield BenchmarkRow("Its driver's peak memory", memory, "1.2× the size before", 1.2 * peaks[-2] / peaks[-1])
    yield from _finished(folders, sizes)
    reads = [fastest(lambda each=each: jobs.open_run(each / "out").activations().pooled.values) for each in folders]
    yield linear(f"`open_run` and one rung's vectors, {sizes}", reads)


def large(folder: Path) -> Iterator[BenchmarkRow]:
    """Every token's vector at the width of a 4B model, for about as many bytes as one exported rung has."""
    build_model(folder, TINY | {"hidden_size": 2560})
    write_config(folder, shortened(LARGE_CHATS, 1), rungs=["fp32", "rtn-w4"], layers=[0], token_vectors=1)
    run = ("run", folder / "config.yaml", "--out", folder / "out", "--in-process")
    _seconds(*run)
    size = f"{sum(path.stat().st_size for path in (folder / 'out').rglob('*')) / 1e9:.0f} GB"
    resume, verify = _seconds(*run), _seconds("verify", folder / "out")
    yield within(f"Finished resume, a capture of {size}", [resume], 3)
    yield BenchmarkRow("The same", f"{resume:.2f} s", f"`verify`, {verify:.2f} s", verify / resume, None)


def simulation(folder: Path) -> Iterator[BenchmarkRow]:
    folders, sizes = [folder / str(cells) for cells in CELLS], f"{listed(CELLS)} cells"
    with connected(None):
        for each, cells in zip(folders, CELLS, strict=True):
            each.mkdir()
            config = {"kind": "simulation", "model": "model.py", "replications": 10_000, "keep_values": True}
            (each / "model.py").write_text(MODEL)
            (each / "config.yaml").write_text(json.dumps(config | {"grid": {"mean": list(range(cells))}}))
            jobs.run(each / "config.yaml", each / "out", progress=False)
    yield from _finished(folders, sizes)
    reads = [fastest(partial(jobs.replication_values, each / "out")) for each in folders]
    yield linear(f"`replication_values`, {sizes}", reads)


def study(folder: Path) -> Iterator[BenchmarkRow]:
    folders = [folder / str(samples) for samples in SAMPLES]
    for each, samples in zip(folders, SAMPLES, strict=True):
        write_study(each, {"model": "model", "engine": "transformers"})
        config = yaml.safe_load((each / "config.yaml").read_text())
        config["generation"] |= {"samples": samples, "shard_size": 24}
        (each / "config.yaml").write_text(yaml.safe_dump(config))
        usage(rungway("run", each / "config.yaml", "--out", each / "out", "--in-process"))
    yield from _finished(folders, f"a study of {listed(SAMPLES)} samples an item")


PARTS = {part.__name__: part for part in (start, capture, large, simulation, study)}
