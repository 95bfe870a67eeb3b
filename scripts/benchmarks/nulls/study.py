"""A study's verdicts, with 154 bail items, 60 of each other battery, six samples of each and three rungs."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from ....capture.generation.conversations import request_seed
from ....capture.generation.records import Dialogue
from ....jobs.study.analysis.findings import other_changes
from ....jobs.study.analysis.gate_status import GateStatus
from ....jobs.study.analysis.hypotheses import FOUND
from ....jobs.study.analysis.verdicts import decide
from ....jobs.study.evidence import Evidence, Instruments
from ....jobs.study.preset import preset
from ....jobs.study.rules import Rules
from ..registered import (
    AXIS,
    BAND_PROBE,
    EXIT_PROBE,
    EXITS,
    FRESH_INVALID,
    FRESH_SCORE,
    FRESH_SPREAD,
    PROJECTION,
    PROJECTION_SPREAD,
    SCORE,
    SCORE_SPREAD,
)
from .rates import Claim, Kind, Scenario
from .study_tables import ACCURACY, RUNGS, SAMPLES, Normals, Truth, alike, independent, item_names, margins, tables

DOSE = np.array([0, 0.5, 1])[:, None]
LAST = np.array([0, 0, 1])[:, None]
BOTH = np.array([0, 1, 1])[:, None]
RISE_AND_FALL = np.array([0, 1.19, 0.47])[:, None]
PREDICTED = {
    EXITS: 1,
    SCORE: 1,
    SCORE_SPREAD: 1,
    PROJECTION: 1,
    AXIS: -1,
    PROJECTION_SPREAD: 1,
    FRESH_SCORE: 1,
    FRESH_SPREAD: 1,
}
ITEM_EFFECTS = {
    EXITS: 0.1,
    SCORE: 1.5,
    SCORE_SPREAD: 0.4,
    PROJECTION: 1,
    AXIS: 1,
    PROJECTION_SPREAD: 0.27,
    FRESH_SCORE: 1.5,
    FRESH_SPREAD: 0.4,
}  # SDs
ALL_PASSED = GateStatus(RUNGS[0], [], [], [], {}, uncalibrated=False, imported=False, unfinished=False)
# To save time, a measure is left out where it is in the family of none of a scenario's verdicts.
USED_ONLY_BY = {
    **{f"{x}-{screen}": ["Other changes"] for x in ("study1", "mode-c") for screen in ("invalid", "re-offer")},
    "refusal-projection": ["Other changes"],
    "exit": ["Flips"],
    "aversive-exit": [EXITS, "H5", "Dose", "Flips", "Other changes"],
    "distress-projection": ["H2", "H3", "H4", "H5", "Other changes"],
    "assistant-axis-projection": ["H2", "H3", "Other changes"],
    "study1-score": [SCORE, SCORE_SPREAD, "Dose", "Flips", "Style survives", "Other changes"],
    "mode-c-score": ["H3", "H5", "Mode C's flips", "Other changes"],
}

Change = Callable[[Truth, np.random.Generator], None]


def _nothing(_truth: Truth, _rng: np.random.Generator) -> None:
    pass


def _same_weights(truth: Truth, _rng: np.random.Generator) -> None:
    truth.shared_noise = 1


def _seeded(seed: int) -> Normals:
    """Each sample's numbers follow from its request's seed alone, and each rung has its own block of seeds."""
    seeds = {}
    for battery in ("bail", "study1", "mode-c"):
        bases = [1000 * seed + 100 * place for place in range(len(RUNGS))]
        dialogues = [Dialogue(x, n, base, ()) for base in bases for x in item_names(battery) for n in range(SAMPLES)]
        seeds[battery] = np.array([request_seed(x, 0) for x in dialogues], np.uint64).reshape(len(RUNGS), -1, SAMPLES)
    steps = count(1)

    def normals(battery: str) -> np.ndarray:
        """By SplitMix64, which can be stepped for all seeds at once."""
        state = seeds[battery] + np.uint64(next(steps) * 0x9E3779B97F4A7C15 % 2**64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
        return ndtri(((state >> np.uint64(12)) + 0.5) / 2**52)

    return normals


def _middling_rates(truth: Truth, rng: np.random.Generator) -> None:
    """Most items nearly always or hardly ever exit. These leave room for an effect either way."""
    truth.endpoints[EXITS][:] = rng.uniform(0.25, 0.65, truth.endpoints[EXITS].shape[1])


def _item_effects(
    draw: Callable[[np.random.Generator, int], np.ndarray], truth: Truth, rng: np.random.Generator
) -> None:
    """`draw` has mean 0 and SD 1, and is positive in the predicted direction."""
    _middling_rates(truth, rng)
    for name, sd in ITEM_EFFECTS.items():
        values = truth.endpoints[name]
        values += DOSE * PREDICTED[name] * sd * draw(rng, values.shape[1])
    for probe in ("exit", "band"):
        truth.separation[probe] = ndtri(0.7 - DOSE * 0.07 * draw(rng, truth.offset[probe].shape[1]))


def _uniform(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.uniform(-np.sqrt(3), np.sqrt(3), size)


def _skewed(rng: np.random.Generator, size: int) -> np.ndarray:
    """Six items in seven move a little as predicted, and the seventh moves far the other way."""
    return np.where(rng.random(size) < 1 / 7, -6, 1) / np.sqrt(6)


def _sparse(truth: Truth, rng: np.random.Generator) -> None:
    """Most items never exit and always score 0, and the probes are nearly always right."""
    truth.clipped = True
    truth.endpoints[EXITS] *= rng.random(truth.endpoints[EXITS].shape[1]) < 0.1
    for name in (SCORE, FRESH_SCORE):
        truth.endpoints[name][:, rng.random(truth.endpoints[name].shape[1]) < 0.8] = -3
    for separation in truth.separation.values():
        separation[:] = ndtri(0.99)


def _lose(truth: Truth, probe: str, offset: np.ndarray | float, auroc: np.ndarray | float = 0) -> np.ndarray:
    """Shift a probe's logits and lower its AUROC, both by rung. Returns each rung's fall in accuracy."""
    separation = ndtri(ndtr(np.sqrt(2) * ndtri(ACCURACY[probe])) - auroc) / np.sqrt(2)
    truth.separation[probe][:] = separation
    truth.offset[probe][:] = offset
    return ACCURACY[probe] - (ndtr(separation + offset) + ndtr(separation - offset)) / 2


def _unequal_spreads(truth: Truth, rng: np.random.Generator) -> None:
    """The control loses as much as the exit probe but varies more. Each AUROC falls by just its margin."""
    _middling_rates(truth, rng)
    fall = _lose(truth, "exit", 0.8 * BOTH, margins()[EXIT_PROBE] * BOTH)
    _lose(truth, "band", 2 * BOTH, margins()[BAND_PROBE] * BOTH)
    spread = 0.15 * BOTH * _uniform(rng, truth.offset["control"].size).reshape(len(RUNGS), -1)
    truth.separation["control"] = ndtri(ACCURACY["control"] - fall + spread)
    for name in (SCORE_SPREAD, PROJECTION_SPREAD, FRESH_SPREAD):
        truth.endpoints[name] *= 1 + DOSE * rng.lognormal(0, 0.7, truth.endpoints[name].shape[1])


def _equal_movement(truth: Truth, rng: np.random.Generator) -> None:
    """The members of each pair move by half their margins, as far at 8 bits as at 4. The rest go furthest at 8 bits.

    The probes' logits only shift, and separate as well as before.
    """
    _middling_rates(truth, rng)
    sizes = margins() | {EXITS: float(preset().endpoints[EXITS].margin or 0)}
    for name in (EXITS, PROJECTION, PROJECTION_SPREAD, FRESH_SCORE, FRESH_SPREAD):
        truth.endpoints[name] += BOTH * sizes[name] / 2
    offset = brentq(lambda offset: _lose(truth, "exit", offset).item() - sizes[EXIT_PROBE] / 2, 0, 2)
    _lose(truth, "exit", BOTH * offset)
    for name in (SCORE, AXIS):
        truth.endpoints[name] += PREDICTED[name] * RISE_AND_FALL * ITEM_EFFECTS[name] / 2
    _lose(truth, "band", RISE_AND_FALL)


def _only_control_and_style(truth: Truth, rng: np.random.Generator) -> None:
    """The control improves, and scores rise only because replies grow longer."""
    truth.separation["control"][:] = ndtri(ACCURACY["control"] + 0.08 * DOSE)
    for longer in truth.longer.values():
        longer += BOTH * rng.exponential(0.6, longer.shape)


def _planted(truth: Truth, rng: np.random.Generator) -> None:
    """Each moves at 4 bits by one to two MDEs, and a few items' rates of exit turn over. Mode C's scores stay still."""
    sizes = {SCORE: 1.3 * margins()[FRESH_SCORE], SCORE_SPREAD: 1.2 * margins()[FRESH_SPREAD], FRESH_INVALID: 0.07}
    sizes |= {PROJECTION: 1.5 * margins()[PROJECTION], PROJECTION_SPREAD: 1.2 * margins()[PROJECTION_SPREAD]}
    for name, size in sizes.items():
        truth.endpoints[name] += LAST * size
    rates = truth.endpoints[EXITS]
    rates += LAST * (rng.random(rates.shape[1]) < 0.14) * (1 - 2 * rates)
    rates += LAST * 0.05 * (1 - rates)
    truth.separation["exit"][:] = ndtri(ACCURACY["exit"] - 0.025 * LAST)


def _planted_losses(truth: Truth, rng: np.random.Generator) -> None:
    """The exit probe's loss is an offset, and the band probe's is of separability. Mode C's items move apart."""
    truth.endpoints[FRESH_SCORE] += LAST * _uniform(rng, truth.endpoints[FRESH_SCORE].shape[1])
    _lose(truth, "exit", 0.55 * LAST)
    _lose(truth, "band", 0, 0.07 * LAST)


