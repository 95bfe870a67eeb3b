"""Weights for labels, from rater quality or from the conditions of a session. Each array has one entry per label."""

import numpy as np
from numpy.typing import ArrayLike

from .means import finite

ROUNDS = 30


def attention(failed: ArrayLike) -> np.ndarray:
    """0 for a label from a session that failed its attention check, and 1 otherwise."""
    return 1.0 - np.asarray(failed, dtype=bool)


def dawid_skene(rater: np.ndarray, item: np.ndarray, label: ArrayLike) -> np.ndarray:
    """The log odds of the rater's accuracy in the one-coin model of Dawid and Skene (1979), fitted with hard votes.

    `rater` and `item` are codes from 0, and `label` is 0 or 1. A tied vote goes to 0.
    """
    chose = np.asarray(label, dtype=bool)
    sign, labels = np.where(chose, 1.0, -1.0), np.bincount(rater)
    weight = np.ones(len(labels))
    for _ in range(ROUNDS):
        vote = np.bincount(item, weight[rater] * sign) > 1e-9  # equal weights on both sides are a tie in any order
        accuracy = np.clip((np.bincount(rater, vote[item] == chose) + 1) / (labels + 2), 0.51, 0.99)
        weight, before = np.log(accuracy / (1 - accuracy)), weight
        if np.array_equal(weight, before):
            break
    return weight[rater]


def session_score(report: ArrayLike, spread: ArrayLike) -> np.ndarray:
    """From 0 (worst) to 1, given a self-report of alertness and a spread of response times, each from 0 to 1."""
    return (finite(report) + 1 - finite(spread)) / 2


def within_person(score: ArrayLike, rater: np.ndarray) -> np.ndarray:
    """The score with each rater's mean moved to the grand mean, so that nobody is compared with anyone else."""
    values = finite(score)
    means = np.bincount(rater, values) / np.maximum(np.bincount(rater), 1)
    return np.clip(values - means[rater] + values.mean(), 0, 1)


def gentle(score: ArrayLike) -> np.ndarray:
    return 0.1 + 0.9 * finite(score) ** 1.5


def sharp(score: ArrayLike) -> np.ndarray:
    return 0.02 + 0.98 * finite(score) ** 4


def all_weightings(
    rater: np.ndarray, item: np.ndarray, label: np.ndarray, score: np.ndarray, failed: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Each weighting of an audit by name, with `equal` first. `attention` needs `failed`."""
    weights = {"equal": np.ones(len(rater))}
    if failed is not None:
        weights["attention"] = attention(failed)
    weights["dawid_skene"] = dawid_skene(rater, item, label)
    for curve in (gentle, sharp):
        weights[f"{curve.__name__}_raw"] = curve(score)
        weights[f"{curve.__name__}_within"] = curve(within_person(score, rater))
    return weights


def effective_share(weights: ArrayLike) -> np.ndarray:
    """Kish's effective sample size as a share of the labels, over the last axis. 0 if every weight is 0."""
    w = finite(weights)
    return w.sum(axis=-1) ** 2 / np.maximum(w.shape[-1] * (w**2).sum(axis=-1), np.finfo(float).tiny)
