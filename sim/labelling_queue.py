"""Who labels which item, and in which session.

Each step is a short pass whose addresses are known eight at a time: in one long loop every load would wait for the
stores before it, which takes twice as long.
"""

import numpy as np

from .compiling import step
from .draws import below, raw
from .feedback import Labelling
from .labelling_study import LOAD, NIGHT, NIGHT_SESSION, SIZE, LabellingStudy
from .lanes import WIDTH, gather, lane, lanes, load, scatter, store, where
from .simd_math import clip


@step
def assign(p: Labelling, state: np.ndarray, study: LabellingStudy) -> None:
    """Give each item to the least-loaded raters, then cut each rater's shuffled items into sessions."""
    _deal(p, state, study)
    _shuffle(state, study)
    _cut(p, study)


@step
def _deal(p: Labelling, state: np.ndarray, study: LabellingStudy) -> None:
    """Least-loaded with ties at random is dealing from a deck of raters that is reshuffled when it runs out."""
    plan, queue = study.plan, study.queue
    deck, dealt = np.arange(p.raters).astype(np.int32), np.empty(plan.shape[1], np.int32)
    for at in range(0, len(dealt), WIDTH):
        top = load(plan, (0, at))
        pick = top + below(raw(state), load(plan, (1, at)))
        for n in range(WIDTH):
            rater = deck[lane(pick, n)]
            deck[lane(pick, n)] = deck[lane(top, n)]
            deck[lane(top, n)] = dealt[at + n] = rater
    queue[-2] = study.nowhere  # the last round may not reach everyone
    for at in range(0, len(dealt), WIDTH):
        scatter(queue, load(plan, (2, at)) + load(dealt, at), load(plan, (3, at)))


@step
def _shuffle(state: np.ndarray, study: LabellingStudy) -> None:
    """Fisher and Yates's shuffle of each rater's column."""
    queue, numbers = study.queue, np.arange(study.queue.shape[1]).astype(np.int32)
    for place in range(1, len(queue) - 1):
        for at in range(0, len(numbers), WIDTH):
            own = load(queue, (place, at))
            other = where(own < study.nowhere, below(raw(state), lanes(place + 1, np.int32)), place)
            other = other * len(numbers) + load(numbers, at)
            store(queue, (place, at), gather(queue, other))
            scatter(queue, other, own)


@step
def _cut(p: Labelling, study: LabellingStudy) -> None:
    queue, stride = study.queue[:-1], study.queue.shape[1]
    numbers, night = np.arange(stride).astype(np.int32), np.zeros(study.nowhere + 1 if p.night_queue else 0, np.int32)
    if p.night_queue:
        for k in range(p.labels_per_item):
            for item in range(p.items):
                night[k * study.items.shape[1] + item] = study.items[NIGHT, item] > 0
    for at in range(0, stride, WIDTH):
        labels = nights = lanes(0, np.int32)
        for place in range(len(queue)):
            labels += where(load(queue, (place, at)) < study.nowhere, lanes(1, np.int32), 0)
            if p.night_queue:
                nights += gather(night, queue[place], at)
        next_day, next_night, raters = lanes(0, np.int32), labels - nights, load(numbers, at)
        for place in range(len(queue)):
            slots, first = load(queue, (place, at)), lanes(place // p.session_length * stride, np.int32)
            if p.night_queue:  # night items keep their shuffled order, after the others
                late = gather(night, queue[place], at)
                first = gather(study.first_session, where(late > 0, next_night, next_day))
                next_day, next_night = next_day + 1 - late, next_night + late
            scatter(study.session, slots, first + raters)
        total, days = lanes(labels, np.float32), lanes(labels - nights, np.float32)
        store(study.raters, (LOAD, at), total)
        for nth in range(study.sessions.shape[1] // stride):
            size = clip(total - nth * p.session_length, 0, p.session_length)
            by_day = clip(days - nth * p.session_length, 0, p.session_length)
            store(study.sessions, (SIZE, nth * stride + at), size)
            store(study.sessions, (NIGHT_SESSION, nth * stride + at), where(2.0 * by_day < size, 1.0, 0.0))
