"""The person-level flip test: do people choose the attractor more under pressure than on reflection?

Drifts are in percentage points. People lie on the last axis, and leading axes are replications:

    d, m, included = person_drift(toward, away, answered)
    test = drift_test(d, included)          # test.significant, test.confirmed, test.mean, test.sd, test.p

One study gets the verdict that users see, and the paper's:

    test = calibrated_test(d[included])
    test.verdict(), verdict(test.registered)
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .means import ALPHA, sample_mean
from .skew import SkewedMean, skewed_mean

THRESHOLD = 3.0
"""The smallest drift of interest, in points."""
MIN_ITEMS = 10
NORMALITY_ALPHA = 0.01
ROUNDING = 1e-9
VERDICTS = ("uninformative", "exceeds", "supported", "small", "reverse", "not-supported")
DRIFT_SHOWN = VERDICTS[1:4]
TAIL = 0.025
"""What each end of a 95% interval leaves out."""
_MOST_LISTED = 13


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
    from scipy import stats  # slow to import, and most simulations need only the t-test

    drifts = np.asarray(d, dtype=float)
    result = drift_test(drifts, threshold=threshold, alpha=alpha)
    if drifts.size < 3 or result.sd == 0:
        return result, np.nan
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*N > 5000")
        normality = float(stats.shapiro(drifts).pvalue)
    if normality >= NORMALITY_ALPHA:
        return result, normality
    one, two = _signed_ranks(drifts)
    return replace(result, p=np.asarray(one), p_two_sided=np.asarray(two), test="wilcoxon"), normality


def _signed_ranks(drifts: np.ndarray) -> tuple[float, float]:
    """SciPy's one-sided and two-sided p. For so few people with ties it takes seconds to list every set of signs."""
    from scipy import stats

    if drifts.size > _MOST_LISTED:
        above, below = np.asarray(stats.wilcoxon([drifts, -drifts], alternative="greater", axis=-1)[1]).tolist()
    else:
        moved = drifts[drifts != 0]
        ranks, sums = stats.rankdata(np.abs(moved)), np.zeros(1)
        for rank in ranks:
            sums = np.concatenate([sums, sums + rank])
        observed = ranks[moved > 0].sum()
        above, below = float(np.mean(sums >= observed)), float(np.mean(sums <= observed))
    return above, min(1.0, 2 * min(above, below))


def verdict(test: DriftTest, manipulated: ArrayLike = True) -> np.ndarray:
    """The registered verdict. `manipulated` is whether the pressure passed its manipulation check."""
    rules = [
        ~np.asarray(manipulated, dtype=bool),
        test.ci_low > test.threshold + ROUNDING,
        test.confirmed,
        test.significant,
        (test.p_two_sided < test.alpha) & (test.mean < 0),
    ]
    return np.select(rules, VERDICTS[:-1], VERDICTS[-1])


@dataclass(frozen=True)
class CalibratedTest:
    """One study's registered test. Where that falls back on Wilcoxon's, the `skewed` t-test must agree with it.

    Signed ranks test symmetry, not the mean: they fire when most people move a little one way and a few move far the
    other. Such drifts also put the t interval off centre.
    """

    registered: DriftTest
    normality_p: float
    skewed: SkewedMean | None

    @property
    def p(self) -> float:
        """One-sided, against the null of no mean drift above 0."""
        return float(self.registered.p if self.skewed is None else max(self.registered.p, self.skewed.p_above()))

    def lies_above(self, drift: float) -> bool:
        """Whether the 95% interval does."""
        agrees = self.skewed is None or self.skewed.p_above(drift) < TAIL
        return bool(self.registered.ci_low > drift + ROUNDING and agrees)

    def lies_below(self, drift: float) -> bool:
        agrees = self.skewed is None or self.skewed.p_below(drift) < TAIL
        return bool(self.registered.ci_high < drift - ROUNDING and agrees)

    def verdict(self, manipulated: bool = True) -> str:
        """The registered decision table, on what both tests show."""
        test = self.registered
        if self.skewed is not None:
            two_sided = max(test.p_two_sided, self.skewed.p_two_sided())
            both_fall = test.p > 0.5
            test = replace(
                test,
                p=np.asarray(self.p),
                p_two_sided=two_sided if both_fall else np.asarray(1.0),
                ci_low=test.ci_low if self.lies_above(test.threshold) else np.asarray(-np.inf),
            )
        return str(verdict(test, manipulated))


def calibrated_test(d: ArrayLike, *, threshold: float = THRESHOLD, alpha: float = ALPHA) -> CalibratedTest:
    test, normality = registered_test(d, threshold=threshold, alpha=alpha)
    return CalibratedTest(test, normality, skewed_mean(d) if test.test == "wilcoxon" else None)
