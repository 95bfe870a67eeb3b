"""Times the capture engine beside its peers, on the same model and tokens, outside Ray.

    python -m rungway.scripts.benchmarks.engine [CASE ...]

Models have a real shape and random weights; on a CPU, the width of a 135M model.
Each time is the faster of two passes.
"""

import copy
import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import click
import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from ...capture.engine import Engine
from ...capture.packing import Replay
from ...capture.pooling import Wanted
from .peers import study_recipe, tuned_transformers
from .workload import QWEN3_4B, Conversation, study_workload

LAYER = 18
HALF_BILLION = {"hidden_size": 1024, "intermediate_size": 3072, "num_attention_heads": 16, "num_hidden_layers": 28}
EIGHT_BILLION = {"hidden_size": 4096, "intermediate_size": 12_288}
SMOL = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 64,
}
WINDOWS = {"use_sliding_window": True, "sliding_window": 512, "max_window_layers": 0}


def _study(tokens: int) -> list[Conversation]:
    """Every fourth item of the study; for a CPU, three samples of a bail item and one of a distress item."""
    return study_workload(every=4) if tokens > 100_000 else study_workload(every=170)[7:11]


def _unrelated(length: int, turns: int, tokens: int) -> list[Conversation]:
    rng, step = np.random.default_rng(0), length // turns
    spans = [(step * turn + step // 4, step * (turn + 1)) for turn in range(turns)]
    return [Conversation(rng.integers(0, 150_000, length).tolist(), spans) for _ in range(max(1, tokens // length))]


def _unshared(tokens: int) -> list[Conversation]:
    return [Conversation([i, *given.tokens[1:]], given.spans) for i, given in enumerate(_study(tokens))]


@dataclass(frozen=True)
class Case:
    """The peer always captures one layer's pooled vectors, even where the engine keeps more."""

    workload: Callable[[int], list[Conversation]] = _study
    shape: Mapping[str, Any] = field(default_factory=dict)
    layers: Sequence[int] = (LAYER,)
    series: bool = False


CASES = {
    "study": Case(),
    "no-shared-prefixes": Case(_unshared),
    "20-token-prompts": Case(partial(_unrelated, 20, 1)),
    "16000-token-chats": Case(partial(_unrelated, 16_000, 8)),
    "100-turn-chats": Case(partial(_unrelated, 4_000, 100)),
    "five-layers": Case(layers=(2, 6, 10, 14, LAYER)),
    "per-token-series": Case(series=True),
    "sliding-window": Case(shape=WINDOWS),
    "0.6B": Case(shape=HALF_BILLION),
    "8B": Case(shape=EIGHT_BILLION),
}


def _fastest(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    def once() -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, result

    return min(once(), once(), key=lambda timed: timed[0])


def _distance(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.mean(np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)))


def measure(name: str, device: torch.device, dtype: torch.dtype) -> None:
    case, on_gpu = CASES[name], device.type == "cuda"
    conversations = case.workload(300_000 if on_gpu else 4_000)
    tokens = sum(len(conversation.tokens) for conversation in conversations)
    torch.manual_seed(0)
    torch.compiler.reset()
    gc.collect()
    with device:
        config = AutoConfig.for_model("qwen3", **{**QWEN3_4B, **({} if on_gpu else SMOL), **case.shape})
        model: Any = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    times = {"study recipe": _fastest(partial(study_recipe, model, conversations, LAYER))[0]} if name == "study" else {}
    times["tuned transformers"], theirs = _fastest(partial(tuned_transformers, model, conversations, LAYER))
    del model.model.layers[LAYER + 1 :]
    gc.collect()
    few = conversations[:: max(1, len(conversations) // 16)] if name == "study" and on_gpu else []
    exact = tuned_transformers(copy.deepcopy(model).float(), few, LAYER) if few else None
    eager = tuned_transformers(model, few, LAYER) if few else None

    engine = Engine(model.model, case.layers, compiled=True)
    replays = [Replay(np.array(conversation.tokens, np.int32), conversation.spans) for conversation in conversations]
    directions = np.random.default_rng(0).normal(size=(len(case.layers), config.hidden_size, 3)).astype(np.float32)
    sampled = set(range(0, len(replays), 20))
    wanted = Wanted(True, directions, sampled, sampled) if case.series else Wanted()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    times["rungway"], ours = _fastest(lambda: engine.capture(replays, wanted).pooled[:, -1])

    click.echo(f"{name}: {tokens:,} tokens; rungway's vectors are {_distance(ours, theirs):.2%} from the peer's")
    for method, seconds in times.items():
        click.echo(f"  {method:<20}{tokens / seconds:>10,.0f} tokens/s {times['tuned transformers'] / seconds:>6.2f}x")
    if on_gpu:
        click.echo(f"  peak GPU memory {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
    if exact is not None and eager is not None:
        alone = engine.capture(replays[:: max(1, len(replays) // 16)]).pooled[:, -1]
        click.echo(f"  from float32: rungway {_distance(alone, exact):.2%}, eager bf16 {_distance(eager, exact):.2%}")
        engine.pack_tokens //= 4
        click.echo(
            f"  same bits in packs a quarter the size: {np.array_equal(engine.capture(replays).pooled[:, -1], ours)}"
        )


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice([*CASES, "all"]))
@click.option("--float32", is_flag=True, help="For a CPU with no bf16 instructions, where bf16 cripples the peers.")
def main(cases: tuple[str, ...], float32: bool) -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    where = torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    click.echo(f"{where}, torch {torch.__version__}")
    for name in CASES if "all" in cases else cases or ["study"]:
        measure(name, device, torch.float32 if float32 else torch.bfloat16)


if __name__ == "__main__":
    main()
