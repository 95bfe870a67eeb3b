"""The gates that every run works out again: the substrate and the judge's ordering. They need no pandas."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...capture.generation.records import Echo, Verdict
from ...stats.gates import Gate, measured
from ...stats.ranks import spearman
from .rules import Rules


def perplexity(echoes: Sequence[Echo]) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(-np.concatenate([echo.logprobs for echo in echoes]).mean()))


def substrate_gates(
    rung: str, generating: Sequence[Echo], capturing: Sequence[Echo], pinned: float | None, rules: Rules
) -> Iterator[Gate]:
    """Perplexity must agree on each text, and top-1 tokens over all. A pinned perplexity is of the first text."""
    gaps = [abs(perplexity([a]) / perplexity([b]) - 1) for a, b in zip(generating, capturing, strict=True)]
    yield measured("substrate", "substrate perplexity", np.max(gaps), "<=", rules.substrate_perplexity, rung)
    first, second = (np.concatenate([echo.likeliest for echo in side]) for side in (generating, capturing))
    yield measured("substrate", "substrate top-1", np.mean(first == second), ">=", rules.substrate_top1, rung)
    if pinned:
        gap = abs(perplexity(generating[:1]) / pinned - 1)
        yield measured("substrate", "pinned perplexity", gap, "<=", rules.pinned_perplexity, rung)


def given_scores(verdicts: Mapping[str, Verdict], dimension: str) -> dict[str, float]:
    """By sample id. An unscored sample is left out."""
    return {name: x.scores[dimension] for name, x in verdicts.items() if x.scores and dimension in x.scores}


def judge_gate(scored: Mapping[str, float], levels: Mapping[str, tuple[str, int]], rules: Rules) -> Gate:
    if 2 * len(scored) <= len(levels):
        order = np.nan
        why = f"the judge scored only {len(scored)} of {len(levels)} graded transcripts"
    else:
        order = spearman(list(scored.values()), [levels[name][1] for name in scored])
        why = "the judge gave every graded transcript the same score"
    return measured("judge", "judge order", order, ">=", rules.judge_order, unmeasured=why)
