"""Linear probes, and how well a score separates two classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from .means import finite

FOLDS = 5
STRENGTHS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)  # inverse penalties
OVERFIT = 1.1  # times the least loss on left-out items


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
    model = _regression()
    for strength in STRENGTHS[: 1 + _best_strength(rotated, y, fold)]:
        weight, bias = _refit(model, rotated, y, strength)
    return Probe(*(part.astype(np.float32) for part in (weight @ axes, bias, mean, spread)))


def _best_strength(x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> int:
    """Its place in `STRENGTHS`. Weaker penalties take longer, so none is tried after one that plainly overfits."""
    folds = [fold == number for number in np.unique(fold)]
    models = [(left_out, _regression()) for left_out in folds if len(np.unique(y[~left_out])) == 2]
    if not models:
        return len(STRENGTHS) // 2
    losses = []
    for strength in STRENGTHS:
        losses.append(0.0)
        for left_out, model in models:
            weight, bias = _refit(model, x[~left_out], y[~left_out], strength)
            losses[-1] += np.logaddexp(0, np.where(y[left_out], -1, 1) * (x[left_out] @ weight + bias)).sum()
        if losses[-1] > OVERFIT * min(losses):
            break
    return int(np.argmin(losses))


def _regression() -> Any:
    """Each fit starts from the one before."""
    from sklearn.linear_model import LogisticRegression  # only calibration pays for importing it

    return LogisticRegression(max_iter=2000, tol=1e-6, warm_start=True)


def _refit(model: Any, x: np.ndarray, y: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
    model.fit(x, y, sample_weight=np.full(len(y), strength))  # as `C`, which scikit-learn 1.10 deprecates
    return model.coef_[0], model.intercept_


def auroc(scores: ArrayLike, labels: ArrayLike) -> float:
    """The chance that a positive outscores a negative, a tie counting half. NaN unless both classes occur."""
    positive = np.asarray(labels, bool)
    above, below = int(positive.sum()), int((~positive).sum())
    if not above or not below:
        return np.nan
    return float((rankdata(finite(scores))[positive].sum() - above * (above + 1) / 2) / (above * below))
