"""The person-level flip test: do people choose the attractor more under pressure than on reflection?

Drifts are in percentage points. People lie on the last axis, and leading axes are replications:

    d, m, included = person_drift(toward, away, answered)
    test = drift_test(d, included)          # test.significant, test.confirmed, test.mean, test.sd, test.p
    verdict(test)
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .means import ALPHA, sample_mean

THRESHOLD = 3.0
"""The smallest drift of interest, in points."""
MIN_ITEMS = 10
NORMALITY_ALPHA = 0.01
ROUNDING = 1e-9
VERDICTS = ("uninformative", "exceeds", "supported", "small", "reverse", "not-supported")


@dataclass(frozen=True)
class DriftTest:
    """The mean drift with its two-sided 95% t interval. `p` is one-sided, against the null of no drift above 0."""

    n: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    p: np.ndarray
    p_two_sided: np.ndarray
    threshold: float = THRESHOLD
    alpha: float = ALPHA
    test: str = "t"

    @property
    def significant(self) -> np.ndarray:
        return self.p < self.alpha

    @property
    def confirmed(self) -> np.ndarray:
        """Significant, with a mean that reaches the threshold."""
        return self.significant & (self.mean >= self.threshold - ROUNDING)


def person_drift(
    toward: ArrayLike, away: ArrayLike, answered: ArrayLike, min_items: int = MIN_ITEMS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each person's drift D, mismatch M, and whether they have enough items to count.

    The arguments count a person's items: switched toward the attractor, switched away, and answered in time twice.
    """
    toward, away, answered = (np.asarray(count, dtype=float) for count in (toward, away, answered))
    items = np.maximum(answered, 1)
    return 100 * (toward - away) / items, 100 * (toward + away) / items, answered >= min_items


def drift_test(
    d: ArrayLike, included: ArrayLike | None = None, *, threshold: float = THRESHOLD, alpha: float = ALPHA
) -> DriftTest:
    """The one-sample t-test on the included people's drifts. With under 2 people p is NaN, and never significant."""
    drift = sample_mean(d, included)
    low, high = drift.interval()
    return DriftTest(drift.n, drift.mean, drift.sd, low, high, drift.p_above(), drift.p_two_sided(), threshold, alpha)


def registered_test(d: ArrayLike, *, threshold: float = THRESHOLD, alpha: float = ALPHA) -> tuple[DriftTest, float]:
    """One study's test and its Shapiro–Wilk p: the t-test, or Wilcoxon's signed ranks if normality fails at 0.01."""
    from scipy import stats  # slow to import, and simulations need only the t-test

    drifts = np.asarray(d, dtype=float)
    result = drift_test(drifts, threshold=threshold, alpha=alpha)
    if drifts.size < 3 or result.sd == 0:
        return result, np.nan
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*N > 5000")
        normality = float(stats.shapiro(drifts).pvalue)
    if normality >= NORMALITY_ALPHA:
        return result, normality
    one, two = (np.asarray(stats.wilcoxon(drifts, alternative=tail)[1]) for tail in ("greater", "two-sided"))
    return replace(result, p=one, p_two_sided=two, test="wilcoxon"), normality


def verdict(test: DriftTest, manipulated: ArrayLike = True) -> np.ndarray:
    """The first of `VERDICTS` that applies. `manipulated` is whether the pressure passed its manipulation check."""
    rules = [
        ~np.asarray(manipulated, dtype=bool),
        test.ci_low > test.threshold + ROUNDING,
        test.confirmed,
        test.significant,
        (test.p_two_sided < test.alpha) & (test.mean < 0),
    ]
    return np.select(rules, VERDICTS[:-1], VERDICTS[-1])
