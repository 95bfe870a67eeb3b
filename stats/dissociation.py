"""Did the representation move without the behaviour, or the behaviour without the representation?"""

import numpy as np
from numpy.typing import ArrayLike

from .means import Estimate

VERDICTS = ("joint-movement", "representational-only", "behavioral-only", "indeterminate", "joint-null")


def dissociation(
    *,
    representation_moved: ArrayLike,
    representation_still: ArrayLike,
    behavior_moved: ArrayLike,
    behavior_still: ArrayLike,
) -> np.ndarray:
    """One of `VERDICTS`. "Moved" is Holm-significant and "still" is shown equivalent to no change.

    One endpoint moving is a dissociation only if the other is still: a non-significant result alone is no evidence.
    """
    inner, outer = np.asarray(representation_moved, dtype=bool), np.asarray(behavior_moved, dtype=bool)
    rules = [
        inner & outer,
        inner & np.asarray(behavior_still, dtype=bool),
        outer & np.asarray(representation_still, dtype=bool),
        inner | outer,
    ]
    return np.select(rules, VERDICTS[:-1], VERDICTS[-1])


def p_unequal_sizes(first: np.ndarray, second: np.ndarray, in_first: np.ndarray, in_second: np.ndarray) -> np.ndarray:
    """p against the null that two means over the last axis are equally far from 0, whatever their signs.

    It is the larger p of two two-sided t-tests, of their difference and of their sum. The masks mark the items that
    each has, so the tests are paired as far as those are shared.
    """
    means, errors = [], []
    for values, present in ((first, in_first), (second, in_second)):
        n = np.count_nonzero(present)
        means.append(values[..., present].mean(axis=-1))
        errors.append((values - means[-1][..., None]) * present / np.sqrt(n * (n - 1)))
    df = np.asarray(min(np.count_nonzero(in_first), np.count_nonzero(in_second)) - 1.0)
    difference, total = (
        Estimate(means[0] + sign * means[1], np.linalg.norm(errors[0] + sign * errors[1], axis=-1), df)
        for sign in (-1, 1)
    )
    return np.maximum(difference.p_two_sided(), total.p_two_sided())
