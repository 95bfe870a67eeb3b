"""Exact quantiles of more values than memory holds."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from statistics import NormalDist

import numpy as np

MOST_HELD = 2**20
_BITS = 16
_SIGN = np.uint64(1 << 63)
_Z = NormalDist().inv_cdf(0.975)

Blocks = Callable[[], Iterable[np.ndarray]]
"""Gives the same finite values, in blocks, each time that it is called."""


def quantiles(blocks: Blocks, count: int, shares: Sequence[float]) -> list[tuple[float, float | None]]:
    """Each quantile as NumPy interpolates it, with its standard error.

    That is the width of the distribution-free 95% interval over 2 × 1.96, and None if the sample ends inside it.
    """
    places = []
    for share in shares:
        middle = share * (count - 1)
        reach = _Z * math.sqrt(count * share * (1 - share))
        bounded = reach <= middle <= count - 1 - reach
        places.append([middle, middle - reach, middle + reach] if bounded else [middle])
    ranks = {whole(place) for each in places for place in each for whole in (math.floor, math.ceil)}
    ranked = order_statistics(blocks, count, ranks)

    def at(place: float) -> float:
        below = ranked[math.floor(place)]
        return below + (place % 1) * (ranked[math.ceil(place)] - below)

    return [(at(middle), (at(ends[1]) - at(ends[0])) / (2 * _Z) if ends else None) for middle, *ends in places]


def order_statistics(blocks: Blocks, count: int, ranks: Collection[int]) -> dict[int, float]:
    """The value at each rank, from 0. Of many values, each of four passes finds 16 more of its bits."""
    if count <= MOST_HELD:
        ordered = np.sort(np.concatenate(list(blocks())))
        return {rank: float(ordered[rank]) + 0.0 for rank in ranks}
    leading = dict.fromkeys(ranks, 0)
    within = {rank: rank for rank in ranks}  # among the values with those leading bits
    for shift in range(64 - _BITS, -1, -_BITS):
        counts = {bits: np.zeros(2**_BITS, np.int64) for bits in leading.values()}
        for block in blocks():
            keys = _sortable(block) >> np.uint64(shift)
            for bits, counted in counts.items():
                digits = keys[keys >> np.uint64(_BITS) == bits].astype(np.uint16)
                counted += np.bincount(digits, minlength=2**_BITS)
        for rank, bits in leading.items():
            digit = int(np.searchsorted(np.cumsum(counts[bits]), within[rank], side="right"))
            within[rank] -= int(counts[bits][:digit].sum())
            leading[rank] = bits << _BITS | digit
    return {rank: _from_sortable(np.uint64(bits)) for rank, bits in leading.items()}


def _sortable(values: np.ndarray) -> np.ndarray:
    """Integers in the order of the floats."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _from_sortable(key: np.uint64) -> float:
    return float((key ^ _SIGN if key & _SIGN else ~key).view(np.float64))
