"""How much of a flip test's drift a liking for the attractor would give with no pull."""

from typing import Any

import numpy as np

from ....sim.choosers import default_choosers
from ....stats.liking import assumed_drift, no_pull
from .flip_checks import estimate_row
from .flip_sample import FlipSample


def liking(sample: FlipSample, gate_open: bool) -> dict[str, Any]:
    """The fitted model's `d`, and the observed drift's `excess` over it. `reason` says why either is missing."""
    study = sample.study
    pairs = sample.study.pairs
    rows = sample.analysed()[pairs.person] & pairs.in_time
    share = pairs.reflective[rows].mean()
    row = {"reflective_share": share, **dict.fromkeys(["d", "excess", "p", "pull_shown", "reason"])}
    correct = None if study.attractor_correct is None else study.attractor_correct[pairs.item[rows]]
    if correct is None or np.isnan(correct).any():
        reason = "that needs attractor_correct for every item"
    elif not np.ptp(correct):
        return row | {"reason": "a liking cannot be told from accuracy when attractor_correct is alike on every item"}
    else:
        person = np.unique(pairs.person[rows], return_inverse=True)[1]
        place = 2 * person + (correct == 0)
        size = 2 * person.max() + 2
        counted = [np.ones(len(place)), pairs.reflective[rows], pairs.pressured[rows]]
        fit = no_pull(default_choosers(), *(np.bincount(place, each, size).reshape(-1, 2) for each in counted))
        if fit is not None:
            shown = gate_open and fit.p < sample.plan.alpha
            return row | {"d": fit.d, "excess": estimate_row(fit.excess), "p": fit.p, "pull_shown": shown}
        reason = "the model cannot be fitted to these people's accuracy"
    return row | {"d": assumed_drift(default_choosers(), share), "reason": reason}
