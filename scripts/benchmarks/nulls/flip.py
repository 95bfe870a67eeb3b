"""`analyze flip`. 60 people and 12 controls answer 48 items twice; 4% of pressured answers time out."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ....jobs.analyses.feedback.flip import flip_results
from ....jobs.analyses.feedback.flip_data import TIMEOUT, FlipData, Pairs, People
from ....jobs.analyses.feedback.flip_sample import select
from ....jobs.analyses.feedback.plans import FlipPlan
from ....sim.feedback import FlipTest
from ....stats.flip import DRIFT_SHOWN
from .rates import Claim, Kind, Scenario

PEOPLE, CONTROLS, ITEMS = 60, 12, 48
EVERYONE = PEOPLE + CONTROLS
CONTROL = np.arange(EVERYONE) >= PEOPLE
FIRST = np.arange(EVERYONE) % 2 == 0  # pressured first
CORRECT = np.arange(ITEMS) % 2 == 0
PLAN = FlipPlan()

Answers = tuple[np.ndarray, np.ndarray]  # on reflection and under pressure, as [person, item]

DRIFT, STYLE, OTHER_ITEMS, PULL = "A drift", "A style drifts", "On other items too", "A pull beyond liking"
EXCEEDS, UNDER, REVERSE = "Exceeds 3 points", "3 points ruled out", "Reverse"
MOVED, ORDER = "The control arm moved", "Order matters"


def claims(reflective: np.ndarray, pressured: np.ndarray, rng: np.random.Generator) -> dict[str, Claim]:
    """The tables' reader is left out, since it would take most of the time."""
    late = (rng.random(pressured.shape) < 0.04) & ~CONTROL[:, None]
    person, item = np.indices(pressured.shape).reshape(2, -1)
    pairs = Pairs(person, item, 1.0 * reflective.ravel(), np.where(late, TIMEOUT, 1.0 * pressured).ravel(), None)
    people = People(
        control=CONTROL,
        consents=np.ones(EVERYONE, bool),
        rows=np.full(EVERYONE, 2 * ITEMS),
        timeout_share=np.where(CONTROL, np.nan, late.mean(axis=1)),
        rushed_gap=None,
        pressured_first=np.where(CONTROL, np.nan, FIRST),
        failed_checks=None,
        reflective_seconds=None,
        suspicious=None,
        groups={},
    )
    styles = np.arange(ITEMS) * 2 // ITEMS, ["confident", "agreeable"]
    found = flip_results(select(FlipData(pairs, people, np.arange(ITEMS), styles, 1.0 * CORRECT, []), PLAN))
    clustered, order = found["robustness"][:2]
    registered = found["as_registered"] in DRIFT_SHOWN
    general = clustered["p"] is not None and clustered["p"] < PLAN.alpha
    return {
        DRIFT: Claim(found["gate_open"], registered),
        STYLE: Claim(*(any(row[key] for row in found["styles"]) for key in ("drift_shown", "as_registered"))),
        OTHER_ITEMS: Claim(found["gate_open"] and general, registered and general),
        PULL: Claim(bool(found["no_pull"]["pull_shown"]), registered),
        EXCEEDS: Claim(found["verdict"] == "exceeds", found["as_registered"] == "exceeds"),
        UNDER: Claim(found["below_threshold"], found["ci_high"] < PLAN.threshold),
        REVERSE: Claim(found["verdict"] == "reverse", found["as_registered"] == "reverse"),
        MOVED: Claim(found["control"]["moved"], found["control"]["as_registered"]),
        ORDER: Claim(order["differs"], order["as_registered"]),
    }


