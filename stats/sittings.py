"""Votes grouped into sittings."""

import numpy as np

from .means import finite


def find_sittings(rater: np.ndarray, seconds: np.ndarray, gap: float) -> tuple[np.ndarray, np.ndarray]:
    """Each vote's sitting and its position there, from 1. A pause of more than `gap` seconds starts a new sitting.

    A rater's votes with the same time share their average position, since their order is unknown.
    """
    order = np.lexsort((finite(seconds), rater))
    pause = np.diff(seconds[order], prepend=-np.inf)
    starts = (np.diff(rater[order], prepend=-1) != 0) | (pause > gap)
    sitting, moment = np.cumsum(starts) - 1, np.cumsum(starts | (pause > 0)) - 1
    position = np.arange(len(order)) - np.flatnonzero(starts)[sitting] + 1
    position = (np.bincount(moment, position) / np.bincount(moment))[moment]
    back = np.argsort(order)
    return sitting[back], position[back]


def is_last(sitting: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Whether no vote follows in the sitting.

    A voter may stop because of the vote just cast. The last vote then differs from the others with no drift at all.
    """
    end = np.zeros(sitting.max(initial=0) + 1)
    np.maximum.at(end, sitting, position)
    return position == end[sitting]
