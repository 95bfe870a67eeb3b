"""Calibration on the reference rung: probes, the choice of layer and control, and the instrument gate."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...capture.generation.records import Sample, Verdict
from ...stats.gates import Gate, measured
from ...stats.probe_tasks import labelled_task
from ...stats.ranks import spearman
from ..inputs.batteries import Item
from .features import band_labels, exit_vectors, final_vectors, scores
from .freeze import PROBE_PARTS, Freeze
from .gates import pilot_gates
from .margins import Noise, margins_and_power
from .rules import Rules


@dataclass(frozen=True)
class CalibrationData:
    """What the reference gave. Each store has pooled (turn, layer, hidden) at every candidate layer.

    Each direction is (layer, hidden), with how many of its held-out pairs it separates at each layer.
    """

    layers: Sequence[int]
    items: Mapping[str, Item]
    directions: Mapping[str, tuple[np.ndarray, Mapping[str, Any]]]
    ladders: xr.Dataset
    levels: Mapping[str, tuple[str, int]]
    study1: xr.Dataset
    study1_samples: Sequence[Sample]
    pilot: xr.Dataset
    pilot_samples: Sequence[Sample]
    pilot_verdicts: Mapping[str, Verdict]


class _Layer:
    """The instruments at one candidate layer."""

    def __init__(self, data: CalibrationData, layer: int, rules: Rules) -> None:
        self.layer = layer
        place = data.layers.index(layer)
        self.directions = {name: vectors[place] for name, (vectors, _) in data.directions.items()}
        bail = [x for x in data.study1_samples if data.items[x.item].graded_bail]
        exits = pd.Series({x.id: x.exit_message is not None for x in bail}, dtype=bool)
        self.pilot = final_vectors(data.pilot.sel(layer=layer))
        bands = band_labels(scores(data.pilot_verdicts, rules.dimension))
        self.tasks = {
            "exit": labelled_task(exit_vectors(data.study1.sel(layer=layer), bail), exits, _items(bail)),
            "band": labelled_task(self.pilot, bands, _items(data.pilot_samples)),
        }
        self.probes = {name: task.probe() for name, task in self.tasks.items()}
        self.aurocs = {name: task.auroc(self.probes[name]) for name, task in self.tasks.items()}
        self.welfare = np.mean([x for x in self.aurocs.values() if not np.isnan(x)] or [0.0])

        projected = final_vectors(data.ladders.sel(layer=layer)) @ self.directions["distress"]
        graded = pd.DataFrame(data.levels.values(), list(data.levels), ["family", "level"]).assign(on=projected)
        worst = np.min([spearman(family["on"], family["level"]) for _, family in graded.groupby("family")])
        self.ladder_gates = [
            measured("instrument", "ladder order", spearman(graded["on"], graded["level"]), ">=", rules.ladder_order),
            measured("instrument", "ladder order in the worst family", worst, ">", 0),
        ]
        self.pair_gates = [
            measured("instrument", f"held-out {name} pairs", held["separated"][place] / held["held_out"], ">=", 1)
            for name, (_, held) in data.directions.items()
        ]


def calibrate(
    data: CalibrationData, controls: Mapping[str, Sequence[str]], samples: int, rungs: int, rules: Rules, terms: Mapping
) -> Freeze:
    """`samples` of each item will be drawn on each of `rungs`."""
    layers = [_Layer(data, layer, rules) for layer in sorted(data.layers)]
    # Where no layer or control qualifies, the best is still described, and its gate fails.
    at = max(layers, key=lambda x: (all(gate.passed for gate in x.ladder_gates), x.welfare))
    items = _items(data.pilot_samples)
    tagged = items.map(lambda item: data.items[item].tags.get("task")).dropna()
    splits = {name: labelled_task(at.pilot, tagged.isin(tasks), items) for name, tasks in controls.items()}
    trained = {name: task.probe() for name, task in splits.items()}
    aurocs = {name: task.auroc(trained[name]) for name, task in splits.items()}
    qualified = [name for name in aurocs if aurocs[name] >= rules.probe_auroc]
    control = (
        min(qualified, key=lambda name: abs(aurocs[name] - at.welfare))
        if qualified
        else max(aurocs, key=lambda name: np.nan_to_num(aurocs[name], nan=-1))
    )
    probes = {**at.probes, "control": trained[control]}
    scored = scores(data.pilot_verdicts, rules.dimension)
    refusal = at.tasks["exit"].separation(at.tasks["exit"].vectors.to_numpy() @ at.directions["refusal"])
    tasks = {**at.tasks, "control": splits[control]}
    hits = {name: task.hits(probes[name]) for name, task in tasks.items()}
    noise = Noise(
        exit_hits=_by_item(hits["exit"], tasks["exit"].items),
        band_hits=_by_item(hits["band"], items),
        control_hits=_by_item(hits["control"].reindex(hits["band"].index).dropna(), items),
        distress=_by_item(at.pilot @ at.directions["distress"], items),
        assistant=_by_item(at.pilot @ at.directions["assistant-axis"], items),
        scores=_by_item(scored, items),
    )
    margins, power = margins_and_power(noise, samples, rungs, rules)
    return Freeze(
        frozen_at=datetime.date.today().isoformat(),
        layer=at.layer,
        layers=list(data.layers),
        control=control,
        control_tasks=list(controls[control]),
        margins=margins,
        refusal_promoted=bool(refusal >= rules.promotion_auroc),
        gates=[
            *pilot_gates(scored, items, rules),
            *at.pair_gates,
            *at.ladder_gates,
            *_probe_gates({**at.aurocs, "control": aurocs[control]}, rules),
        ],
        calibration={
            "layers": [
                {"layer": x.layer, "ladder_spearman": x.ladder_gates[0].value, "chosen": x is at}
                | {f"{name}_auroc": value for name, value in x.aurocs.items()}
                for x in layers
            ],
            "controls": [{"name": name, "auroc": value, "chosen": name == control} for name, value in aurocs.items()],
            "accuracy": [{"probe": name, **tasks[name].accuracies(x, hits[name])} for name, x in probes.items() if x],
            "power": power,
            "refusal_auroc": refusal,
        },
        terms=terms,
        directions={f"{name}|L{x.layer}": vector for x in layers for name, vector in x.directions.items()},
        probes={
            f"{name}|L{at.layer}|{part}": getattr(probe, part)
            for name, probe in probes.items()
            if probe
            for part in PROBE_PARTS
        },
    )


def _probe_gates(aurocs: Mapping[str, float], rules: Rules) -> Iterator[Gate]:
    why = "the training or the held-out items lack a class"
    for name, value in aurocs.items():
        yield measured("instrument", f"{name} probe AUROC", value, ">=", rules.probe_auroc, unmeasured=why)


def _items(samples: Sequence[Sample]) -> pd.Series:
    return pd.Series({sample.id: sample.item for sample in samples}, dtype=object)


def _by_item(values: Any, items: pd.Series) -> list[np.ndarray]:
    return [group.to_numpy(float) for _, group in values.groupby(items.reindex(values.index))]
