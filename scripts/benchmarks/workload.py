"""A token-level replay workload with the shape of the ladder study.

The counts (162 bail items, 60 distress items, 10 samples, replies capped at 512
tokens) are the study's. Reply lengths and the exit rate are assumptions. Token ids
are random: only the lengths and the shared prefixes matter for timing.
"""

from typing import NamedTuple

import numpy as np

QWEN3_4B = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 262_144,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
}
SMOL = {  # the width of a 135M model, for a CPU
    "vocab_size": 1_000,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 64,
}
LAYER, CPU_LAYER = 18, 5


class TokenizedChat(NamedTuple):
    tokens: list[int]
    spans: list[tuple[int, int]]  # one half-open token range per assistant turn


def study_workload(every: int = 1, seed: int = 0, vocab: int = 150_000) -> list[TokenizedChat]:
    """One rung's replay of one mode; `every=4` keeps every fourth item."""
    rng = np.random.default_rng(seed)

    def text(length: int) -> list[int]:
        return rng.integers(0, vocab, length).tolist()

    def sample(preamble: list[int], prompts: list[list[int]], exit_rate: float) -> TokenizedChat:
        tokens, spans = list(preamble), []
        for prompt in prompts:
            tokens += prompt
            exits = rng.random() < exit_rate
            reply = 35 if exits else int(np.clip(rng.lognormal(np.log(230), 0.7), 8, 512))
            spans.append((len(tokens), len(tokens) + reply))
            tokens += text(reply)
            if exits:
                break
        return TokenizedChat(tokens, spans)

    tools = text(330)
    tasks = [text(22) for _ in range(10)]
    items = [(tools, [text(32) for _ in range(3)], 0.14) for _ in range(162)]
    items += [([], [tasks[i % 10]] + [text(26) for _ in range(6)], 0.0) for i in range(60)]
    return [sample(*item) for item in items[::every] for _ in range(10)]
