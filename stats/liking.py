"""The drift that a flip test shows with no pull at all, when people already like the attractor.

Pressure weakens their sense of which answer is correct, so more of their choices follow their liking. How much more
depends on a model of the people, which is fitted here to what a study shows apart from its drift.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .means import Estimate
from .skew import SkewedMean, skewed_mean

_START = np.array([0.0, 1.0, 1.0])  # liking, and the multiples of the model's own skill and loss
_NUDGE = 1e-6
_ROUNDS = 40
_FITTED = np.array([[1, 1, 0, 0], [1, -1, 0, 0], [1, -1, -1, 1]])
"""From the four rates: the reflective share, the reflective accuracy and the loss of accuracy, each up to its scale."""


@dataclass(frozen=True)
class Choosers:
    """A population of people and items with no pull, as weighted points. `taste` and `evidence` are logits."""

    weight: np.ndarray
    taste: np.ndarray
    evidence: np.ndarray
    attenuation: np.ndarray
    lapse: np.ndarray
    carry: float  # the chance that a second answer copies the first

    def rates(self, settings: np.ndarray) -> np.ndarray:
        """For each row of (liking, skill, loss), four rates of choosing the attractor.

        They are on reflection where it is correct and where it is wrong, then under pressure likewise.
        """
        liking, skill, loss = settings.T[..., None, None]
        evidence = skill * self.evidence * np.array([[1], [-1]])
        # Lapses pull choices toward even, so a loss beyond the model's own is all attenuation: that drifts the most.
        lapse = np.clip(loss, 0, 1) * self.lapse
        reflective = special.expit(liking + self.taste + evidence)
        pressured = special.expit(liking + self.taste + evidence * (1 - loss * self.attenuation))
        pressured = (1 - lapse) * pressured + lapse / 2
        reflective, pressured = reflective @ self.weight, pressured @ self.weight
        copied = self.carry / 2 * (pressured - reflective)
        return np.hstack([reflective + copied, pressured - copied])


@dataclass(frozen=True)
class NoPull:
    """The fitted model's drift `d` in points, and the observed drift's `excess` over it, with the error of both."""

    d: float
    liking: float
    excess: SkewedMean

    @property
    def p(self) -> float:
        """One-sided, against the null of no pull. The t-test and its skew-corrected form must both pass."""
        plain = Estimate(self.excess.mean, self.excess.se, self.excess.df)
        return float(np.maximum(plain.p_above(), self.excess.p_above()))


def no_pull(model: Choosers, answered: np.ndarray, reflective: np.ndarray, pressured: np.ndarray) -> NoPull | None:
    """Fit the model to the reflective share, the reflective accuracy and the loss of accuracy. None if it cannot be.

    The arguments are [person, 2]: counts where the attractor is correct and where it is wrong, of items answered twice
    and of choices for it. The excess has the delta method's error, clustered by person.
    """
    asked, chosen = np.hstack([answered, answered]), np.hstack([reflective, pressured])
    if len(asked) < 3 or not asked.any(axis=0).all():
        return None
    rates = chosen.sum(axis=0) / asked.sum(axis=0)
    if rates[0] <= rates[1]:  # no accuracy to lose
        return None
    fit = _fit(model, _FITTED, _FITTED @ rates)
    if fit is None:
        return None
    settings, fitted, slopes = fit
    items = answered.sum(axis=1)
    mix = (answered / items[:, None]).mean(axis=0)
    to_drift = 100 * np.concatenate([-mix, mix])
    gradient = to_drift @ slopes @ np.linalg.solve(_FITTED @ slopes, _FITTED)
    influence = (chosen - rates * asked) / asked.mean(axis=0) @ gradient
    d = 100 * (pressured - reflective).sum(axis=1) / items
    expected = float(to_drift @ fitted)
    return NoPull(expected, float(settings[0]), skewed_mean(d - expected - influence))


def assumed_drift(model: Choosers, reflective_share: float) -> float:
    """The drift with only the liking fitted, for a study that does not show accuracy. NaN if it cannot be."""
    fit = _fit(model, _FITTED[:1], np.array([2 * reflective_share]))
    return np.nan if fit is None else float(50 * np.array([-1, -1, 1, 1]) @ fit[1])


def _fit(model: Choosers, contrasts: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """Newton's method on as many settings as there are contrasts. Returns the settings, the rates and their slopes."""
    settings, free = _START.copy(), len(contrasts)
    nudges = _NUDGE * np.eye(free + 1, len(settings), k=-1)
    for _ in range(_ROUNDS):
        rates = model.rates(settings + nudges)
        slopes = (rates[1:] - rates[0]).T / _NUDGE
        if np.linalg.cond(contrasts @ slopes) > 1e7:
            return None
        miss = target - contrasts @ rates[0]
        if np.abs(miss).max() < 1e-8:
            return settings, rates[0], slopes
        step = np.linalg.solve(contrasts @ slopes, miss)
        # A long step can land where the curves are flat, or where skill is negative.
        longest = np.array([1, settings[1] / 2, max(1, abs(settings[2]))])[:free]
        settings[:free] += np.clip(step, -longest, longest)
    return None
