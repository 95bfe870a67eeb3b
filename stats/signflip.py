"""The sign-flip permutation test of paired differences."""

import numpy as np
from numpy.typing import ArrayLike

from .means import TIE, finite

FLIPS = 10_000
_BLOCK = 1 << 16  # signs held at once, so that they stay in cache
_SUMS = 1 << 21  # resampled sums held at once


def sign_flip(
    deltas: ArrayLike, *, flips: int = FLIPS, rng: np.random.Generator | int = 0, scale: ArrayLike = 0.0
) -> np.ndarray:
    """Two-sided p for the mean over the last axis, against the null that each delta is symmetric about 0.

    With b of the `flips` random sign patterns at least as extreme as the data, p = (b + 1) / (flips + 1) (Phipson
    and Smyth 2010). Ties count as extreme, judged on the deltas' size or on the `scale` of the values that were
    subtracted, whichever is larger. Leading axes share the sign patterns, so a row's p does not depend on the others.
    """
    array = finite(deltas, "deltas")
    n = array.shape[-1]
    if n == 0 or flips < 1:
        raise ValueError("a sign-flip test needs at least one delta and one flip")
    rows = array.reshape(-1, n)
    size = np.maximum(np.abs(array).max(axis=-1), scale).reshape(-1)
    # Flipping a subset with sum s gives a mean of 2(half − s)/n, so compare |s − half| with |half|.
    half = rows.sum(axis=1) / 2
    bar = np.abs(half) - TIE * size * n / 2
    random = np.random.default_rng(rng).bit_generator
    words = -(-n // 64)
    step = max(1, min(_BLOCK // n, _SUMS // max(len(rows), 1)))
    extreme = np.zeros(len(rows), dtype=np.int64)
    for start in range(0, flips, step):
        raw = np.asarray(random.random_raw((min(step, flips - start), words)), dtype="<u8")
        sums = np.unpackbits(raw.view(np.uint8), axis=1, count=n).astype(float) @ rows.T
        sums -= half
        extreme += np.count_nonzero(np.abs(sums, out=sums) >= bar, axis=0)
    return ((extreme + 1) / (flips + 1)).reshape(array.shape[:-1])
