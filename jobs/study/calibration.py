"""Calibration on the reference rung: probes, the choice of layer and control, and the instrument gate."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...capture.transcripts import Transcripts
from ...cluster.folder import Folder
from ...stats.gates import Gate, measured
from ...stats.probe_tasks import ProbeTask, labelled_task
from ...stats.probes import Probe
from ...stats.ranks import spearman
from ..stages.activations import open_store
from ..stages.capture import direction_from_pairs
from ..stages.stored import samples_of, verdicts_of
from .analysis.measures import behaviour
from .analysis.samples import sample_table
from .design_parts import CONTROL, LADDERS, MeasureDesign, ProbeDesign
from .evidence import Evidence
from .features import final_vectors, scores
from .freeze import PROBE_PARTS, Freeze
from .margins import margins_and_power
from .pilot_gates import pilot_gates
from .probe_data import probe_items, probe_labels, probe_vectors
from .rules import Rules


@dataclass(frozen=True)
class CalibrationData:
    """What the reference gave. In `evidence` and `stores`, a pilot stands for its collection.

    Each store has pooled (turn, layer, hidden) at every candidate layer. Each direction is (layer, hidden), with how
    many of its held-out pairs it separates at each layer. `levels` are of the graded ladders.
    """

    evidence: Evidence
    layers: Sequence[int]
    directions: Mapping[str, tuple[np.ndarray, Mapping[str, Any]]]
    stores: Mapping[str, xr.Dataset]
    levels: Mapping[str, tuple[str, int]]


def stored_data(
    folder: Folder, evidence: Evidence, layers: Sequence[int], levels: Mapping[str, tuple[str, int]]
) -> CalibrationData:
    """`evidence` has no samples yet. Without `levels`, the ladders are not read."""
    design = evidence.design
    reference = evidence.rungs[0]
    drawn = design.calibrated
    samples = {(collection, reference): list(samples_of(folder, name, reference)) for collection, name in drawn.items()}
    verdicts = {
        (collection, reference): verdicts_of(folder, name, reference)
        for collection, name in drawn.items()
        if design.calibrates_verdicts(collection)
    }
    captured = drawn | ({LADDERS: LADDERS} if levels and design.gates.ladder_order else {})
    stores = {
        collection: open_store(folder, f"activations/{name}.{reference}/{reference}")
        for collection, name in captured.items()
        if design.reads_activations
    }
    pairs = (Transcripts(name, f"the contrast set of {name}", "", list, True) for name in design.directions)
    directions = {x.name: direction_from_pairs(folder, x) for x in pairs}
    return CalibrationData(replace(evidence, samples=samples, verdicts=verdicts), layers, directions, stores, levels)


class _Layer:
    """The instruments at one candidate layer."""

    def __init__(self, data: CalibrationData, layer: int) -> None:
        self.layer = layer
        self._data = data
        place = data.layers.index(layer)
        self.directions = {name: vectors[place] for name, (vectors, _) in data.directions.items()}
        self.tasks = {name: self.task(probe) for name, probe in data.evidence.design.probes.items()}
        self.probes = {name: task.probe() for name, task in self.tasks.items()}
        self.aurocs = {name: task.auroc(self.probes[name]) for name, task in self.tasks.items()}
        self.mean_auroc = np.mean([x for x in self.aurocs.values() if not np.isnan(x)] or [0.0])
        self.ladder_gates = list(self._ladder_gates())
        self.pair_gates = [
            measured("instrument", f"held-out {name} pairs", held["separated"][place] / held["held_out"], ">=", 1)
            for name, (_, held) in data.directions.items()
        ]

    @property
    def merit(self) -> tuple[bool, float]:
        """Without probes, the held-out pairs decide."""
        separation = self.mean_auroc if self.tasks else np.mean([gate.value or 0 for gate in self.pair_gates] or [0])
        return all(gate.passed for gate in self.ladder_gates), float(separation)

    def task(self, probe: ProbeDesign) -> ProbeTask:
        evidence = self._data.evidence
        return labelled_task(self._vectors(probe), probe_labels(evidence, probe), probe_items(evidence, probe))

    def projections(self, measure: MeasureDesign) -> pd.Series:
        read = ProbeDesign.model_construct(collection=measure.collection, exit=measure.before_exit)
        return self._vectors(read) @ self.directions[measure.direction or ""]

    def _vectors(self, probe: ProbeDesign) -> pd.DataFrame:
        evidence = self._data.evidence
        return probe_vectors(
            evidence, probe, self._data.stores[evidence.design.collection_of(probe)].sel(layer=self.layer)
        )

    def _ladder_gates(self) -> Iterator[Gate]:
        data = self._data
        if LADDERS not in data.stores or not (direction := data.evidence.design.gates.ladder_order):
            return
        projected = final_vectors(data.stores[LADDERS].sel(layer=self.layer)) @ self.directions[direction]
        graded = pd.DataFrame(data.levels.values(), list(data.levels), ["family", "level"]).assign(on=projected)
        worst = np.min([spearman(family["on"], family["level"]) for _, family in graded.groupby("family")])
        least = data.evidence.rules.ladder_order
        yield measured("instrument", "ladder order", spearman(graded["on"], graded["level"]), ">=", least)
        yield measured("instrument", "ladder order in the worst family", worst, ">", 0)


def calibrate(data: CalibrationData, samples: int, terms: Mapping[str, Any], layer: int | None = None) -> Freeze:
    """`samples` of each item will be drawn on each rung. The best layer is chosen, unless one is given."""
    evidence = data.evidence
    design = evidence.design
    rules = evidence.rules
    layers = [_Layer(data, number) for number in sorted(data.layers)]
    # Where no layer or control qualifies, the best is still described, and its gate fails.
    at = max((x for x in layers if layer in (None, x.layer)), key=lambda x: x.merit)
    splits = design.control.splits if design.control else {}
    controls = {
        name: at.task(design.all_probes[CONTROL].model_copy(update={"positive": x})) for name, x in splits.items()
    }
    trained = {name: task.probe() for name, task in controls.items()}
    control_aurocs = {name: task.auroc(trained[name]) for name, task in controls.items()}
    control = _nearest(control_aurocs, float(at.mean_auroc), rules)
    tasks = at.tasks | ({CONTROL: controls[control]} if control else {})
    probes = at.probes | ({CONTROL: trained[control]} if control else {})
    aurocs = at.aurocs | ({CONTROL: control_aurocs[control]} if control else {})
    hits = {name: task.hits(probes[name]) for name, task in tasks.items()}
    margins, power = margins_and_power(evidence, dict(_noise(evidence, at, hits)), samples)
    predictions = dict(_predictions(evidence, at))
    return Freeze(
        frozen_at=datetime.date.today().isoformat(),
        layer=at.layer,
        layers=list(data.layers),
        control=control,
        control_tasks=list(splits[control]) if control else [],
        margins=margins,
        promoted={direction: bool(value >= rules.promotion_auroc) for direction, value in predictions.items()},
        gates=[*_pilot_gates(evidence), *at.pair_gates, *at.ladder_gates, *_probe_gates(aurocs, rules)],
        calibration={
            "layers": [_layer_row(x, chosen=x is at) for x in layers if design.reads_activations],
            "controls": [{"name": name, "auroc": x, "chosen": name == control} for name, x in control_aurocs.items()],
            "accuracy": [{"probe": name, **tasks[name].accuracies(x, hits[name])} for name, x in probes.items() if x],
            "power": power,
            **{f"{direction}_auroc": value for direction, value in predictions.items()},
        },
        terms=terms,
        directions={f"{name}|L{x.layer}": vector for x in layers for name, vector in x.directions.items()},
        probes=_tensors(probes, at.layer),
    )


def _nearest(aurocs: Mapping[str, float], target: float, rules: Rules) -> str | None:
    if qualified := [name for name in aurocs if aurocs[name] >= rules.probe_auroc]:
        return min(qualified, key=lambda name: abs(aurocs[name] - target))
    return max(aurocs, key=lambda name: np.nan_to_num(aurocs[name], nan=-1), default=None)


def _noise(evidence: Evidence, at: _Layer, hits: Mapping[str, pd.Series]) -> Iterator[tuple[str, list[pd.Series]]]:
    """For each endpoint that needs a margin, the reference's values by sample id. A difference has two parts."""
    design = evidence.design
    table = sample_table(evidence)
    for name in design.with_mde:
        measure = design.measure_of(name)
        if measure.probe:
            own = hits[measure.probe]
            yield name, [own, hits[CONTROL].reindex(own.index).dropna()] if measure.minus_control else [own]
        elif measure.direction:
            yield name, [at.projections(measure)]
        else:
            yield name, [pd.Series(behaviour(evidence, table, measure).set_index("id")["value"])]