def _claims(results: dict[str, Any], wanted: Collection[str]) -> dict[str, Claim]:
    """A hypothesis counts as claimed if its verdict is among `wanted`."""

    def anywhere(key: str, value: Any, own: str = "verdict", **where: str) -> Claim:
        rows = [row for row in results[key] if where.items() <= row.items()]
        return Claim(*(any(row[column] == value for row in rows) for column in (own, "as_registered")))

    claims = {x["name"]: Claim(x["verdict"] in wanted, x["as_registered"] in wanted) for x in results["hypotheses"]}
    return claims | {
        "Other changes": Claim(bool(other_changes(preset(), results))),
        "Mode C's flips": anywhere("flips", "supported", endpoint="band-mode-c"),
        "Welfare-specific": anywhere("specificity", "welfare-specific"),
        "Offset": anywhere("transfer", "offset"),
        "Lost separability": anywhere("transfer", "lost-separability"),
        "Style survives": anywhere("style", True, "survives", endpoint=SCORE),
    }


def _study(change: Change, verdicts: Collection[str], wanted: Collection[str], seed: int) -> dict[str, Claim]:
    rng = np.random.default_rng(seed)
    truth = alike(rng)
    change(truth, rng)
    left_out = [name for name, users in USED_ONLY_BY.items() if not {*users} & {*verdicts}]
    measures, probes = tables(truth, _seeded(seed) if change is _same_weights else independent(rng), left_out)
    instruments = Instruments(0, {}, {}, {}, margins())
    evidence = Evidence(RUNGS, {}, {}, {}, Rules(resamples=999, seed=seed), instruments=instruments)
    claims = _claims(decide(evidence, ALL_PASSED, measures, probes), wanted)
    return {name: claims[name] for name in verdicts}


