"""The performance measures of Morris, White and Crowther (2019, table 6), with their Monte Carlo errors.

Each is a function of exact sums over replications, so it takes one block of values at a time, cut anywhere.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .contract import CONVERGED
from .tally import Tally

UNNAMED = "model"  # the method of a result that is not nested
AVERAGES = ("bias", "mse", "coverage", "power")  # each is a mean over replications, so it has paired differences
RATES = ("coverage", "bias_eliminated_coverage", "power")
LARGEST = 1e60  # beyond it an estimate or SE counts as infinite, since its fourth power must be summed
_SPELLINGS = {
    "estimate": r"est(imate)?",
    "se": r"b?se|sem|(std|standard)_?err(or)?",
    "low": r"(ci|conf)?_?(lo|low|lower|lwr|lb|lcl)(_(ci|bound|limit))?",
    "high": r"(ci|conf)?_?(hi|high|upper|upr|ub|ucl)(_(ci|bound|limit))?",
    "p": r"p(_?val(ue)?)?",
}

Columns = Mapping[str, np.ndarray]


class Estimate(NamedTuple):
    value: float | None
    mcse: float | None
    n: int


class Sums(defaultdict[str, Tally]):
    """A tally of each column that it has been given. NaN is left out."""

    def __init__(self) -> None:
        super().__init__(Tally)

    def add(self, columns: Columns) -> None:
        for name, values in columns.items():
            self[name] += Tally.of(values)


@dataclass(frozen=True)
class Criteria:
    truth: float | None
    level: float
    null_value: float

    @cached_property
    def z(self) -> float:
        return NormalDist().inv_cdf((1 + self.level) / 2)


def judged_methods(measures: Collection[str], order: Iterable[str] = ()) -> list[str]:
    """The methods that give an estimate, an interval or a p-value; first those of `order`."""
    parts = [name.rpartition(".") for name in measures]
    found = dict.fromkeys(method or UNNAMED for method, _, last in parts if last in ("estimate", "low", "high", "p"))
    return list(dict.fromkeys([*(method for method in order if method in found), *found]))


def misnamed(measures: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each measure that would be passed over, though its method seems to mean it as another, and that other's name."""
    for name in measures:
        method, dot, last = name.rpartition(".")
        for proper, spellings in _SPELLINGS.items():
            if f"{method}{dot}{proper}" not in measures and re.fullmatch(spellings, last, re.IGNORECASE):
                yield name, proper


def given_by(method: str, block: Columns) -> dict[str, np.ndarray]:
    """A method's `estimate`, `se`, `low`, `high` and `p`, of those that it gives, with NaN for what cannot be used."""
    names = ("estimate", "se", "low", "high", "p")
    given = {name: block[f"{method}.{name}"] for name in names if f"{method}.{name}" in block}
    if not given and method == UNNAMED:
        usable = block.get(CONVERGED, 1) != 0
        given = {name: np.where(usable, block[name], np.nan) for name in names if name in block}
    for name, least, most in (("estimate", -LARGEST, LARGEST), ("se", 0, LARGEST), ("p", 0, 1)):
        if name in given:
            given[name] = np.where((given[name] >= least) & (given[name] <= most), given[name], np.nan)
    return given


def interval_of(given: Columns, criteria: Criteria) -> tuple[np.ndarray, np.ndarray] | None:
    """The method's own, which is one-sided if it gives one end, or else the normal one."""
    if ends := [given[name] for name in ("low", "high") if name in given]:
        endless = np.full(len(ends[0]), np.inf)
        low = given.get("low", -endless)
        high = given.get("high", endless)
        return np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan)
    if "estimate" in given and "se" in given:
        return given["estimate"] - criteria.z * given["se"], given["estimate"] + criteria.z * given["se"]
    return None


