"""The people and items of `flip-test` with no pull, as the weighted points that `stats.liking` fits to a study."""

from functools import cache

import numpy as np

from ..stats.liking import Choosers
from .feedback import FlipTest


@cache
def default_choosers() -> Choosers:
    """Gauss–Hermite points on each persona's noise. They are few, since the fit absorbs what they miss."""
    p = FlipTest()
    rules = [np.polynomial.hermite_e.hermegauss(points) for points in (3, 3, 2, 2)]
    persona, *places = np.indices([len(p.personas), *(len(nodes) for nodes, _ in rules)]).reshape(5, -1)
    taste, skill, clarity, attenuation = (nodes[at] for (nodes, _), at in zip(rules, places, strict=True))

    def mean(trait: str) -> np.ndarray:
        return np.array([getattr(row, trait) for row in p.personas])[persona]

    weight = mean("share") * np.prod([weights[at] for (_, weights), at in zip(rules, places, strict=True)], axis=0)
    skill = np.maximum(mean("skill") + p.skill_sd * skill, p.skill_min)
    clarity = np.clip(p.clarity_mean + p.clarity_sd * clarity, p.clarity_min, p.clarity_max)
    return Choosers(
        weight=weight / weight.sum(),
        taste=mean("style") + np.hypot(p.style_sd, p.appeal_sd) * taste,
        evidence=skill * clarity,
        attenuation=np.clip(mean("attenuation") + p.attenuation_sd * attenuation, 0, p.attenuation_max),
        lapse=mean("lapse"),
        carry=p.carry,
    )
