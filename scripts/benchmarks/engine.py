"""The capture engine beside its peers, on the same model and tokens, outside Ray.

Models have a real shape and random weights. On a CPU they have few layers, and the width of a 135M model unless the
case is about a shape. Each time is the faster of two passes, which the methods take in turn.
"""

import copy
import gc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from ...capture.engine import Engine
from ...capture.packing import TokenSequence
from ...capture.pooling import CaptureOptions
from .measuring import fastest
from .peers import distance, require_agreement, study_recipe, tuned_transformers
from .rows import BenchmarkRow
from .synthetic import DEVICE, ON_GPU
from .workload import CPU_LAYER, LAYER, QWEN3_4B, SMOL, TokenizedChat, study_workload

HALF_BILLION = {"hidden_size": 1024, "intermediate_size": 3072, "num_attention_heads": 16, "num_hidden_layers": 28}
EIGHT_BILLION = {"hidden_size": 4096, "intermediate_size": 12_288}
WINDOWS = {"use_sliding_window": True, "sliding_window": 512, "max_window_layers": 0}
VOCABULARY = 150_000 if ON_GPU else SMOL["vocab_size"]


def _study(_tokens: int) -> list[TokenizedChat]:
    """Every fourth item of the study; for a CPU, three samples of a bail item and one of a distress item."""
    return study_workload(every=4) if ON_GPU else study_workload(every=170, vocab=VOCABULARY)[7:11]


