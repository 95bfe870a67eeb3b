"""Linear probes, and how well a score separates two classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from .means import finite


@dataclass(frozen=True)
class Probe:
    """A logistic probe on standardized features. It predicts the positive class where the logit is above 0."""

    weight: np.ndarray
    bias: np.ndarray
    feature_mean: np.ndarray
    feature_std: np.ndarray

    def logits(self, features: ArrayLike) -> np.ndarray:
        return (np.asarray(features, float) - self.feature_mean) / self.feature_std @ self.weight + self.bias


def auroc(scores: ArrayLike, labels: ArrayLike) -> float:
    """The chance that a positive outscores a negative, a tie counting half. NaN unless both classes occur."""
    positive = np.asarray(labels, bool)
    above, below = int(positive.sum()), int((~positive).sum())
    if not above or not below:
        return np.nan
    return float((rankdata(finite(scores))[positive].sum() - above * (above + 1) / 2) / (above * below))