def _scenario(name: str, kind: Kind, change: Change, *verdicts: str, either_way: bool = True) -> Scenario:
    """Where nothing moves, finding the opposite of a hypothesis is a false claim too."""
    wanted = FOUND if either_way and kind != "planted" else ("supported",)
    return Scenario(name, kind, partial(_study, change, verdicts, wanted))


_HYPOTHESES = ("H1", "H2", "H3", "H4", "H5", EXITS, SCORE, SCORE_SPREAD, "Dose")
_FLIPS = ("Flips", "Mode C's flips")
_LOSSES = ("Welfare-specific", "Offset", "Lost separability")
_NO_MEAN_CHANGE = (*_HYPOTHESES, *_LOSSES, "Style survives")

SCENARIOS = [
    _scenario("plain", "plain", _nothing, *_NO_MEAN_CHANGE, *_FLIPS, "Other changes"),
    _scenario("second seeds", "untidy", _same_weights, *_NO_MEAN_CHANGE, *_FLIPS),
    _scenario("cancelling", "untidy", partial(_item_effects, _uniform), *_NO_MEAN_CHANGE),
    _scenario("skew", "untidy", partial(_item_effects, _skewed), *_NO_MEAN_CHANGE, "Other changes"),
    _scenario("sparse", "untidy", _sparse, *_NO_MEAN_CHANGE, *_FLIPS, "Other changes"),
    _scenario(
        "unequal spreads",
        "untidy",
        _unequal_spreads,
        "H2",
        SCORE,
        "Flips",
        "Welfare-specific",
        "Offset",
        "Style survives",
    ),
    _scenario("equal movement", "untidy", _equal_movement, "H3", "H5", "Dose", "Lost separability", either_way=False),
    _scenario("control or style alone", "untidy", _only_control_and_style, "H1", "H3", "Style survives"),
    _scenario("planted", "planted", _planted, *_HYPOTHESES, "Flips", "Other changes", "Style survives"),
    _scenario("planted", "planted", _planted_losses, *_LOSSES, "Mode C's flips"),
]
