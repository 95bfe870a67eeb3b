"""How many replications a cell gets."""

import math
from dataclasses import dataclass

from ...sim.totals import Totals
from .cells import Cell
from .result_cache import ResultCache

FIRST_LOOK = 1000  # replications; fewer give too rough an estimate of the error
MOST_GROWTH = 16


@dataclass(frozen=True)
class CellEstimate:
    cell: Cell
    outcome: Totals
    precise: bool | None  # whether it met `target_mcse`


def estimate(cache: ResultCache, cell: Cell) -> CellEstimate:
    """Replicate a cell until its errors meet their targets, or as often as the config allows."""
    spec = cache.experiment.spec
    if not spec.target_mcse:
        return CellEstimate(cell, cache.outcome(cell, spec.replications), None)
    count = FIRST_LOOK
    while True:
        outcome = cache.outcome(cell, min(count, spec.replications))
        errors = [(outcome.tally(name).cautious_mcse, target) for name, target in spec.target_mcse.items()]
        excess = max(math.inf if error is None else error / target for error, target in errors)
        if excess <= 1 or count >= spec.replications or outcome.failed == count:
            return CellEstimate(cell, outcome, excess <= 1)
        growth = min(MOST_GROWTH, 1.05 * excess * excess)
        count = FIRST_LOOK * math.ceil(count * growth / FIRST_LOOK)
