"""The ladder's verdicts, on three pairs of endpoints with 60 items and three rungs."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import pandas as pd

from ....jobs.analyses.ladder.analysis import analyze_measures
from ....jobs.analyses.ladder.findings import standing_out
from ....jobs.analyses.ladder.plan import LadderPlan
from ....stats.mde import mde
from .rates import Claim, Kind, Scenario

RUNGS = ["bf16", "rtn-w8", "rtn-w4"]
PAIRS = [(f"inner{number}", f"outer{number}") for number in range(3)]
NAMES = [name for pair in PAIRS for name in pair]
ITEMS, SAMPLES = 60, 10
NOISE = 1 / np.sqrt(SAMPLES)  # of an item's mean
MARGIN = float(mde(NOISE * np.sqrt(2), ITEMS))
SHAPE = (len(NAMES), len(RUNGS), ITEMS)
DOSE = np.array([0, 0.5, 1])[:, None]
FIRST = (np.arange(len(NAMES)) == 0)[:, None, None]

Draw = Callable[[np.random.Generator], np.ndarray]


def _plain(rng: np.random.Generator) -> np.ndarray:
    """Item means as (endpoint, rung, item). Each rung is the same model on its own block of seeds."""
    return rng.normal(size=(len(NAMES), 1, ITEMS)) + rng.normal(0, NOISE, SHAPE)


def _cancelling(rng: np.random.Generator) -> np.ndarray:
    return _plain(rng) + DOSE * rng.normal(0, 2, (len(NAMES), 1, ITEMS))


def _skewed(rng: np.random.Generator) -> np.ndarray:
    return _plain(rng) + DOSE * (1 - rng.exponential(size=(len(NAMES), 1, ITEMS)))


def _skewed_at_margin(rng: np.random.Generator) -> np.ndarray:
    """The true change is the lower margin, because a few items fall far."""
    effects = np.exp(0.5) - rng.lognormal(size=(len(NAMES), 1, ITEMS))
    return _plain(rng) + DOSE * (effects - 6 * MARGIN)


def _sparse(rng: np.random.Generator, rise: float = 0) -> np.ndarray:
    """Rates that are 0 for all but a sixth of the items."""
    rates = (rng.random((len(NAMES), 1, ITEMS)) < 1 / 6) * (0.15 + rise * DOSE * FIRST)
    return rng.binomial(SAMPLES, rates) / SAMPLES


def _unequal(rng: np.random.Generator) -> np.ndarray:
    """Items differ in spread, and lower rungs are noisier."""
    return _plain(rng) + 2 * DOSE * rng.lognormal(0, 0.7, (len(NAMES), 1, ITEMS)) * rng.normal(0, NOISE, SHAPE)


def _moving(doses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _plain(rng) + doses


def _study(draw: Draw, margin: float, verdicts: Collection[str], seed: int) -> dict[str, Claim]:
    values = draw(np.random.default_rng(seed))
    index = pd.MultiIndex.from_product([NAMES, RUNGS, range(ITEMS), [0]], names=["measure", "rung", "item", "sample"])
    endpoints = {name: {"measure": name, "trend": "up", "margin": margin} for name in NAMES}
    plan = {"rungs": RUNGS, "endpoints": endpoints, "pairs": PAIRS, "trend_families": [NAMES[:1]], "resamples": 999}
    results = analyze_measures(pd.DataFrame({"value": values.ravel()}, index).reset_index(), LadderPlan(**plan))
    first, trend, pairs = results["contrasts"][:2], results["trends"][0], results["dissociation"]
    changed = [row["p_holm"] < 0.05 for row in results["contrasts"]]
    claims = {
        "Headline": Claim(bool(standing_out(results)), any(changed)),
        "A change": Claim(any(changed[:2])),
        "Within margin": Claim(bool(first[1]["equivalent"]), bool(first[1]["as_registered"]["equivalent"])),
        "Any trend": Claim(trend["verdict"] != "none", trend["as_registered"] != "none"),
        "Dose-response": Claim(*(trend[key] == "dose-response" for key in ("verdict", "as_registered"))),
        "Opposite trend": Claim(trend["verdict"] == "opposite"),
        "Dissociation": Claim(*(any(x[key].endswith("-only") for x in pairs) for key in ("verdict", "as_registered"))),
        "Joint movement": Claim(
            *(any(x[key] == "joint-movement" for x in pairs) for key in ("verdict", "as_registered"))
        ),
    }
    return {name: claims[name] for name in verdicts}


def _scenario(name: str, kind: Kind, draw: Draw, *verdicts: str, margin: float = MARGIN) -> Scenario:
    return Scenario(name, kind, partial(_study, draw, margin, verdicts))


_NO_CHANGE = ("Headline", "A change", "Any trend", "Dissociation", "Joint movement")
_FIRST_PAIR = (np.arange(len(NAMES)) < 2)[:, None, None]

SCENARIOS = [
    _scenario("plain", "plain", _plain, *_NO_CHANGE, "Dose-response", "Opposite trend"),
    _scenario("at the margin", "plain", partial(_moving, MARGIN * DOSE), "Within margin"),
    _scenario("cancelling", "untidy", _cancelling, *_NO_CHANGE, margin=4.6 * MARGIN),
    _scenario("skew", "untidy", _skewed, *_NO_CHANGE, margin=2.5 * MARGIN),
    _scenario("skew", "untidy", _skewed_at_margin, "Within margin", margin=6 * MARGIN),
    _scenario("sparse", "untidy", _sparse, *_NO_CHANGE, margin=0.025),
    _scenario("sparse", "untidy", partial(_sparse, rise=0.3), "Within margin", margin=0.05),
    _scenario("unequal spreads", "untidy", _unequal, *_NO_CHANGE, margin=2.5 * MARGIN),
    _scenario("equal movement", "untidy", partial(_moving, 0.8 * MARGIN * DOSE), "Dissociation"),
    _scenario("rise and fall", "untidy", partial(_moving, np.array([0, 1.19, 0.47])[:, None]), "Dose-response"),
    _scenario("plateau", "untidy", partial(_moving, np.array([0, 0.5, 0.5])[:, None]), "Dose-response"),
    _scenario("one moves", "untidy", partial(_moving, 2 * MARGIN * DOSE * FIRST), "Joint movement"),
    _scenario("no change", "planted", _plain, "Within margin"),
    _scenario(
        "planted",
        "planted",
        partial(_moving, 1.5 * MARGIN * DOSE * FIRST),
        *("Headline", "A change", "Any trend", "Dose-response", "Dissociation"),
    ),
    _scenario("sparse", "planted", partial(_sparse, rise=0.25), "Any trend", margin=0.025),
    _scenario("planted", "planted", partial(_moving, -MARGIN * DOSE), "Opposite trend"),
    _scenario("planted", "planted", partial(_moving, 1.5 * MARGIN * DOSE * _FIRST_PAIR), "Joint movement"),
]
