"""The weightings of `stats.weighting` inside a kernel: a weight for each session and weighting."""

import numpy as np

from . import labelling_study as s
from .compiling import step
from .feedback import Labelling
from .labelling_study import LabellingStudy
from .lanes import WIDTH, Lanes, any_lane, fma, gather, lanes, load, store, where
from .simd_math import LOG2_E, clip, exp2, log2

TIE = 1e-5  # a vote this close is a tie that float32 sums have blurred


@step
def weigh(p: Labelling, study: LabellingStudy) -> None:
    sessions, stride = study.sessions, len(study.persona)
    by_weighting = np.empty((WIDTH, sessions.shape[1]), np.float32)
    grand_mean = _mean_scores(p, study)
    _dawid_skene(p, study, by_weighting[s.DAWID_SKENE])
    for first in range(0, sessions.shape[1], stride):
        for rater in range(0, stride, WIDTH):
            at = first + rater
            score = load(sessions, (s.SCORE, at))
            within = clip(score - load(study.raters, (s.RATER_MEAN, rater)) + grand_mean, 0.0, 1.0)
            store(by_weighting, (s.ATTENTION, at), load(sessions, (s.PASSED, at)))
            _curves(p, score, by_weighting, s.RAW, at)
            _curves(p, within, by_weighting, s.WITHIN, at)
            _curves(p, 1.0 - load(sessions, (s.DEPLETION, at)), by_weighting, s.ORACLE, at)
    flat, rows = by_weighting.reshape(-1), (np.arange(WIDTH) * sessions.shape[1]).astype(np.int32)
    for session in range(sessions.shape[1]):
        store(study.weights, session, gather(flat[session:], rows, 0))


@step
def _curves(p: Labelling, score: Lanes, out: np.ndarray, gentle: int, at: int) -> None:
    logarithm, above_zero = log2(score), where(score > 0.0, 1.0, 0.0)
    store(out, (gentle, at), fma(exp2(logarithm * p.gentle_power) * above_zero, 1 - p.gentle_floor, p.gentle_floor))
    store(out, (gentle + 1, at), fma(exp2(logarithm * p.sharp_power) * above_zero, 1 - p.sharp_floor, p.sharp_floor))


@step
def _mean_scores(p: Labelling, study: LabellingStudy) -> float:
    """Fill in each rater's mean score. Returns the mean score of all labels."""
    loads = study.raters[s.LOAD]
    for rater in range(0, len(loads), WIDTH):
        total = lanes(0, np.float32)
        for at in range(rater, study.sessions.shape[1], len(loads)):
            total += load(study.sessions, (s.SIZE, at)) * load(study.sessions, (s.SCORE, at))
        store(study.raters, (s.RATER_MEAN, rater), total / max(load(loads, rater), 1.0))
    grand_total = 0.0
    for rater in range(p.raters):
        grand_total += loads[rater] * study.raters[s.RATER_MEAN, rater]
    return grand_total / (p.items * p.labels_per_item)


@step
def _majority(study: LabellingStudy, vote: np.ndarray, net: np.ndarray) -> None:
    """Fill in each item's vote, as ±1, and each rater's agreements with it less their disagreements."""
    label, agrees = study.label, np.empty(study.nowhere + 1, np.float32)
    agrees[study.nowhere] = 0
    for at in range(0, len(vote), WIDTH):
        total = lanes(0, np.float32)
        for k in range(len(label)):
            total += load(label, (k, at))
        store(vote, at, where(total > 0.0, 1.0, -1.0))
        for k in range(len(label)):
            store(agrees, k * len(vote) + at, load(label, (k, at)) * load(vote, at))
    for at in range(0, len(net), WIDTH):
        total = lanes(0, np.float32)
        for place in range(len(study.queue) - 1):
            total += gather(agrees, study.queue[place], at)
        store(net, at, total)


@step
def _dawid_skene(p: Labelling, study: LabellingStudy, weight: np.ndarray) -> None:
    """Give each session its rater's log odds of agreeing with the vote. Once no vote changes, rounds would repeat."""
    session, label, loads = study.session, study.label, study.raters[s.LOAD]
    vote, net = np.empty(label.shape[1], np.float32), np.empty(len(loads), np.float32)
    support = np.empty(len(vote), np.float32)
    _majority(study, vote, net)
    for _ in range(p.rounds):
        for at in range(0, len(loads), WIDTH):
            agreements = (load(loads, at) + load(net, at)) * 0.5
            accuracy = clip((agreements + 1.0) / (load(loads, at) + 2.0), p.accuracy_min, p.accuracy_max)
            log_odds = log2(accuracy / (1.0 - accuracy)) * (1 / LOG2_E)
            for first in range(0, len(weight), len(loads)):
                store(weight, first + at, log_odds)
        for at in range(0, len(vote), WIDTH):
            total = lanes(-TIE, np.float32)
            for k in range(len(label)):
                total = fma(gather(weight, session[k], at), load(label, (k, at)), total)
            store(support, at, total * load(vote, at))
        settled = True
        for at in range(0, len(vote), WIDTH):
            if any_lane(load(support, at) < 0.0):
                for item in range(at, min(at + WIDTH, p.items)):
                    if support[item] < 0:
                        vote[item], settled = -vote[item], False
                        for k in range(len(label)):
                            net[np.uint32(session[k, item]) % np.uint32(len(net))] += 2 * label[k, item] * vote[item]
        if settled:
            break
