"""What the float32 floor, the random directions and placebos add to a whole `rungway run`."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import zarr
from zarr.codecs import Crc32cCodec

from ... import jobs
from ...jobs.analyses.ladder.analysis import analyze_measures
from ...jobs.analyses.ladder.directions import Directions
from ...jobs.analyses.ladder.plan import LadderPlan
from ...jobs.analyses.ladder.vectors import Vectors
from ...jobs.study.analysis.directions import projection_table
from .measuring import fastest, rungway, usage
from .rows import BenchmarkRow
from .sweep import DEEPEST, SHAPE
from .synthetic import ON_GPU, build_model, shortened, write_config
from .tokenizing import H100_RATE
from .workload import QWEN3_4B, TokenizedChat, study_workload

RUNGS = ["bf16", "rtn-w8", "rtn-w4", "rtn-w3"]
DIRECTIONS = ("first", "second", "third")
CONVERSATIONS = 2_220  # the study's, on a CPU too, since the floor's share depends on their number
SHORTER = 80  # on a CPU
MOST_SHARE = 0.1
PLACEBOS = 19
SHARD = 1024


def _conversations(on_cpu: int) -> list[TokenizedChat]:
    return study_workload() if ON_GPU else list(shortened(on_cpu, SHORTER))


def _seconds(folder: Path, out: str, conversations: Sequence[TokenizedChat], **keys: Any) -> float:
    write_config(folder, conversations, layers=[DEEPEST], **keys)
    return usage(rungway("run", "config.yaml", "--out", out), cwd=folder).seconds


def _work(conversations: Sequence[TokenizedChat]) -> str:
    tokens = sum(len(conversation.tokens) for conversation in conversations)
    return f"{len(conversations):,} chats, {tokens:,} tokens, {DEEPEST + 1} layers of width {SHAPE['hidden_size']:,}"


def default(folder: Path) -> Iterator[BenchmarkRow]:
    """The checks cannot be turned off. They are what directions add to a run, less the tests of its measures."""
    conversations = _conversations(CONVERSATIONS)
    build_model(folder, SHAPE)
    rng = np.random.default_rng(0)
    for name in DIRECTIONS:
        safetensors.numpy.save_file({name: rng.normal(size=SHAPE["hidden_size"])}, folder / f"{name}.safetensors")
    directions = {name: f"{name}.safetensors" for name in DIRECTIONS}
    _seconds(folder, "warm", conversations if ON_GPU else conversations[:1], rungs=RUNGS[:1])  # digests, compiling
    bare = _seconds(folder, "bare", conversations, rungs=RUNGS)
    whole = _seconds(folder, "out", conversations, rungs=RUNGS, directions=directions)
    out = folder / "out"
    if jobs.open_run(out).float32() is None:
        raise RuntimeError("the floor failed, so its time was not measured")
    tests = fastest(lambda: jobs.analyze_ladder(out / "measures.csv", plan=out / "plan.yaml"))
    work = f"The default checks: {_work(conversations)}, bf16 and three RTN rungs, three directions"
    against = f"{1 + MOST_SHARE:g}× the {bare + tests:.1f} s without them"
    yield BenchmarkRow(work, f"{whole:.1f} s", against, (1 + MOST_SHARE) * (bare + tests) / whole)


def readings(folder: Path) -> Iterator[BenchmarkRow]:
    """The driver's part, which a GPU does not shorten: at full size, from stores that are chunked as a run's are."""
    workload = study_workload()
    final = np.concatenate([np.arange(len(chat.spans)) == len(chat.spans) - 1 for chat in workload])
    items, samples = (np.char.mod("%d", labels).astype(object) for labels in np.divmod(np.arange(len(workload)), 10))
    rng, hidden = np.random.default_rng(0), QWEN3_4B["hidden_size"]

    def stored(rung: str) -> Vectors:
        values = rng.standard_normal((len(final), 1, hidden), np.float32)
        pooled = zarr.create_array(folder / rung, data=values, chunks=(SHARD, 1, hidden), compressors=Crc32cCodec())
        shards = [slice(start, start + SHARD) for start in range(0, len(final), SHARD)]
        return Vectors(items, samples, lambda: (np.asarray(pooled[rows])[final[rows]] for rows in shards))

    measures = {name: (0, rng.normal(size=hidden)) for name in DIRECTIONS}
    group = Directions(measures, {rung: stored(rung) for rung in RUNGS})
    table = projection_table(group)
    endpoints = {f"{x}-{how}": {"measure": x, "statistic": how} for x in DIRECTIONS for how in ("mean", "sd")}
    plan = LadderPlan.model_validate({"rungs": RUNGS, "endpoints": endpoints})
    whole = fastest(lambda: analyze_measures(table, plan, directions=[group]))
    tests = fastest(lambda: analyze_measures(table, plan))
    work = (
        f"Random directions: {len(workload):,} chats at width {hidden:,}, four rungs, three directions' means and SDs"
    )
    on_h100 = len(RUNGS) * sum(len(chat.tokens) for chat in workload) / H100_RATE
    against = f"{MOST_SHARE:.0%} of the {on_h100:.0f} s that an H100's engine alone takes"
    yield BenchmarkRow(work, f"{whole - tests:.2f} s", against, MOST_SHARE * on_h100 / (whole - tests))


def placebos(folder: Path) -> Iterator[BenchmarkRow]:
    """Each extends a copy of the same finished run."""
    conversations = _conversations(100)
    build_model(folder, SHAPE)
    rungs = ["bf16", "rtn-w4"]
    further = [f"rtn-w{bits}-g{group}" for group in (16, 32, 64, 192) for bits in (3, 4, 5, 6, 8)][:PLACEBOS]
    _seconds(folder, "placebos", conversations, rungs=rungs)
    shutil.copytree(folder / "placebos", folder / "rungs")
    ours = _seconds(folder, "placebos", conversations, rungs=rungs, placebos=PLACEBOS)
    theirs = _seconds(folder, "rungs", conversations, rungs=[*rungs, *further])
    work = f"{PLACEBOS} placebos of rtn-w4: {_work(conversations)}"
    yield BenchmarkRow(work, f"{ours:.1f} s", f"{PLACEBOS} further rungs, {theirs:.1f} s", theirs / ours)


PARTS = {"default": default, "readings": readings, "placebos": placebos}
