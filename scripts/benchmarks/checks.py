"""What the float32 floor, the random directions and placebos add to a whole `rungway run`."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ... import jobs
from .measuring import fastest, rungway, usage
from .rows import Row
from .sweep import DEEPEST, SHAPE
from .synthetic import ON_GPU, build_model, shortened, write_config
from .workload import Conversation, study_workload

RUNGS = ["bf16", "rtn-w8", "rtn-w4", "rtn-w3"]
DIRECTIONS = ("first", "second", "third")
CONVERSATIONS = 2_220  # the study's, on a CPU too, since the floor's share depends on their number
SHORTER = 80  # on a CPU
MOST_SHARE = 0.1
PLACEBOS = 19


def _conversations(on_cpu: int) -> list[Conversation]:
    return study_workload() if ON_GPU else list(shortened(on_cpu, SHORTER))


def _seconds(folder: Path, out: str, conversations: Sequence[Conversation], **keys: Any) -> float:
    write_config(folder, conversations, layers=[DEEPEST], **keys)
    return usage(rungway("run", "config.yaml", "--out", out), cwd=folder).seconds


def _work(conversations: Sequence[Conversation]) -> str:
    tokens = sum(len(conversation.tokens) for conversation in conversations)
    return f"{len(conversations):,} chats, {tokens:,} tokens, {DEEPEST + 1} layers of width {SHAPE['hidden_size']:,}"


def default(folder: Path) -> Iterator[Row]:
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
    checks = whole - bare - tests
    work = f"The default checks: {_work(conversations)}, bf16 and three RTN rungs, three directions"
    ours = f"{checks:.1f} s of {whole:.1f} s ({checks / whole:.1%})"
    yield Row(work, ours, f"{MOST_SHARE:.0%} of the run", MOST_SHARE / max(checks / whole, 0.01))


def placebos(folder: Path) -> Iterator[Row]:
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
    yield Row(work, f"{ours:.1f} s", f"{PLACEBOS} further rungs, {theirs:.1f} s", theirs / ours)


PARTS = {"default": default, "placebos": placebos}
