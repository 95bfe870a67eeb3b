"""A whole `rungway run`, from the command's start to its report, beside a script that does the same.

Run as a module, with the rungs as its arguments, this is that script.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from ...capture.quantize import quantize
from ...capture.rungs import parse_quantizer
from .measuring import rungway, usage
from .peers import require_agreement, tuned_transformers
from .rows import BenchmarkRow
from .synthetic import DEVICE, ON_GPU, build_model, shortened, write_config
from .workload import CPU_LAYER, LAYER, QWEN3_4B, SMOL, TokenizedChat, study_workload

RUNGS = ["bf16" if ON_GPU else "fp32", "rtn-w8", "rtn-w4", "rtn-w3"]
DTYPE, DEEPEST = (torch.bfloat16, LAYER) if ON_GPU else (torch.float32, CPU_LAYER)
SHAPE = QWEN3_4B if ON_GPU else {**QWEN3_4B, **SMOL, "num_hidden_layers": 2 * CPU_LAYER}


def _conversations() -> list[TokenizedChat]:
    return study_workload() if ON_GPU else study_workload(every=81, vocab=SMOL["vocab_size"])


def _seconds(command: list[str], folder: Path, caches: str | None = None) -> float:
    """Without a folder of `caches`, the command starts with empty compiler and digest caches."""
    names = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "XDG_CACHE_HOME")
    environment = os.environ | dict.fromkeys(names, caches or tempfile.mkdtemp(dir=folder))
    return usage(command, cwd=folder, env=environment).seconds


def _script_seconds(folder: Path, chats: Sequence[TokenizedChat], rungs: Sequence[str]) -> float:
    """It leaves the inputs, and the script's vectors, in the folder."""
    write_config(folder, chats, rungs=list(rungs), layers=[DEEPEST])
    (folder / "chats.json").write_text(json.dumps(chats))
    return _seconds([sys.executable, "-m", __name__, *rungs], folder)


def _run_seconds(folder: Path, *flags: str, caches: str | None = None) -> float:
    """rungway's time on the script's inputs, once it is seen to give the same vectors."""
    from ...jobs import open_run  # the peer script must not pay for this import

    out = tempfile.mkdtemp(dir=folder)
    seconds = _seconds(rungway("run", "config.yaml", "--out", out, *flags), folder, caches)
    run = open_run(out)
    for rung in run.rungs:
        store = run.activations(rung=rung)
        found = store.pooled.values[np.lexsort((store.message_index, store.conversation_id.values.astype(int))), 0]
        require_agreement(found, np.load(folder / f"{rung}.npy"), DTYPE)
    return seconds


def _tokens(chats: Sequence[TokenizedChat]) -> int:
    return sum(len(chat.tokens) for chat in chats)


def four_rungs(folder: Path) -> Iterator[BenchmarkRow]:
    """On a GPU the target is for a run that finds its compiled code and digests cached."""
    chats = _conversations()
    build_model(folder, SHAPE)
    theirs = _script_seconds(folder, chats, RUNGS)

    def row(work: str, ours: float, target: float | None) -> BenchmarkRow:
        return BenchmarkRow(work, f"{ours:.1f} s", f"peer script, {theirs:.1f} s", theirs / ours, target)

    model = f"{DEEPEST + 1} layers of width {SHAPE['hidden_size']:,}"
    work = f"Four rungs of {_tokens(chats):,} tokens, {model}"
    caches = tempfile.mkdtemp(dir=folder) if ON_GPU else None
    target = 2 if ON_GPU else 1.1
    if ON_GPU:
        yield row(f"{work}, with empty caches", _run_seconds(folder, caches=caches), None)
    yield row(work, _run_seconds(folder, caches=caches), target)
    yield row("The same, `--in-process`", _run_seconds(folder, "--in-process", caches=caches), target)


def one_rung(folder: Path) -> Iterator[BenchmarkRow]:
    """Both of the longer runs are on an actor, so that its start cancels out."""
    chats = _conversations()[:30]
    build_model(folder, SHAPE)

    def timed(some: Sequence[TokenizedChat], *flags: str) -> tuple[float, float]:
        theirs = _script_seconds(folder, some, RUNGS[:1])
        return _run_seconds(folder, *flags), theirs

    ours, theirs = timed(list(shortened(1, 40)))
    yield BenchmarkRow(
        "Almost no work: one short chat", f"{ours:.1f} s", f"1.5× the script's {theirs:.1f} s", 1.5 * theirs / ours
    )
    few, many = (timed(some, "--no-in-process") for some in (chats[:2], chats))
    ours, theirs = (_tokens(chats[2:]) / (long - short) for long, short in zip(many, few, strict=True))
    yield BenchmarkRow(
        "Each further token of one shard", f"{ours:,.0f} tokens/s", f"peer script, {theirs:,.0f}", ours / theirs
    )


def peer(rungs: Sequence[str]) -> None:
    """Loads, quantizes, captures and saves each rung. It is handed tokens, and makes no report."""
    chats = [TokenizedChat(*chat) for chat in json.loads(Path("chats.json").read_text())]
    for rung in rungs:
        model = AutoModelForCausalLM.from_pretrained("model", dtype=DTYPE, device_map=DEVICE)
        if quantizer := parse_quantizer(rung):
            quantize(model.model.layers[: DEEPEST + 1], quantizer)
        np.save(rung, tuned_transformers(model, chats, DEEPEST))


PARTS = {"four-rungs": four_rungs, "one-rung": one_rung}

if __name__ == "__main__":
    peer(sys.argv[1:])