def terms(given: Columns, criteria: Criteria, mean_estimate: float | None = None) -> dict[str, np.ndarray]:
    """What each replication adds to a method's measures."""
    found = {}
    if "estimate" in given:
        found["estimate"] = given["estimate"]
        if criteria.truth is not None:
            found["bias"] = given["estimate"] - criteria.truth
            found["mse"] = found["bias"] ** 2
        if "se" in given:
            both = ~np.isnan(given["estimate"] + given["se"])
            found["variance"] = np.where(both, given["se"] ** 2, np.nan)
            found["estimate_with_se"] = np.where(both, given["estimate"], np.nan)
    if interval := interval_of(given, criteria):
        if criteria.truth is not None:
            found["coverage"] = _covers(*interval, criteria.truth)
        if mean_estimate is not None:
            found["bias_eliminated_coverage"] = _covers(*interval, mean_estimate)
        found["power"] = 1 - _covers(*interval, criteria.null_value)
    if "p" in given:
        found["power"] = np.where(np.isnan(given["p"]), np.nan, given["p"] <= round(1 - criteria.level, 12))
    return found


def paired_terms(own: Columns, other: Columns) -> dict[str, np.ndarray]:
    """Of two methods' terms, in the replications that both have."""
    found = {name: own[name] - other[name] for name in ("estimate", *AVERAGES) if name in own and name in other}
    if "estimate" in found:
        lacking = np.isnan(found["estimate"])
        found["own"] = np.where(lacking, np.nan, own["estimate"])
        found["other"] = np.where(lacking, np.nan, other["estimate"])
    return found


def performance(sums: Mapping[str, Tally]) -> dict[str, Estimate]:
    """From the sums of a method's `terms`."""
    found = {}
    if "bias" in sums:
        found["bias"] = mean_of(sums["bias"])
    if "estimate" in sums:
        found["empirical_se"] = _empirical_se(sums["estimate"])
    if "variance" in sums:
        found["model_se"] = _root(sums["variance"])
        found["model_se_error"] = _relative_error(found["model_se"], _empirical_se(sums["estimate_with_se"]))
    if "mse" in sums:
        found["mse"] = mean_of(sums["mse"])
        found["rmse"] = _root(sums["mse"])
    return found | {name: _rate(sums[name]) for name in RATES if name in sums}


def comparison(sums: Mapping[str, Tally]) -> dict[str, Estimate]:
    """From the sums of two methods' `paired_terms`."""
    found = {name: mean_of(sums[name]) for name in AVERAGES if name in sums}
    if "estimate" in sums:
        found["relative_precision"] = _relative_precision(sums["own"], sums["other"], sums["estimate"])
    return found


def mean_of(tally: Tally) -> Estimate:
    return Estimate(tally.mean, tally.mcse, tally.n)


def _covers(low: np.ndarray, high: np.ndarray, value: float) -> np.ndarray:
    return np.where(np.isnan(low), np.nan, (low <= value) & (value <= high))


def _rate(tally: Tally) -> Estimate:
    rate = tally.mean
    return Estimate(rate, None if rate is None else math.sqrt(rate * (1 - rate) / tally.n), tally.n)


def _empirical_se(estimates: Tally) -> Estimate:
    if estimates.variance is None:
        return Estimate(None, None, estimates.n)
    sd = math.sqrt(estimates.variance)
    return Estimate(sd, sd / math.sqrt(2 * (estimates.n - 1)), estimates.n)


def _root(squares: Tally) -> Estimate:
    """The root of a mean, with the delta method's error."""
    if not squares.mean or squares.mcse is None:
        return Estimate(squares.mean and math.sqrt(squares.mean), squares.mcse, squares.n)
    root = math.sqrt(squares.mean)
    return Estimate(root, squares.mcse / (2 * root), squares.n)


def _relative_error(model: Estimate, empirical: Estimate) -> Estimate:
    """In percent."""
    if model.value is None or model.mcse is None or not empirical.value or empirical.mcse is None:
        return Estimate(None, None, model.n)
    ratio = model.value / empirical.value
    return Estimate(100 * (ratio - 1), 100 * math.hypot(model.mcse, ratio * empirical.mcse) / empirical.value, model.n)


def _relative_precision(own: Tally, other: Tally, difference: Tally) -> Estimate:
    """The percent by which its precision, one over the variance, exceeds the other's."""
    if not own.variance or not other.variance or difference.variance is None:
        return Estimate(None, None, own.n)
    covariance = (own.variance + other.variance - difference.variance) / 2
    unexplained = max(0.0, float(1 - covariance**2 / (own.variance * other.variance)))
    ratio = float(min(other.variance / own.variance, LARGEST))
    return Estimate(100 * (ratio - 1), 200 * ratio * math.sqrt(unexplained / (own.n - 1)), own.n)