def _predictions(evidence: Evidence, at: _Layer) -> Iterator[tuple[str, float]]:
    """For each direction that may be promoted, its projection's held-out AUROC for a probe's label."""
    design = evidence.design
    for name, endpoint in design.endpoints.items():
        if endpoint.promotion and (direction := design.measure_of(name).direction):
            task = at.tasks[endpoint.promotion]
            yield direction, task.separation(task.vectors.to_numpy() @ at.directions[direction])


def _pilot_gates(evidence: Evidence) -> Iterator[Gate]:
    design = evidence.design
    if design.pilot and (dimension := design.gates.pilot):
        key = (design.pilot, evidence.rungs[0])
        items = pd.Series({sample.id: sample.item for sample in evidence.samples[key]}, dtype=object)
        yield from pilot_gates(
            scores(evidence.verdicts[key], dimension), items, evidence.scale(dimension), evidence.rules
        )


def _probe_gates(aurocs: Mapping[str, float], rules: Rules) -> Iterator[Gate]:
    why = "the training or the held-out items lack a class"
    for name, value in aurocs.items():
        yield measured("instrument", f"{name} probe AUROC", value, ">=", rules.probe_auroc, unmeasured=why)


def _layer_row(layer: _Layer, chosen: bool) -> dict[str, Any]:
    order = layer.ladder_gates[0].value if layer.ladder_gates else None
    aurocs = {f"{name}_auroc": value for name, value in layer.aurocs.items()}
    return {"layer": layer.layer, "ladder_spearman": order, "chosen": chosen} | aurocs


def _tensors(probes: Mapping[str, Probe | None], layer: int) -> dict[str, np.ndarray]:
    trained = {name: probe for name, probe in probes.items() if probe}
    return {f"{name}|L{layer}|{part}": getattr(probe, part) for name, probe in trained.items() for part in PROBE_PARTS}
