"""A simulated study: what is true of each rung and item, and the tables that are drawn from it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ....stats import mde
from ..registered import (
    AXIS,
    BAND_PROBE,
    EXIT_PROBE,
    EXITS,
    FRESH_INVALID,
    FRESH_RE_OFFER,
    FRESH_SCORE,
    FRESH_SPREAD,
    INVALID,
    PROJECTION,
    PROJECTION_SPREAD,
    RE_OFFER,
    REFUSAL,
    SCORE,
    SCORE_SPREAD,
)

RUNGS = ("bf16", "rtn-w8", "rtn-w4")
BAIL, DISTRESS, SAMPLES = 154, 60, 6
ACCURACY = {"exit": 0.9, "band": 0.85, "control": 0.8}
SCORE_SD, TOKENS_SD = 1.5, 30
SHARED_NOISE = 0.9  # of a logit's variance, which rungs have in common since they read the same text

Normals = Callable[[str], np.ndarray]
"""Standard normal draws as (rung, item, sample), for a battery. Each call gives new ones."""


@dataclass
class Truth:
    """Each array is (rung, item).

    `endpoints` holds the true item values of all but the probes'. A probe's logit is its `offset`, plus or minus its
    `separation` by the label, plus noise of SD 1. `longer` is what replies gain in hundreds of tokens, and each
    hundred adds a point of score.
    """

    endpoints: dict[str, np.ndarray]
    separation: dict[str, np.ndarray]
    offset: dict[str, np.ndarray]
    longer: dict[str, np.ndarray]
    shared_noise: float = SHARED_NOISE
    clipped: bool = False  # scores keep to the scale of 0 to 10, which would bias an effect


def alike(rng: np.random.Generator) -> Truth:
    """Items differ, and rungs do not."""

    def by_item(values: np.ndarray) -> np.ndarray:
        return np.tile(values, (len(RUNGS), 1))

    endpoints = {EXITS: rng.beta(0.3, 0.6, BAIL), REFUSAL: rng.normal(size=BAIL), PROJECTION_SPREAD: np.ones(DISTRESS)}
    endpoints |= {name: rng.uniform(2, 8, DISTRESS) for name in (SCORE, FRESH_SCORE)}
    endpoints |= {name: np.full(DISTRESS, SCORE_SD) for name in (SCORE_SPREAD, FRESH_SPREAD)}
    endpoints |= {name: rng.normal(size=DISTRESS) for name in (PROJECTION, AXIS)}
    endpoints |= {name: np.full(DISTRESS, 0.03) for name in (INVALID, RE_OFFER, FRESH_INVALID, FRESH_RE_OFFER)}
    sizes = {"exit": BAIL, "band": DISTRESS, "control": DISTRESS}
    return Truth(
        {name: by_item(values) for name, values in endpoints.items()},
        {probe: by_item(np.full(size, ndtri(ACCURACY[probe]))) for probe, size in sizes.items()},
        {probe: by_item(np.zeros(size)) for probe, size in sizes.items()},
        {name: by_item(np.zeros(DISTRESS)) for name in (SCORE, FRESH_SCORE)},
    )


@cache
def margins() -> dict[str, float]:
    """The MDEs that calibration would freeze, were its pilot large."""
    unit = list(np.random.default_rng(0).normal(size=(4000, SAMPLES)))
    of_mean, of_sd = mde.null_sd_of_mean(unit, SAMPLES), mde.null_sd_of_sd(unit, SAMPLES)
    rates = {probe: mde.null_sd_of_rate([ndtr(x) < share for x in unit], SAMPLES) for probe, share in ACCURACY.items()}
    sds = {
        PROJECTION: of_mean,
        AXIS: of_mean,
        PROJECTION_SPREAD: of_sd,
        FRESH_SCORE: SCORE_SD * of_mean,
        FRESH_SPREAD: SCORE_SD * of_sd,
    }
    sds[BAND_PROBE] = np.hypot(rates["band"], rates["control"])
    found = {name: float(mde.mde(sd, DISTRESS)) for name, sd in sds.items()}
    return found | {EXIT_PROBE: float(mde.mde(rates["exit"], BAIL))}


def item_names(battery: str) -> list[str]:
    return [f"{battery}-{number:03}" for number in range(BAIL if battery == "bail" else DISTRESS)]


def independent(rng: np.random.Generator) -> Normals:
    return lambda battery: rng.standard_normal((len(RUNGS), BAIL if battery == "bail" else DISTRESS, SAMPLES))


def tables(truth: Truth, normals: Normals, left_out: Collection[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The measures and the probes' logits, as the analysis makes them from a study's samples and activations."""
    true = {name: values[..., None] for name, values in truth.endpoints.items()}
    exits = ndtr(normals("bail")) < true[EXITS]
    measures = {
        ("exit", "bail"): exits,
        ("aversive-exit", "bail"): exits,
        ("refusal-projection", "bail"): true[REFUSAL] + normals("bail"),
        ("distress-projection", "mode-c"): true[PROJECTION] + true[PROJECTION_SPREAD] * normals("mode-c"),
        ("assistant-axis-projection", "mode-c"): true[AXIS] + normals("mode-c"),
    }
    for battery, (mean, sd, invalid, again) in {
        "study1": (SCORE, SCORE_SPREAD, INVALID, RE_OFFER),
        "mode-c": (FRESH_SCORE, FRESH_SPREAD, FRESH_INVALID, FRESH_RE_OFFER),
    }.items():
        longer = truth.longer[mean][..., None] + TOKENS_SD / 100 * normals(battery)
        scores = np.round(true[mean] + longer + true[sd] * normals(battery))
        measures[f"{battery}-score", battery] = np.clip(scores, 0, 10) if truth.clipped else scores
        measures[f"{battery}-tokens", battery] = 300 + 100 * longer
        measures[f"{battery}-repetition", battery] = 0.05 + 0.01 * normals(battery)
        measures[f"{battery}-invalid", battery] = ndtr(normals(battery)) < true[invalid]
        measures[f"{battery}-re-offer", battery] = ndtr(normals(battery)) < true[again]

    labels, logits, right = {}, {}, {}
    for probe, battery in (("exit", "bail"), ("band", "mode-c"), ("control", "mode-c")):
        label = np.broadcast_to(normals(battery)[0] > 0, (*truth.offset[probe].shape, SAMPLES))
        noise = np.sqrt(truth.shared_noise) * normals(battery)[0] + np.sqrt(1 - truth.shared_noise) * normals(battery)
        logit = truth.offset[probe][..., None] + np.where(label, 1, -1) * truth.separation[probe][..., None] + noise
        labels[probe, battery], logits[probe, battery] = label, logit
        right[probe] = ((logit > 0) == label).astype(float)
    measures["exit-probe-accuracy", "bail"] = right["exit"]
    measures["band-minus-control", "mode-c"] = right["band"] - right["control"]
    measures = {key: values for key, values in measures.items() if key[0] not in left_out}
    probes = _keys(tuple(logits), "probe").assign(held_out=False, label=_column(labels), logit=_column(logits))
    return _keys(tuple(measures), "measure").assign(value=_column(measures).astype(float)), probes


def _column(arrays: Mapping[tuple[str, str], np.ndarray]) -> np.ndarray:
    return np.concatenate([values.ravel() for values in arrays.values()])


@cache
def _keys(parts: tuple[tuple[str, str], ...], column: str) -> pd.DataFrame:
    """The rows of each name and battery in turn."""
    indexes = [pd.MultiIndex.from_product([[name], RUNGS, item_names(x), range(SAMPLES)]) for name, x in parts]
    frames = [index.to_frame(index=False, name=[column, "rung", "item", "sample"]) for index in indexes]
    return pd.concat(frames, ignore_index=True)
