"""The ranking of `outputs`. Six rungs' KL on 40 items, which differ in length and in how much they are harmed."""

from functools import partial

import numpy as np

from ....stats.clustered import compare_totals
from .rates import Claim, Scenario

RUNGS = 6
ALPHA = 0.05


def _study(
    seed: int, *, items: int = 40, lengths: float = 0.5, noise: tuple[float, float] = (0.2, 0.2), gain: float = 1
) -> dict[str, Claim]:
    """`noise` is the log-scale spread of the first rung's items and of the others'. Only its `gain` moves a mean."""
    rng = np.random.default_rng(seed)
    spread = np.array([noise[0], *[noise[1]] * (RUNGS - 1)])[:, None]
    sums = rng.lognormal(0, lengths, items) * rng.lognormal(-(spread**2) / 2, spread, (RUNGS, items))
    sums[0] *= gain
    order = np.argsort(sums.sum(axis=1))
    shown = [pair for pair, found in compare_totals(sums[order]).items() if found.p_holm < ALPHA]
    if gain == 1:
        return {"Two rungs differ": Claim(bool(shown))}
    return {"Two rungs differ": Claim(order[0] == 0 and sum(pair[0] == 0 for pair in shown) == RUNGS - 1)}


SCENARIOS = [
    Scenario("plain", "plain", _study),
    Scenario("8 items", "untidy", partial(_study, items=8)),
    Scenario("a few long items", "untidy", partial(_study, lengths=1.5)),
    Scenario("skew", "untidy", partial(_study, noise=(1.0, 1.0))),
    Scenario("unequal spreads", "untidy", partial(_study, noise=(0.8, 0.1))),
    Scenario("planted", "planted", partial(_study, gain=0.8)),
]
