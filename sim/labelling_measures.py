"""The measures of one replication of `labelling`, written to [kind, weighting]. `truth` is C, and 0 for padding."""

import numpy as np

from . import labelling_study as s
from .compiling import step
from .feedback import Labelling
from .labelling_study import LabellingStudy
from .labelling_weights import TIE
from .lanes import WIDTH, fma, lanes, load, store, where

LEAN, ESS, ACCURACY, FIRST_GROUP = range(4)


@step
def measure_items(p: Labelling, truth: np.ndarray, study: LabellingStudy, out: np.ndarray) -> None:
    """Lean and accuracy. Column 0 of `out` is `equal`, and each other weighting has a lane."""
    weights, session, label, benchmarks = study.weights, study.session, study.label, study.items[s.BENCHMARK]
    gap = weight = lanes(0, np.float64)
    right = lanes(0, np.float32)
    for item in range(p.items):
        total = margin = lanes(0, np.float32)
        centre = benchmarks[item] - np.float32(0.5)
        for k in range(len(label)):
            own = load(weights, session[k, item])
            total += own
            margin = fma(own, label[k, item], margin)
        gap += lanes(fma(total, -centre, margin * 0.5), np.float64)
        weight += lanes(total, np.float64)
        right += where(fma(total, -TIE, margin) > 0.0, truth[item], 0.0)
    store(out, (LEAN, 1), gap * 100.0 / weight)
    store(out, (ACCURACY, 1), (lanes(right, np.float64) + (p.items - p.items // 2)) / p.items)


@step
def measure_equal(p: Labelling, truth: np.ndarray, study: LabellingStudy, out: np.ndarray) -> None:
    label, sums = study.label, np.zeros((2, WIDTH))
    for at in range(0, len(truth), WIDTH):
        margin = lanes(0, np.float32)
        for k in range(len(label)):
            margin += load(label, (k, at))
        gap = margin * (0.5 / len(label)) + 0.5 - load(study.items, (s.BENCHMARK, at))
        real = load(truth, at) * load(truth, at)
        store(sums, 0, load(sums, 0) + lanes(gap * real, np.float64))
        store(sums, 1, load(sums, 1) + lanes(where(margin > 0.0, load(truth, at), 0.0), np.float64))
    out[LEAN, 0], out[ESS, 0] = 100 * sums[0].sum() / p.items, 1
    out[ACCURACY, 0] = (sums[1].sum() + (p.items - p.items // 2)) / p.items


@step
def measure_sessions(p: Labelling, members: np.ndarray, study: LabellingStudy, out: np.ndarray) -> None:
    """Effective sample size, and each group's mean weight over everyone else's."""
    sizes, stride = study.sessions[s.SIZE], len(study.persona)
    split, labels = np.zeros((len(members), 2, WIDTH)), np.zeros((len(members), 2))
    weight = squares = lanes(0, np.float64)
    for rater in range(p.raters):
        own, own_labels = lanes(0, np.float64), 0.0
        for session in range(rater, len(sizes), stride):
            each = lanes(load(study.weights, session), np.float64)
            own += each * sizes[session]
            squares += each * sizes[session] * each
            own_labels += sizes[session]
        weight += own
        for group in range(len(members)):
            side = np.int64(members[group, study.persona[rater]])
            store(split, (group, side), load(split, (group, side)) + own)
            labels[group, side] += own_labels
    store(out, (ESS, 1), weight * weight / max(squares * (p.items * p.labels_per_item), 1e-300))
    for group in range(len(members)):
        inside, outside = load(split, (group, 1)) / labels[group, 1], load(split, (group, 0)) / labels[group, 0]
        store(out, (FIRST_GROUP + group, 1), inside / outside)
        out[FIRST_GROUP + group, 0] = 1 if labels[group, 0] and labels[group, 1] else np.nan
