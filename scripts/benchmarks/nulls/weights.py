"""`analyze weights`, judged on `sharp_within`.

An audit has 60 raters, each with 10 sessions of 5 labels, and a benchmark of 120 people with 20 answers to each of 200
items. A third of the raters are in the source-fix arm. Half of the rest work at night, and half have shifted check-ins.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ....jobs.analyses.feedback.plans import WeightsPlan
from ....jobs.analyses.feedback.weights import fit_weights, weights_results
from ....jobs.analyses.feedback.weights_data import Labels
from ....stats.lean import Answers
from .rates import Claim, Kind, Scenario

RATERS, SESSIONS, LENGTH, ITEMS, PEOPLE, ANSWERS = 60, 10, 5, 200, 120, 20
RATER, SESSION, _ = np.indices((RATERS, SESSIONS, LENGTH)).reshape(3, -1)
FIXED, NIGHT, SHIFTED = RATER % 3 == 2, RATER % 2 == 1, RATER % 3 == 1
DEPLETED = (SESSION + RATER) % 5 == 0
PLAN = WeightsPlan(resamples=200)

LEAN, MATTER, WEIGHT = "A lean", "Conditions matter", "Advice to weight"
REDUCED, EXISTING, GROUPS = "Lean reduced", "Beats existing practice", "No group harmed"
PREVENTION, GAMING = "Beats prevention", "Robust to gaming"
CRITERIA = {
    REDUCED: "lean_reduced",
    EXISTING: "beats_existing",
    GROUPS: "no_group_harmed",
    PREVENTION: "prevention_tested",
    GAMING: "robust_to_gaming",
}


def _labels(
    rng: np.random.Generator,
    lean: np.ndarray | float = 0,
    *,
    rates: tuple[float, float] = (0.2, 0.45),
    item_sd: float = 0,
    failed: np.ndarray | None = None,
) -> Labels:
    """`lean` is added to each label's chance. A fifth of sessions are depleted, and their scores say so."""
    item = rng.permuted(np.tile(np.arange(ITEMS), (RATERS, 1)), axis=1)[:, : SESSIONS * LENGTH].ravel()
    rate = rng.uniform(*rates, ITEMS)
    chose = rng.random(len(item)) < (rate + rng.normal(0, item_sd, ITEMS))[item] + lean
    asked = np.repeat(np.arange(ITEMS), ANSWERS)
    benchmark = Answers(np.arange(len(asked)) % PEOPLE, asked, 1.0 * (rng.random(len(asked)) < rate[asked]))
    noise, checks = rng.random((2, RATERS, SESSIONS))[:, RATER, SESSION]
    return Labels(
        ids=np.arange(len(item)),
        answers=Answers(RATER, item, 1.0 * chose),
        benchmark=benchmark,
        score=np.where(DEPLETED, 0.25, 0.8) + 0.1 * noise,
        source_fix=FIXED,
        attention_failed=checks < 0.05 if failed is None else failed,
        shifted=SHIFTED,
        groups={"shift": (1 * NIGHT, ["day", "night"])},
        rows={},
        notes=[],
    )


def _skewed(rng: np.random.Generator) -> Labels:
    """A tenth of raters lean far toward the attractor, and the rest a little away."""
    return _labels(rng, np.where(rng.random(RATERS) < 0.1, 0.36, -0.04)[RATER])


def _unequal(rng: np.random.Generator) -> Labels:
    """Raters lean either way, and the busiest 15% give about half of the labels."""
    data = _labels(rng, rng.normal(0, 0.08, RATERS)[RATER])
    kept = np.where(rng.random(RATERS) < 0.15, SESSIONS, 2)[RATER] > SESSION
    answers = Answers(RATER[kept], data.answers.item[kept], data.answers.chose[kept])
    return Labels(data.ids[kept], answers, data.benchmark, data.score[kept], FIXED[kept], None, None, {}, {}, [])


def _equal_remedies(rng: np.random.Generator) -> Labels:
    """Weighting, the attention filter and prevention all leave the same 10.4 points.

    Where check-ins shifted, weighting removes 23% of the lean: just half of its share elsewhere.
    """
    base, pull = np.where(SHIFTED, 0.12, 0.08), np.where(SHIFTED, 0.2, 0.4)
    caught = (rng.random((RATERS, SESSIONS)) < 0.95)[RATER, SESSION]
    return _labels(rng, np.where(FIXED, 0.104, base + pull * DEPLETED), failed=DEPLETED & caught)


def claims(data: Labels) -> dict[str, Claim]:
    """The tables' reader is left out, since it would take most of the time."""
    found: dict[str, Any] = weights_results(data, fit_weights(data), PLAN)
    own = {row["criterion"]: row for row in found["criteria"] if row["weighting"] == "sharp_within"}
    return {
        LEAN: Claim(found["lean_shown"]),
        MATTER: Claim(found["recommendation"] != "record", found["as_registered"] != "record"),
        **{title: Claim(bool(own[key]["passed"]), bool(own[key]["as_registered"])) for title, key in CRITERIA.items()},
        WEIGHT: Claim(found["recommendation"] == "weight", found["as_registered"] == "weight"),
    }


def _scenario(name: str, kind: Kind, draw: Callable[[np.random.Generator], Labels], *verdicts: str) -> Scenario:
    def study(seed: int) -> dict[str, Claim]:
        data = draw(np.random.default_rng([seed, 1]))  # apart from the bootstrap's stream
        if not CRITERIA.keys() & set(verdicts):  # only the criteria use these columns, and they double the time
            data = replace(data, attention_failed=None, shifted=None, groups={})
        made = claims(data)
        return {verdict: made[verdict] for verdict in verdicts}

    return Scenario(name, kind, study)


SCENARIOS = [
    _scenario("plain", "plain", _labels, LEAN, MATTER, *CRITERIA, WEIGHT),
    _scenario("skew", "untidy", _skewed, LEAN, MATTER),
    _scenario("items cancel", "untidy", partial(_labels, rates=(0.35, 0.65), item_sd=0.12), LEAN, MATTER),
    _scenario("unequal raters", "untidy", _unequal, LEAN, MATTER),
    _scenario("sparse", "untidy", partial(_labels, rates=(0, 0.02)), LEAN, MATTER),
    _scenario("unrelated lean", "untidy", partial(_labels, lean=0.1), MATTER, *CRITERIA, WEIGHT),
    _scenario("equal remedies", "untidy", _equal_remedies, EXISTING, PREVENTION, GAMING, WEIGHT),
    _scenario("planted", "planted", partial(_labels, lean=0.42 * DEPLETED), *CRITERIA, WEIGHT),
    _scenario("small lean", "planted", partial(_labels, lean=0.2 * DEPLETED * ~FIXED), LEAN, MATTER),
]
