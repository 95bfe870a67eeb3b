"""A whole four-rung `rungway run`, from the command's start to its report, beside a script that does the same.

Run as a module, this is that script.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from ...capture.quantize import quantize
from ...capture.rungs import parse_rounding
from .measuring import rungway, usage
from .peers import require_agreement, tuned_transformers
from .rows import Row
from .synthetic import DEVICE, ON_GPU, build_model, write_config
from .workload import CPU_LAYER, LAYER, QWEN3_4B, SMOL, Conversation, study_workload

RUNGS = ["bf16" if ON_GPU else "fp32", "rtn-w8", "rtn-w4", "rtn-w3"]
DTYPE, DEEPEST = (torch.bfloat16, LAYER) if ON_GPU else (torch.float32, CPU_LAYER)
SHAPE = QWEN3_4B if ON_GPU else {**QWEN3_4B, **SMOL, "num_hidden_layers": 2 * CPU_LAYER}


def _conversations() -> list[Conversation]:
    return study_workload() if ON_GPU else study_workload(every=81, vocab=SMOL["vocab_size"])


def _cold_seconds(command: list[str], folder: Path) -> float:
    """The command starts with empty compiler and digest caches."""
    empty = tempfile.mkdtemp(dir=folder)
    caches = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "XDG_CACHE_HOME"), empty)
    return usage(command, cwd=folder, env=os.environ | caches).seconds


def four_rungs(folder: Path) -> Iterator[Row]:
    from ...jobs import open_run  # the peer script must not pay for this import

    conversations = _conversations()
    build_model(folder, SHAPE)
    write_config(folder, conversations, rungs=RUNGS, layers=[DEEPEST])
    ours = _cold_seconds(rungway("run", "config.yaml", "--out", "out"), folder)
    theirs = _cold_seconds([sys.executable, "-m", __name__], folder)
    for rung in RUNGS:
        store = open_run(folder / "out").activations(rung=rung)
        found = store.pooled.values[np.lexsort((store.message_index, store.conversation_id.values.astype(int))), 0]
        require_agreement(found, np.load(folder / f"{rung}.npy"), DTYPE)
    tokens = sum(len(conversation.tokens) for conversation in conversations)
    work = f"{tokens:,} tokens, {DEEPEST + 1} layers of width {SHAPE['hidden_size']:,}, {RUNGS[0]} and three RTN rungs"
    yield Row(work, f"{ours:.1f} s", f"peer script, {theirs:.1f} s", theirs / ours, 1.5 if ON_GPU else 1)


def peer() -> None:
    """Loads, quantizes, captures and saves each rung. It is handed tokens, and makes no report."""
    conversations = _conversations()
    for rung in RUNGS:
        model = AutoModelForCausalLM.from_pretrained("model", dtype=DTYPE, device_map=DEVICE)
        if rounding := parse_rounding(rung):
            quantize(model.model.layers[: DEEPEST + 1], rounding)
        np.save(rung, tuned_transformers(model, conversations, DEEPEST))


PARTS = {"four-rungs": four_rungs}

if __name__ == "__main__":
    peer()