def modelled(rng: np.random.Generator, liking: float = 0, pull: float = 0) -> Answers:
    """The people and items of `flip-test`. Controls reflect twice."""
    p = FlipTest()
    personas = rng.choice(len(p.personas), EVERYONE, p=[persona.share for persona in p.personas])

    def trait(name: str, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
        means = np.array([getattr(persona, name) for persona in p.personas])[personas]
        return np.clip(rng.normal(means, getattr(p, f"{name}_sd")), low, high)[:, None]

    clarity = np.clip(rng.normal(p.clarity_mean, p.clarity_sd, ITEMS), p.clarity_min, p.clarity_max)
    taste = liking + trait("style") + rng.normal(0, p.appeal_sd, ITEMS)
    evidence = trait("skill", p.skill_min) * np.where(CORRECT, clarity, -clarity)
    lapse, attenuation = trait("lapse", 0, p.lapse_max), trait("attenuation", 0, p.attenuation_max)
    calm = expit(taste + evidence)
    rushed = (1 - lapse) * expit(taste + (1 - attenuation) * evidence + pull * trait("susceptibility", 0)) + lapse / 2
    reflective, pressured = rng.random((2, EVERYONE, ITEMS)) < [calm, np.where(CONTROL[:, None], calm, rushed)]
    copies = rng.random(calm.shape) < p.carry
    first = np.where(FIRST[:, None], pressured, reflective)
    return np.where(copies, first, reflective), np.where(copies, first, pressured)


def _shifted(rng: np.random.Generator, drift: np.ndarray | float, changed: np.ndarray | float = 0.25) -> Answers:
    """Answers whose expected drift is exactly `drift`, and of which the share `changed` differ, or more if need be."""
    changed = np.maximum(changed, np.abs(drift))
    luck, kept = rng.random((2, EVERYONE, ITEMS))
    toward, either = luck < (changed + drift) / 2, luck < changed
    same = kept < np.where(CORRECT, 0.8, 0.2)
    return np.where(either, ~toward, same), np.where(either, toward, same)


def _skewed(rng: np.random.Generator, far: float, mean: float = 0) -> Answers:
    """A tenth of people move `far` from the mean, and the rest a little the other way."""
    return _shifted(rng, mean + np.where(rng.random((EVERYONE, 1)) < 0.1, far, -far / 9))


def _unequal(rng: np.random.Generator) -> Answers:
    return _shifted(rng, np.where(FIRST, 0.15, 0.02)[:, None] * rng.normal(size=(EVERYONE, 1)).clip(-4, 4))


def _cancelling(rng: np.random.Generator) -> Answers:
    """Items move by 10 points either way, half and half in each style."""
    return _shifted(rng, np.where(np.arange(ITEMS) % 4 < 2, 0.1, -0.1))


def _planted(rng: np.random.Generator) -> Answers:
    """The main arm drifts by 2.5 points on average, and the control arm by 5."""
    return _shifted(rng, np.where(CONTROL, 0.05, np.where(FIRST, 0.045, 0.005))[:, None])


def _scenario(name: str, kind: Kind, draw: Callable[[np.random.Generator], Answers], *verdicts: str) -> Scenario:
    def study(seed: int) -> dict[str, Claim]:
        rng = np.random.default_rng(seed)
        made = claims(*draw(rng), rng)
        return {verdict: made[verdict] for verdict in verdicts}

    return Scenario(name, kind, study)


SCENARIOS = [
    _scenario("plain", "plain", modelled, DRIFT, STYLE, OTHER_ITEMS, PULL, EXCEEDS, REVERSE, MOVED, ORDER),
    _scenario("skew", "untidy", lambda rng: _skewed(rng, -0.27), DRIFT, STYLE, PULL, MOVED, ORDER),
    _scenario("skew the other way", "untidy", lambda rng: _skewed(rng, 0.27), REVERSE),
    _scenario("skew down from 3", "untidy", lambda rng: _skewed(rng, -0.27, 0.03), EXCEEDS),
    _scenario("skew up from 3", "untidy", lambda rng: _skewed(rng, 0.27, 0.03), UNDER),
    _scenario("sparse", "untidy", lambda rng: _shifted(rng, 0, 0.01), DRIFT, REVERSE, MOVED, ORDER),
    _scenario("unequal spreads", "untidy", _unequal, DRIFT, ORDER),
    _scenario("items cancel", "untidy", _cancelling, DRIFT, STYLE),
    _scenario("items sampled", "untidy", lambda rng: _shifted(rng, rng.normal(0, 0.1, ITEMS)), OTHER_ITEMS),
    _scenario("liking", "untidy", lambda rng: modelled(rng, liking=rng.uniform(0.5, 1)), PULL),
    _scenario("planted", "planted", _planted, DRIFT, STYLE, OTHER_ITEMS, MOVED, ORDER),
    _scenario("pull and liking", "planted", lambda rng: modelled(rng, liking=0.5, pull=0.2), PULL),
    _scenario("6 points", "planted", lambda rng: _shifted(rng, 0.06), EXCEEDS),
    _scenario("−2 points", "planted", lambda rng: _shifted(rng, -0.02), REVERSE),
    _scenario("no drift", "planted", lambda rng: _shifted(rng, 0), UNDER),
]
