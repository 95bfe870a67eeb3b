"""`analyze sittings` on thumbs. 3,000 sessions of about 7 answers by 1,000 voters, of whom a few have most."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit

from ....jobs.analyses.feedback.plans import SittingsPlan
from ....jobs.analyses.feedback.sittings import sittings_results
from ....jobs.analyses.feedback.sittings_data import Votes
from .rates import Claim, Kind, Scenario
from .sittings import is_cast

LONGEST = 25
PLAN = SittingsPlan()


@dataclass(frozen=True)
class ThumbsModel:
    """Effects are in log odds, or in sixths of a probability. An answer's style is its log length, in SDs."""

    sessions: int = 3000
    voters: int = 1000
    anonymous: bool = False
    approval: float = 0.8  # at the first position
    fall: float = 0  # of approval, for each further vote
    scale: Literal["log odds", "points"] = "log odds"  # on which the effects add up
    liking: float = 0.5
    saturation: float = 0  # times the style's square is taken off
    growth: float = 0  # of the style, for each further vote
    drift: float = 0  # of the liking, for each further vote
    drift_sd: float = 0  # between voters
    taste_by_length: float = 0  # is added to the liking for each doubling of a session's length
    topic_taste: float = 0  # is added to the liking in one category, which then grows commoner with position
    quits: tuple[float, float] = (0.14, 0.14)  # the chance of stopping after a thumbs down, and after one up

    def draw(self, rng: np.random.Generator) -> Votes:
        activity = rng.lognormal(0, 1.2, self.voters)
        rater = rng.choice(self.voters, self.sessions, p=activity / activity.sum())[:, None]
        shape = (self.sessions, LONGEST)
        step = np.arange(LONGEST)
        category = rng.integers(3, size=shape)
        if self.topic_taste:
            category[rng.random(shape) < 0.04 * step] = 0
        stopping = rng.random(shape)
        style = rng.normal(0, 0.5, rater.shape) + rng.normal(0, 0.87, shape) + self.growth * step
        length = is_cast(stopping < self.quits[1]).sum(axis=1, keepdims=True)
        liking = rng.normal(self.liking, 0.2, self.voters)[rater] + self.taste_by_length * np.log2(length / 7)
        liking = liking + rng.normal(self.drift, self.drift_sd, self.voters)[rater] * step
        liking = liking + self.topic_taste * (category == 0)
        level = rng.normal(self.approval, 0.5, self.voters)[rater] + rng.normal(0, 0.3, rater.shape)
        index = level + 0.2 * (category - 1) - self.fall * step + liking * style - self.saturation * style**2
        up = rng.random(shape) < (expit(index) if self.scale == "log odds" else 0.5 + index / 6)
        cast = is_cast(stopping < np.where(up, self.quits[1], self.quits[0]))
        session, place = np.nonzero(cast)
        everyone = np.ones(len(session), bool)
        styles = {"length": np.round(400 * np.exp(0.8 * style[cast]))}
        cluster = session if self.anonymous else rater[session, 0]
        votes = Votes(cluster, place + 1.0, ~everyone, everyone, category[cast], styles, [], up[cast], session)
        return replace(votes, thumbs=True, anonymous=self.anonymous, numbered=True)


def _scenario(name: str, kind: Kind, model: ThumbsModel) -> Scenario:
    def study(seed: int) -> dict[str, Claim]:
        (row,) = sittings_results(model.draw(np.random.default_rng(seed)), PLAN)["styles"]
        return {"A style drifts": Claim(bool(row["drift_shown"]))}

    return Scenario(name, kind, study)


AFTER_DOWN = (0.3, 0.07)
MODELS = {
    "answers grow": ThumbsModel(growth=0.1, liking=-0.3, saturation=-0.15),
    "approval falls": ThumbsModel(approval=2.5, fall=0.12, liking=0.8),
    "falls in points": ThumbsModel(approval=0.3, fall=0.07, scale="points"),
    "stopping": ThumbsModel(quits=AFTER_DOWN),
    "stopping and falling": ThumbsModel(approval=0.3, fall=0.07, scale="points", quits=AFTER_DOWN),
    "taste and length": ThumbsModel(taste_by_length=0.15),
    "topics change": ThumbsModel(liking=0, topic_taste=1),
    "few voters cancel": ThumbsModel(voters=30, drift_sd=0.04),
    "no raters": ThumbsModel(anonymous=True),
    "sparse": ThumbsModel(approval=4),
    "all at once": ThumbsModel(approval=2, fall=0.12, growth=0.08, saturation=0.1, quits=AFTER_DOWN, voters=100),
}
SCENARIOS = [
    _scenario("plain", "plain", ThumbsModel()),
    *(_scenario(name, "untidy", model) for name, model in MODELS.items()),
    _scenario("planted", "planted", ThumbsModel(drift=0.02)),
]
