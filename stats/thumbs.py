"""Whether a style earns more thumbs up late in a sitting than early in it: a test of style × position."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .means import Estimate
from .regression import absorb, logistic_slope, unexplained, within_slope

FEWEST_VOTES = 3
"""A sitting has its own level and its own taste for the style, so only a third vote can show that taste changing."""
STYLE_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
POSITION_KNOTS = (2, 3, 5, 9, 17, 33, 65)
OWN_CATEGORIES = 16
"""The commonest categories each have their own taste for the style. The rest share one."""
_LEAD_PERCENTILES = 0.5


@dataclass(frozen=True)
class Interaction:
    """How much each further vote adds to a style's lead: the approval that 50 percentiles more of it bring.

    Approval that falls with position changes that lead on one scale while leaving it alone on another. So a drift is
    claimed only where both scales show it, by an intersection-union test (Berger 1982).
    """

    points: Estimate
    log_odds: Estimate

    def p_above(self) -> float:
        """One-sided p against the null that on at least one scale the lead does not grow."""
        return float(np.maximum(self.points.p_above(), self.log_odds.p_above()))

    def p_two_sided(self) -> float:
        if self.points.mean * self.log_odds.mean < 0:
            return 1.0
        return float(np.maximum(self.points.p_two_sided(), self.log_odds.p_two_sided()))


def percentiles(scores: np.ndarray) -> np.ndarray:
    """Between 0 and 1, with equal scores sharing their mean rank."""
    return (pd.Series(scores).rank().to_numpy() - 0.5) / len(scores)


def style_by_position(
    up: np.ndarray,
    score: np.ndarray,
    position: np.ndarray,
    person: np.ndarray,
    category: np.ndarray,
    sitting: np.ndarray,
) -> Interaction:
    """Regress a thumbs up on style × position, with errors clustered by person.

    The style is the score's percentile. Both factors of the product are centred within the sitting, and the style is
    also cleared of its own trend with position, so that neither sittings' tastes nor answers that grow longer pass for
    a drift. Approval may follow any broken line in the style and in position, and a category has its own slope on each.
    The linear model has sitting and category fixed effects. Those of sittings would bias a logistic model of short
    ones, which has the sitting's means in their place.
    """
    sitting = np.unique(sitting, return_inverse=True)[1]
    style = percentiles(score)
    mean_style = _sitting_means(style, sitting)
    mean_position = _sitting_means(position, sitting)
    later = position - mean_position
    trend = _broken_line(position, POSITION_KNOTS)
    within, _ = absorb(np.column_stack([style, trend]), sitting, category)
    lead = unexplained(within[:, :1], within[:, 1:])[0][:, 0] / _LEAD_PERCENTILES
    lengths = np.column_stack([mean_position, np.log(mean_position)])
    topics = _commonest(category)
    controls = np.column_stack([_broken_line(style, STYLE_KNOTS), trend, lead[:, None] * lengths, mean_style * later])
    controls = np.column_stack([controls, topics * style[:, None], topics * later[:, None]])
    product = lead * later
    return Interaction(
        within_slope(100 * up, product, person, category, sitting, controls),
        logistic_slope(up, product, person, controls, lengths, mean_style, topics),
    )


def _commonest(category: np.ndarray) -> np.ndarray:
    """An indicator of each of the commonest categories, less one if there are no others."""
    names, counts = np.unique(category, return_counts=True)
    return category[:, None] == names[np.argsort(-counts, kind="stable")[:-1][:OWN_CATEGORIES]]


def _sitting_means(values: np.ndarray, sitting: np.ndarray) -> np.ndarray:
    return (np.bincount(sitting, values) / np.bincount(sitting))[sitting]


def _broken_line(values: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """The basis of a linear spline."""
    bends = [np.maximum(values - knot, 0) for knot in knots if values.min() < knot < values.max()]
    return np.column_stack([values, *bends])
