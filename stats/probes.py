"""Linear probes, and how well a score separates two classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from .means import finite

FOLDS = 5
STRENGTHS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)  # inverse penalties


@dataclass(frozen=True)
class Probe:
    """A logistic probe on standardized features. It predicts the positive class where the logit is above 0."""

    weight: np.ndarray
    bias: np.ndarray
    feature_mean: np.ndarray
    feature_std: np.ndarray

    def logits(self, features: ArrayLike) -> np.ndarray:
        return (np.asarray(features, float) - self.feature_mean) / self.feature_std @ self.weight + self.bias


def fit_probe(features: ArrayLike, labels: ArrayLike, items: ArrayLike) -> Probe | None:
    """L2-penalised logistic regression. None unless both classes occur.

    The penalty is the one with the least log loss on left-out items, so no sample outside these takes part.
    """
    x, y = finite(features), np.asarray(labels, bool)
    if y.all() or not y.any():
        return None
    mean, spread = x.mean(axis=0), x.std(axis=0)
    spread = np.where(spread > 0, spread, 1)
    # An L2 penalty is blind to rotation, and there are usually fewer samples than features.
    scores, scales, axes = np.linalg.svd((x - mean) / spread, full_matrices=False)
    rotated, fold = scores * scales, np.unique(np.asarray(items), return_inverse=True)[1] % FOLDS
    losses = np.zeros(len(STRENGTHS))
    for left_out in (fold == number for number in np.unique(fold)):
        if len(np.unique(y[~left_out])) == 2:
            for i, (weight, bias) in enumerate(_path(rotated[~left_out], y[~left_out], STRENGTHS)):
                losses[i] += np.logaddexp(0, np.where(y[left_out], -1, 1) * (rotated[left_out] @ weight + bias)).sum()
    *_, (weight, bias) = _path(rotated, y, STRENGTHS[: 1 + (losses.argmin() if losses.any() else len(STRENGTHS) // 2)])
    return Probe(*(part.astype(np.float32) for part in (weight @ axes, bias, mean, spread)))


def _path(x: np.ndarray, y: np.ndarray, strengths: Sequence[float]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    from sklearn.linear_model import LogisticRegression  # only calibration pays for importing it

    model: Any = LogisticRegression(max_iter=2000, tol=1e-6, warm_start=True)
    for strength in strengths:
        model.fit(x, y, sample_weight=np.full(len(y), strength))  # as `C`, which scikit-learn 1.10 deprecates
        yield model.coef_[0], model.intercept_


def auroc(scores: ArrayLike, labels: ArrayLike) -> float:
    """The chance that a positive outscores a negative, a tie counting half. NaN unless both classes occur."""
    positive = np.asarray(labels, bool)
    above, below = int(positive.sum()), int((~positive).sum())
    if not above or not below:
        return np.nan
    return float((rankdata(finite(scores))[positive].sum() - above * (above + 1) / 2) / (above * below))
