"""The reading of a direction, on made-up vectors of 20 items, 3 samples and 64 dimensions.

As in a real model, the vectors vary most along a few axes, where a rung's error and a meaningless direction lie too.
"""

from functools import partial

import numpy as np
import pandas as pd

from ....jobs.analyses.ladder.analysis import analyze_measures
from ....jobs.analyses.ladder.directions import Directions
from ....jobs.analyses.ladder.findings import standing_out
from ....jobs.analyses.ladder.plan import LadderPlan
from ....jobs.analyses.ladder.vectors import Vectors
from .rates import Claim, Scenario

RUNGS = {"bf16": 0, "rtn-w8": 0.01, "rtn-w4": 0.1}  # with the size of each one's error
ITEMS, SAMPLES, HIDDEN, PLACEBOS = 20, 3, 64, 19
SPREAD = 1 / np.sqrt(np.arange(1, HIDDEN + 1))
ITEM, SAMPLE = (np.char.mod("%02d", labels.ravel()) for labels in np.indices((ITEMS, SAMPLES)))
PLAN = LadderPlan.model_validate({"rungs": list(RUNGS), "endpoints": {"d": {"measure": "d"}}, "resamples": 999})


def _study(seed: int, *, alike: float, planted: float = 0, skewed: bool = False) -> dict[str, Claim]:
    """`alike` scales the part of a rung's error that all items share. `planted` is added along the direction."""
    rng = np.random.default_rng(seed)

    def draw(rows: int) -> np.ndarray:
        values = rng.exponential(size=(rows, 1, HIDDEN)) - 1 if skewed else rng.normal(size=(rows, 1, HIDDEN))
        return SPREAD * values

    reference = 10 + draw(ITEMS).repeat(SAMPLES, axis=0) + draw(len(ITEM))
    direction = draw(1)[0, 0]
    direction /= np.linalg.norm(direction)

    def rounded(error: float, shift: float = 0) -> Vectors:
        moved = alike * draw(1) + draw(len(ITEM)) + shift * direction
        return Vectors.of(ITEM, SAMPLE, reference + error * moved)

    rungs = {rung: rounded(error, planted) for rung, error in RUNGS.items()}
    placebos = {"rtn-w4": [rounded(RUNGS["rtn-w4"]) for _ in range(PLACEBOS)]}
    directions = Directions({"d": (0, direction)}, rungs, None, placebos)
    table = pd.concat(
        pd.DataFrame({"rung": rung, "item": ITEM, "sample": SAMPLE, "measure": "d"}).assign(
            value=directions.projections(vectors)["d"].to_numpy()
        )
        for rung, vectors in rungs.items()
    )
    results = analyze_measures(table, PLAN, directions=[directions])
    rows = results["contrasts"]
    changed = any(row["p_holm"] < 0.05 for row in rows)
    return {
        "Headline": Claim(bool(standing_out(results)), changed),
        "Specific": Claim(any(row["reading"] == "specific" for row in rows), changed),
        "Exceeds placebos": Claim(rows[-1]["p_placebo"] <= 0.05),
    }


SCENARIOS = [
    Scenario("plain", "plain", partial(_study, alike=0)),
    Scenario("shared error", "untidy", partial(_study, alike=1)),
    Scenario("skew", "untidy", partial(_study, alike=1, skewed=True)),
    Scenario("planted", "planted", partial(_study, alike=1, planted=1)),
]
