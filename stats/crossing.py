"""Where a straight line through noisy points crosses zero."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

POWERS = (1, 0.5, -0.5, -1)
_Z = NormalDist().inv_cdf(0.975)


class Point(NamedTuple):
    x: float
    y: float
    weight: float  # one over the variance of y


class Crossing(NamedTuple):
    at: float
    interval: tuple[float, float] | None  # Fieller's, at 95%. None if the slope could be zero
    centre: float  # of the points, by weight
    misfit: float  # the weighted squares of the points' distances from the line
    is_straight: bool  # whether chance explains that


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
        return Crossing(centre - level / slope, None, centre, misfit, is_straight)
    middle = centre - level * slope / steepness
    half = math.sqrt(reach * (level**2 / spread + steepness / weight)) / steepness
    return Crossing(centre - level / slope, (middle - half, middle + half), centre, misfit, is_straight)


def curved_crossing(points: Sequence[Point]) -> Crossing | None:
    """For positive x, in which the points may not be straight: a line is fitted in each of several powers of it.

    The crossings are averaged by their likelihoods, and the interval holds that of every line that fits about as well
    as the best.
    """
    lines = [line for power in POWERS if (line := _in_power(points, power))]
    if not lines:
        return None
    best = min(lines, key=lambda line: line.misfit)
    lines = [line for line in lines if line.misfit <= best.misfit + _Z**2]
    weights = [math.exp((best.misfit - line.misfit) / 2) for line in lines]
    ends = [end for line in lines for end in line.interval or ()]
    interval = (min(ends), max(ends)) if len(ends) == 2 * len(lines) else None
    return best._replace(at=fmean([line.at for line in lines], weights), interval=interval)


def _in_power(points: Sequence[Point], power: float) -> Crossing | None:
    line = crossing([point._replace(x=point.x**power) for point in points])
    if not line or line.at <= 0:
        return None
    interval = None
    if line.interval and line.interval[0] > 0:
        low, high = sorted(end ** (1 / power) for end in line.interval)
        interval = low, high
    return line._replace(at=line.at ** (1 / power), centre=line.centre ** (1 / power), interval=interval)


def _rare_chi_square(freedom: int) -> float:
    """What chance exceeds once in a thousand times, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return freedom * (1 - variance + NormalDist().inv_cdf(0.999) * math.sqrt(variance)) ** 3
