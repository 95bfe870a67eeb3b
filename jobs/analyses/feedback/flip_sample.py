"""Who counts in a flip test, and the drift of any subset of people and answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....stats.flip import CalibratedTest, calibrated_test, person_drift
from .flip_data import TIMEOUT, FlipData
from .plans import SMALLEST_GROUP, FlipPlan

SUMMARY = ["d", "sd", "ci_low", "ci_high", "m", "test", "p", "p_two_sided", "normality_p", "cohens_d", "share_positive"]
SUMMARY += ["p_skew", "p_calibrated"]


@dataclass(frozen=True)
class FlipSample:
    """Masks over people. `exclusions` holds the classes that the table's columns allow."""

    study: FlipData
    plan: FlipPlan
    exclusions: dict[str, np.ndarray]

    def kept(self, *, control: bool = False, despite: tuple[str, ...] = ()) -> np.ndarray:
        """An arm's consenting people, less every exclusion class but those in `despite`."""
        people = self.study.people
        kept = people.consents & (people.control == control)
        for name, excluded in self.exclusions.items():
            kept = kept if name in despite else kept & ~excluded
        return kept

    def drifts(self, pairs: Any = True, timeouts_as: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each person's D and M over the marked pairs, and whether they have enough items in all and one of these."""
        data = self.study.pairs
        count = len(self.study.people.control)
        usable = data.in_time | (timeouts_as is not None)
        before, after = (
            np.where(side == TIMEOUT, timeouts_as or 0, side) for side in (data.reflective, data.pressured)
        )
        toward, away, answered, in_all = (
            np.bincount(data.person[rows], minlength=count)
            for rows in (usable & pairs & (after > before), usable & pairs & (after < before), usable & pairs, usable)
        )
        d, m, some = person_drift(toward, away, answered, min_items=1)
        return d, m, some & (in_all >= self.plan.min_items)

    def analysed(self, *, control: bool = False) -> np.ndarray:
        return self.kept(control=control) & self.drifts()[2]

    def summary(
        self, people: np.ndarray, pairs: Any = True, timeouts_as: int | None = None, fewest: int = SMALLEST_GROUP
    ) -> tuple[dict[str, Any], CalibratedTest | None]:
        """The test as a row of results, and itself (None if there are too few people)."""
        d, m, enough = self.drifts(pairs, timeouts_as)
        d = d[people & enough]
        m = m[people & enough]
        if len(d) < fewest:
            return {"n": len(d), **dict.fromkeys(SUMMARY), "reason": f"fewer than {fewest} people"}, None
        calibrated = calibrated_test(d, threshold=self.plan.threshold, alpha=self.plan.alpha)
        test = calibrated.registered
        standardised = test.mean / test.sd if test.sd else None
        values = [test.mean, test.sd, test.ci_low, test.ci_high, m.mean(), test.test, test.p, test.p_two_sided]
        values += [calibrated.normality_p, standardised, (d > 0).mean()]
        values += [calibrated.skewed and calibrated.skewed.p_above(), calibrated.p]
        return {"n": len(d), **dict(zip(SUMMARY, values, strict=True)), "reason": None}, calibrated

    def rows(self) -> dict[str, int]:
        """Every row of the table, under the first cause that applies to it."""
        people = self.study.people
        pairs = self.study.pairs
        counts = {}
        left = np.ones(len(people.control), dtype=bool)
        for cause, whom in {
            "no_consent": ~people.consents,
            **self.exclusions,
            "too_few_items": ~self.drifts()[2],
        }.items():
            counts[cause] = int(people.rows[left & whom].sum())
            left = left & ~whom
        theirs = left[pairs.person]
        return counts | {
            "unpaired": int(people.rows[left].sum() - 2 * theirs.sum()),
            "timeout": int(2 * (theirs & ~pairs.in_time).sum()),
            "analysed": int(2 * (theirs & pairs.in_time).sum()),
        }


def select(study: FlipData, plan: FlipPlan) -> FlipSample:
    people = study.people
    exclusions = {}
    if people.failed_checks is not None:
        exclusions["attention"] = people.failed_checks > plan.max_failed_checks
    if people.reflective_seconds is not None:
        timed = people.reflective_seconds[people.consents & ~np.isnan(people.reflective_seconds)]
        exclusions["speed"] = people.reflective_seconds < plan.min_time_share * (np.median(timed) if len(timed) else 0)
    return FlipSample(study, plan, exclusions)
