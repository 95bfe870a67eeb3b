"""`analyze sittings`. 1,500 sittings of about 5 votes by 500 voters, of whom a few cast most; 15% are ties."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ....jobs.analyses.feedback.plans import SittingsPlan
from ....jobs.analyses.feedback.sittings import sittings_results
from ....jobs.analyses.feedback.sittings_columns import STYLES
from ....jobs.analyses.feedback.sittings_data import Votes
from .rates import Claim, Kind, Scenario

LONGEST = 20
PLAN = SittingsPlan()


def _votes(
    rng: np.random.Generator,
    *,
    styles: Sequence[str] = ("length",),
    sittings: int = 1500,
    voters: int = 500,
    share: float = 0.45,
    slope: float = 0,
    slope_sd: float = 0,
    quits: tuple[float, float] = (0.2, 0.2),
    taste_by_length: float = 0,
) -> Votes:
    """Every style has the `share`, and the rest applies to length.

    `quits` is the chance of stopping after a vote against and for the longer answer. `taste_by_length` is added to a
    sitting's chance of that vote for each doubling of its size.
    """
    activity = rng.lognormal(0, 1.2, voters)
    rater = rng.choice(voters, sittings, p=activity / activity.sum())[:, None]
    shape, position = (sittings, LONGEST), np.arange(LONGEST)
    category, stopping = rng.integers(3, size=shape), rng.random(shape)
    chance = share * (rng.uniform(0.7, 1.3, (len(styles), voters))[:, rater] + 0.1 * (category - 1))
    chance[-1] += rng.normal(slope, slope_sd, voters)[rater] * position
    chance[-1] += taste_by_length * np.log2(is_cast(stopping < quits[0]).sum(axis=1, keepdims=True) / 5)
    chose, tie = rng.random(chance.shape) < chance, rng.random(shape) < 0.15
    cast = is_cast(stopping < np.where(chose[-1] & ~tie, quits[1], quits[0]))
    sitting, place = np.nonzero(cast)
    choices = dict(zip(styles, np.where(tie, np.nan, chose)[:, cast], strict=True))
    seconds = 7200.0 * sitting + 70 * place
    consents = np.ones(len(sitting), bool)
    return Votes(rater[sitting, 0], seconds, tie[cast], consents, category[cast], choices, [], chose[-1][cast])


def is_cast(stops: np.ndarray) -> np.ndarray:
    """Whether each vote is cast, given whether the voter would stop after each."""
    return np.cumsum(stops, axis=1) - stops == 0


def _scenario(name: str, kind: Kind, draw: Callable[[np.random.Generator], Votes]) -> Scenario:
    def study(seed: int) -> dict[str, Claim]:
        rows = sittings_results(draw(np.random.default_rng(seed)), PLAN)["styles"]
        registered = any(row["as_registered"]["drift_shown"] for row in rows)
        return {"A style drifts": Claim(any(row["drift_shown"] for row in rows), registered)}

    return Scenario(name, kind, study)


SCENARIOS = [
    _scenario("plain", "plain", partial(_votes, styles=STYLES)),
    _scenario("stopping", "untidy", partial(_votes, sittings=5000, voters=5000, quits=(0.27, 0.33))),
    _scenario("taste and length", "untidy", partial(_votes, taste_by_length=0.018)),
    _scenario("few voters cancel", "untidy", partial(_votes, voters=30, slope_sd=0.01)),
    _scenario("sparse", "untidy", partial(_votes, share=0.02)),
    _scenario("planted", "planted", partial(_votes, slope=0.005)),
]
