"""`capture_activations` beside tuned hooks: a loaded model and a list of chats in, pooled vectors out.

The model has random weights, and on a CPU the width of a 135M model. Both sides render and tokenize, and each has been
called once before. Each time is the fastest of some passes, which the two take in turn.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

from ...jobs import capture_activations
from .peers import require_agreement, tuned_hooks
from .rows import BenchmarkRow
from .synthetic import DEVICE, ON_GPU, build_model
from .workload import CPU_LAYER, LAYER, QWEN3_4B, SMOL

SYSTEM_WORDS = 16  # about as many tokens as the default system prompts of Qwen2.5 and SmolLM2


def short_chats(count: int, system: bool) -> list[list[dict[str, str]]]:
    """A question of 8 to 24 words and a reply of 8 to 40."""
    rng = np.random.default_rng(0)

    def message(role: str, words: int) -> dict[str, str]:
        return {"role": role, "content": " ".join(f"w{x}" for x in rng.integers(0, SMOL["vocab_size"] - 10, words))}

    opening = [message("system", SYSTEM_WORDS)] if system else []
    lengths = rng.integers([8, 8], [25, 41], (count, 2))
    return [[*opening, message("user", asked), message("assistant", replied)] for asked, replied in lengths]


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    """On the clock, and of this process's CPU time."""
    start = time.perf_counter()
    cpu_start = time.process_time()
    work()
    return time.perf_counter() - start, time.process_time() - cpu_start


def measure(count: int, layer: int, passes: int, folder: Path) -> Iterator[BenchmarkRow]:
    build_model(folder, QWEN3_4B if ON_GPU else SMOL | {"num_hidden_layers": 30})
    model: Any = AutoModelForCausalLM.from_pretrained(folder / "model", dtype="bfloat16" if ON_GPU else "float32")
    model.to(DEVICE)
    tokenizer = AutoTokenizer.from_pretrained(folder / "model")

    def ours(chats: list[Any]) -> np.ndarray:
        return capture_activations(model, chats, tokenizer=tokenizer, layers=[layer]).pooled.values[0, :, 0]

    def theirs(chats: list[Any]) -> np.ndarray:
        return tuned_hooks(model, tokenizer, chats, layer)

    for system, words in ((True, "one system prompt"), (False, "no system prompt")):
        chats = short_chats(count, system)
        require_agreement(ours(chats[:36]), theirs(chats[:36]), model.dtype)
        timed = [[_seconds(partial(side, chats)) for side in (ours, theirs)] for _ in range(passes)]
        (own, own_cpu), (peer, peer_cpu) = np.min(timed, 0)
        work = f"{count:,} short chats with {words}, {layer + 1} layers of width {model.config.hidden_size:,}"
        yield BenchmarkRow(work, f"{own:.2f} s", f"tuned hooks, {peer:.2f} s", peer / own)
        if not ON_GPU:
            yield BenchmarkRow("The same, in CPU time", f"{own_cpu:.2f} s", f"{peer_cpu:.2f} s", peer_cpu / own_cpu)


PARTS = {
    "36-chats": partial(measure, 36, LAYER, 7),
    "3600-chats": partial(measure, 3_600, LAYER if ON_GPU else CPU_LAYER, 3),
}
