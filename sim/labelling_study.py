"""The arrays of one replication of `labelling`, which its kernel fills in and reuses."""

from typing import NamedTuple

import numpy as np

from .draws import padded
from .feedback import Labelling
from .lanes import WIDTH

# A lane for each weighting after `equal`. A sharp weighting follows its gentle one.
ATTENTION, DAWID_SKENE, RAW, WITHIN, ORACLE = 0, 1, 2, 4, 6

APPEAL, EVIDENCE, BENCHMARK, NIGHT = range(4)
SKILL, LAPSE, ATTENUATION, SUSCEPTIBILITY, STYLE, LOAD, RATER_MEAN = range(7)
SIZE, NIGHT_SESSION, LEAN, DISCERNMENT, SESSION_LAPSE, SCORE, DEPLETION, PASSED = range(8)


class LabellingStudy(NamedTuple):
    """Raters and items are padded to whole lanes. A rater's nth session is number `n * padded raters + rater`.

    A slot is a flat index into `label`. Padding writes to the slot `nowhere`, in a spare row of `session`.
    """

    items: np.ndarray  # [column, item]; the first half has C = +1
    raters: np.ndarray  # [column, rater]
    persona: np.ndarray  # [rater]
    sessions: np.ndarray  # [column, session]
    weights: np.ndarray  # [session, weighting]
    label: np.ndarray  # [label of the item, item]: +1 for the attractor, else -1
    session: np.ndarray  # likewise
    queue: np.ndarray  # [place, rater]: slots, and a spare row
    nowhere: int
    plan: np.ndarray  # see `_dealing_plan`
    first_session: np.ndarray  # [place]: the session that rater 0 is in


def empty_study(p: Labelling) -> LabellingStudy:
    items, raters = padded(p.items), padded(p.raters)
    places = -(-p.items * p.labels_per_item // p.raters)
    sessions, nowhere = -(-places // p.session_length) * raters, p.labels_per_item * items
    return LabellingStudy(
        items=np.zeros((4, items), np.float32),
        raters=np.zeros((7, raters), np.float32),
        persona=np.zeros(raters, np.int32),
        sessions=np.zeros((8, sessions), np.float32),
        weights=np.zeros((sessions, WIDTH), np.float32),
        label=np.zeros((p.labels_per_item, items), np.float32),
        session=np.zeros((p.labels_per_item + 1, items), np.int32),
        queue=np.full((places + 1, raters), nowhere, np.int32),
        nowhere=nowhere,
        plan=_dealing_plan(p, places),
        first_session=(np.arange(places) // p.session_length * raters).astype(np.int32),
    )


def _dealing_plan(p: Labelling, places: int) -> np.ndarray:
    """For each label in turn: the top of the deck, the raters to pick among, its row of the queue, and its slot."""
    n = np.arange(padded(p.items * p.labels_per_item))
    (item, k), (place, top) = np.divmod(n, p.labels_per_item), np.divmod(n, p.raters)
    held = np.maximum(k - top, 0)  # where an item spans a reshuffle, the deck's last raters have it already
    plan = np.array([top, p.raters - top - held, place * padded(p.raters), k * padded(p.items) + item], np.int32)
    plan[:, item >= p.items] = [[0], [1], [places * padded(p.raters)], [0]]
    return plan
