"""One replication of a comparison of methods: draw the data once, and give each method's result under its name.

A method that is given as a function is called for you, so that its errors and warnings are its own.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

BASELINE = -1.5  # the log odds of an event in the control group


def simulate(rng: np.random.Generator, people: int, beta: float) -> dict[str, Callable[[], dict[str, float]]]:
    risks = 1 / (1 + np.exp(-np.array([BASELINE, BASELINE + beta])))
    control, treated = (rng.random((people, 2)) < risks).sum(axis=0).tolist()
    counts = [treated, people - treated, control, people - control]
    return {"ml": partial(log_odds_ratio, counts, added=0), "firth": partial(log_odds_ratio, counts, added=0.5)}


def log_odds_ratio(counts: list[int], added: float) -> dict[str, float]:
    """For one binary predictor, Firth's estimate is that of the table with a half added to each count."""
    a, b, c, d = (count + added for count in counts)
    if not a * b * c * d:
        raise ArithmeticError("a count is zero, so the estimate is infinite")
    return {"estimate": math.log(a * d / (b * c)), "se": math.sqrt(1 / a + 1 / b + 1 / c + 1 / d)}
