"""Did the representation move without the behaviour, or the behaviour without the representation?"""

import numpy as np
from numpy.typing import ArrayLike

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
