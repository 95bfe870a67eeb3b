"""Where a straight line through noisy points crosses zero."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)


class Point(NamedTuple):
    x: float
    y: float
    weight: float  # one over the variance of y


class Crossing(NamedTuple):
    at: float
    interval: tuple[float, float] | None  # Fieller's, at 95%. None if the slope could be zero
    centre: float  # of the points, by weight
    is_straight: bool  # whether chance explains how far the points lie from the line


def crossing(points: Sequence[Point]) -> Crossing | None:
    """By weighted least squares, of at least two points. Scatter beyond their variances widens the interval."""
    weight = math.fsum(point.weight for point in points)
    centre = math.fsum(point.weight * point.x for point in points) / weight
    level = math.fsum(point.weight * point.y for point in points) / weight
    spread = math.fsum(point.weight * (point.x - centre) ** 2 for point in points)
    slope = math.fsum(point.weight * (point.x - centre) * (point.y - level) for point in points) / spread
    if not slope:
        return None
    misfit = math.fsum(point.weight * (point.y - level - slope * (point.x - centre)) ** 2 for point in points)
    freedom = len(points) - 2
    is_straight = not freedom or misfit <= _rare_chi_square(freedom)
    reach = _Z**2 * (max(1, misfit / freedom) if freedom else 1)
    steepness = slope**2 - reach / spread
    if steepness <= 0:
        return Crossing(centre - level / slope, None, centre, is_straight)
    middle = centre - level * slope / steepness
    half = math.sqrt(reach * (level**2 / spread + steepness / weight)) / steepness
    return Crossing(centre - level / slope, (middle - half, middle + half), centre, is_straight)


def _rare_chi_square(freedom: int) -> float:
    """What chance exceeds once in a thousand times, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return freedom * (1 - variance + NormalDist().inv_cdf(0.999) * math.sqrt(variance)) ** 3