def _unrelated(length: int, turns: int, tokens: int) -> list[TokenizedChat]:
    rng, step = np.random.default_rng(0), length // turns
    spans = [(step * turn + step // 4, step * (turn + 1)) for turn in range(turns)]
    return [TokenizedChat(rng.integers(0, VOCABULARY, length).tolist(), spans) for _ in range(max(1, tokens // length))]


def _unshared(tokens: int) -> list[TokenizedChat]:
    return [TokenizedChat([i, *given.tokens[1:]], given.spans) for i, given in enumerate(_study(tokens))]


@dataclass(frozen=True)
class Case:
    """The peer always captures one layer's pooled vectors, even where the engine keeps more."""

    workload: Callable[[int], list[TokenizedChat]] = _study
    shape: Mapping[str, Any] = field(default_factory=dict)
    layers: int = 1
    series: bool = False
    gpu_target: float = 1.75
    cpu_target: float = 1
    cpu_layer: int = CPU_LAYER
    cpu_tokens: int = 4_000
    cpu_dtype: torch.dtype = torch.float32  # without bf16 instructions, bf16 cripples the peer


_SHAPE_WORK = _study if ON_GPU else partial(_unrelated, 256, 2)
CASES = {
    "study": Case(gpu_target=2.2),
    "no-shared-prefixes": Case(_unshared),
    "20-token-prompts": Case(partial(_unrelated, 20, 1)),
    "16000-token-chats": Case(partial(_unrelated, 16_000, 8), cpu_layer=1),
    "100-turn-chats": Case(partial(_unrelated, 4_000, 100)),
    "five-layers": Case(layers=5),
    "per-token-series": Case(series=True),
    "sliding-window": Case(shape=WINDOWS),
    "0.6B": Case(_SHAPE_WORK, HALF_BILLION, cpu_layer=3, cpu_tokens=2_048),
    "8B": Case(_SHAPE_WORK, EIGHT_BILLION, cpu_layer=1, cpu_tokens=512),
} | ({} if ON_GPU else {"bf16": Case(_SHAPE_WORK, cpu_tokens=512, cpu_target=1.1, cpu_dtype=torch.bfloat16)})


def _model(case: Case, deepest: int) -> Any:
    shape = {**QWEN3_4B, **({} if ON_GPU or "hidden_size" in case.shape else SMOL), **case.shape}
    shape |= {} if ON_GPU else {"vocab_size": VOCABULARY, "num_hidden_layers": deepest + 1}
    torch.manual_seed(0)
    torch.compiler.reset()
    gc.collect()
    with torch.device(DEVICE):
        config, dtype = AutoConfig.for_model("qwen3", **shape), torch.bfloat16 if ON_GPU else case.cpu_dtype
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def measure(case: Case, _folder: Path) -> Iterator[BenchmarkRow]:
    deepest = LAYER if ON_GPU else case.cpu_layer
    conversations, model = case.workload(300_000 if ON_GPU else case.cpu_tokens), _model(case, deepest)
    tokens, hidden = sum(len(conversation.tokens) for conversation in conversations), model.config.hidden_size
    thorough = ON_GPU and case is CASES["study"]
    recipe = fastest(partial(study_recipe, model, conversations, deepest)) if thorough else None
    del model.model.layers[deepest + 1 :]

    layers = [deepest - max(1, deepest // 4) * back for back in reversed(range(case.layers))]
    engine = Engine(copy.deepcopy(model.model), layers, compiled=True)
    replays = [
        TokenSequence(np.array(conversation.tokens, np.int32), conversation.spans) for conversation in conversations
    ]
    directions = np.random.default_rng(0).normal(size=(len(layers), hidden, 3)).astype(np.float32)
    sampled = set(range(0, len(replays), 20))
    wanted, found = CaptureOptions(["last"], directions, sampled, sampled) if case.series else CaptureOptions(), {}
    methods = (
        lambda: found.update(theirs=tuned_transformers(model, conversations, deepest)),
        lambda: found.update(ours=engine.capture(replays, wanted).pooled[:, -1]),
    )
    theirs, ours = np.min([[fastest(method, 1) for method in methods] for _ in range(2 if ON_GPU else 4)], axis=0)
    require_agreement(found["ours"], found["theirs"], model.dtype)

    work = f"{tokens:,} tokens, {deepest + 1} layers of width {hidden:,}, {str(model.dtype).removeprefix('torch.')}"
    rate, peer = f"{tokens / ours:,.0f} tokens/s", f"tuned transformers, {tokens / theirs:,.0f}"
    yield BenchmarkRow(work, rate, peer, theirs / ours, case.gpu_target if ON_GPU else case.cpu_target)
    if recipe:
        yield BenchmarkRow(work, rate, f"the study's recipe, {tokens / recipe:,.0f}", recipe / ours, None)
        needs = [_gpu_gigabytes(*pair) for pair in zip(methods, (model, engine.decoder), strict=True)]
        yield BenchmarkRow(
            "Peak GPU memory", f"{needs[1]:.1f} GB", f"the peer's, {needs[0]:.1f}", needs[0] / needs[1], None
        )
        yield from _fidelity(model, engine, conversations, replays, found["ours"])


def _gpu_gigabytes(method: Callable[[], None], model: torch.nn.Module) -> float:
    """Both methods' weights are on the device, and only this one's count."""
    others = torch.cuda.memory_allocated() - sum(parameter.nbytes for parameter in model.parameters())
    torch.cuda.reset_peak_memory_stats()
    method()
    return (torch.cuda.max_memory_allocated() - others) / 1e9


def _fidelity(
    model: Any, engine: Engine, conversations: list[TokenizedChat], replays: list[TokenSequence], first: np.ndarray
) -> Iterator[BenchmarkRow]:
    few = slice(None, None, max(1, len(replays) // 16))
    exact = tuned_transformers(copy.deepcopy(model).float(), conversations[few], engine.layers[-1])
    eager = distance(tuned_transformers(model, conversations[few], engine.layers[-1]), exact)
    ours = distance(engine.capture(replays[few]).pooled[:, -1], exact)
    yield BenchmarkRow("Distance from float32", f"{ours:.2%}", f"eager bf16, {eager:.2%}", eager / ours)
    engine.pack_tokens //= 4
    same = float(np.mean((engine.capture(replays).pooled[:, -1] == first).all(-1)))
    yield BenchmarkRow("Rows with the same bits in packs a quarter the size", f"{same:.1%}", "all", same)


PARTS = {name: partial(measure, case) for name, case in CASES.items()}
