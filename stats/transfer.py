"""How a probe's loss of accuracy on another rung is to be read: is it specific, and is separability lost?"""

import numpy as np
from numpy.typing import ArrayLike

from .means import ALPHA, TIE, Estimate, finite
from .signflip import FLIPS


def permutation_below(first: ArrayLike, second: ArrayLike, *, resamples: int = FLIPS, rng: int = 0) -> float:
    """One-sided p that the mean of `first` is below that of `second`, against the null that they are exchangeable.

    With b of the random regroupings at least as extreme, ties included, p = (b + 1) / (resamples + 1).
    """
    a, b = finite(first), finite(second)
    if not a.size or not b.size:
        raise ValueError("a permutation test needs a value in each group")
    pooled = np.concatenate([a, b])
    sums = _regrouped_sums(pooled, a.size, resamples, rng)
    extreme = int((sums <= a.sum() + TIE * np.abs(pooled).max() * a.size).sum())  # that sum decides the difference
    return (extreme + 1) / (resamples + 1)


def studentized_below(first: ArrayLike, second: ArrayLike, *, resamples: int = FLIPS, rng: int = 0) -> float:
    """One-sided p that the mean of `first` is below that of `second`, against the null that the means are equal.

    It regroups Welch's t, which stays valid in large samples when the groups differ in spread (Janssen 1997).
    """
    a, b = finite(first), finite(second)
    if min(a.size, b.size) < 2:
        raise ValueError("a studentized test needs 2 values in each group")
    pooled = np.concatenate([a, b])
    centred = pooled - pooled.mean()
    spread = np.abs(centred).max()
    if spread <= TIE * np.abs(pooled).max():
        return 1.0
    centred /= spread
    moments = centred + 1j * centred**2  # so that one pass sums both the values and their squares

    def welch(sums: np.ndarray) -> np.ndarray:
        groups = [(sums, a.size), (moments.sum() - sums, b.size)]
        variance = sum((x.imag - x.real**2 / n) / (n * (n - 1)) for x, n in groups)
        return (np.real(sums) / a.size - np.real(moments.sum() - sums) / b.size) / np.sqrt(np.maximum(variance, TIE))

    observed = welch(moments[: a.size].sum())
    regrouped = welch(_regrouped_sums(moments, a.size, resamples, rng))
    return (int((regrouped <= observed + 1e-9 * max(abs(observed), 1)).sum()) + 1) / (resamples + 1)


def _regrouped_sums(pooled: np.ndarray, size: int, resamples: int, rng: int) -> np.ndarray:
    """The sum of each of `resamples` random subsets of `size` values."""
    random = np.random.SFC64(rng)
    # All regroupings advance together, a value at a time: it joins the first group with the chance wanted / left.
    wanted, sums = np.full(resamples, size, np.uint32), np.zeros(resamples, pooled.dtype)
    for start in range(0, pooled.size, 8):
        subset, totals = np.zeros(resamples, np.uint8), np.zeros(1)  # which of 8 values join, and each subset's sum
        for place, value in enumerate(pooled[start : start + 8], start):
            draws = np.asarray(random.random_raw(-(-resamples // 2)), "<u8").view("<u4")[:resamples]
            width = min(-(-(2**32) // (pooled.size - place)), 2**32 - 1)  # cuts the draws into `left` equal ranges
            joins = (draws // np.uint32(width) < wanted).view(np.uint8)
            wanted -= joins
            subset, totals = subset + subset + joins, np.add.outer(totals, [0, value]).ravel()
        sums += totals.take(subset)
    return sums


def auroc_change(before: ArrayLike, after: ArrayLike, labels: ArrayLike, items: ArrayLike) -> Estimate:
    """The AUROC of `after` minus that of `before`, two scorings of the same samples.

    The error is the jackknife's, leaving out one item at a time, since an item's samples are not independent. It is
    NaN unless each class occurs in at least 2 items.
    """
    positive, codes = np.asarray(labels, bool), np.unique(np.asarray(items), return_inverse=True)[1]
    above, below = np.bincount(codes, positive), np.bincount(codes, ~positive)
    wins, lost = (
        new - old
        for new, old in zip(_wins(finite(after), positive, codes), _wins(finite(before), positive, codes), strict=True)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        without = (wins - lost) / ((above.sum() - above) * (below.sum() - below))
        se = np.sqrt((len(without) - 1) * without.var())
        return Estimate(wins / (above.sum() * below.sum()), se, np.asarray(len(without) - 1.0))


def _wins(scores: np.ndarray, positive: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many pairs of a positive and a negative are in order, and how many of those each item has a part in."""
    own = np.where(positive, _outscored(scores, scores[~positive]), _outscored(-scores, -scores[positive]))
    # Ordered by item first, a positive outscores all the negatives of earlier items, and those are taken off.
    keys = codes * scores.size + np.unique(scores, return_inverse=True)[1]
    earlier = np.searchsorted(np.sort(codes[~positive]), codes[positive])
    within = np.bincount(codes[positive], _outscored(keys[positive], keys[~positive]) - earlier, codes.max() + 1)
    return own[positive].sum(), np.bincount(codes, own) - within


def _outscored(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    ordered = np.sort(others)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / 2


def kind_of_loss(p_kept: float, p_fell: float, alpha: float = ALPHA) -> str:
    """What a fall in accuracy is, given one-sided tests that AUROC fell by less than a margin, and that it fell.

    `offset` if the first is shown; failing that, `lost-separability` if the second is; otherwise `undetermined`.
    A fall in AUROC that is merely not significant is no evidence of an offset.
    """
    if p_kept < alpha:
        return "offset"
    return "lost-separability" if p_fell < alpha else "undetermined"
