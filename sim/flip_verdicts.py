"""With `verdicts`, each replication's drifts also go through the functions that `rungway analyze flip` calls."""

from collections.abc import Callable

import numpy as np

from ..stats.flip import DRIFT_SHOWN, calibrated_test, person_drift, verdict
from ..stats.liking import no_pull
from .choosers import default_choosers
from .feedback import VERDICT_MEASURES, FlipTest, PersonTest
from .lanes import WIDTH

Measures = dict[str, np.ndarray]
Verdicts = dict[str, float]


def by_group(seeds: np.ndarray, run: Callable[[np.ndarray], Measures], judge: Callable[[int], Verdicts]) -> Measures:
    """A kernel keeps the data of only its last group, so `run` one group at a time and `judge` each of its lanes."""
    groups, rows = [], []
    for start in range(0, len(seeds), WIDTH):
        group = seeds[start : start + WIDTH]
        groups.append(run(group))
        rows += map(judge, range(len(group)))
    measures = {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}
    return measures | {name: np.array([row[name] for row in rows], float) for name in rows[0]}


def drift_verdicts(p: PersonTest, d: np.ndarray) -> Verdicts:
    """`VERDICT_MEASURES`. A study of under 2 people, which the analysis refuses, has no verdict."""
    found = dict.fromkeys(VERDICT_MEASURES, 0.0)
    if len(d) >= 2:
        test = calibrated_test(d, threshold=p.smallest_drift, alpha=p.alpha)
        calibrated = test.verdict()
        found[f"verdict.{calibrated}"] = 1.0
        found["drift_shown"] = calibrated in DRIFT_SHOWN
        found["drift_as_registered"] = str(verdict(test.registered)) in DRIFT_SHOWN
    return found


def answer_verdicts(p: FlipTest, counts: np.ndarray) -> Verdicts:
    """Those and `PULL_MEASURES`, from one replication's counts [person, half, outcome]."""
    away, toward, _, kept = counts.sum(axis=1).T
    d, _, included = person_drift(toward, away, kept, p.min_items)
    found = drift_verdicts(p, d[included])
    away, toward, both, kept = counts[included].astype(float).transpose(2, 0, 1)
    fit = no_pull(default_choosers(), kept, both + away, both + toward)
    if fit is None:
        return found | {"no_pull_d": np.nan, "pull_shown": 0.0}
    return found | {"no_pull_d": fit.d, "pull_shown": found["drift_shown"] and fit.p < p.alpha}
