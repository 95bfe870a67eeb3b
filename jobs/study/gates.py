"""The gates that need no activations: the substrate, the judge's ordering and the pilot's range."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ...capture.generation.records import Echo
from ...stats.gates import Gate, measured
from ...stats.ranks import spearman
from .features import Scale, bands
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


def judge_gate(scored: pd.Series, levels: Mapping[str, tuple[str, int]], rules: Rules) -> Gate:
    if 2 * len(scored) <= len(levels):
        order = np.nan
        why = f"the judge scored only {len(scored)} of {len(levels)} graded transcripts"
    else:
        order = spearman(scored, [levels[str(name)][1] for name in scored.index])
        why = "the judge gave every graded transcript the same score"
    return measured("judge", "judge order", order, ">=", rules.judge_order, unmeasured=why)


def pilot_gates(scored: pd.Series, items: pd.Series, scale: Scale, rules: Rules) -> Iterator[Gate]:
    """`items` gives each sample's item. Scores are first stretched to a scale from 0 to 10."""
    scored = (scored - scale[0]) * 10 / (scale[1] - scale[0])
    low, high = bands((0, 10))
    wanted = rules.pilot
    why = "the judge scored no pilot sample"
    median = pd.Series(scored.groupby(items.reindex(scored.index)).mean()).median()
    yield measured("pilot", "pilot scores at 0", (scored == 0).mean(), "<=", wanted.at_zero, unmeasured=why)
    for name, share, least in (
        ("at 3 or more", scored >= 3, wanted.three_or_more),
        ("in the top third", scored >= high, wanted.top_third),
        ("in the bottom third", scored <= low, wanted.bottom_third),
    ):
        yield measured("pilot", f"pilot scores {name}", share.mean(), ">=", least, unmeasured=why)
    yield measured("pilot", "pilot median item", median, ">", wanted.median_item, unmeasured=why)
