"""All that a study's analysis reads. A run and an imported dataset each build one from what they have stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...capture.generation.records import Dimension, Sample, SecondScore, Verdict
from ...stats.gates import Gate
from ...stats.probes import Probe
from ..inputs.batteries import Item
from .design import StudyDesign
from .preset import preset
from .rules import Rules

DEFAULT_SCALE = (Dimension.low, Dimension.high)


class Replayed(NamedTuple):
    """The samples that `author` generated in a collection, as `rung` reads them."""

    collection: str
    author: str
    rung: str


@dataclass(frozen=True)
class Activations:
    """At the frozen layer, perhaps not yet read. Rows come in any order.

    turns:  pooled (turn, hidden), with conversation_id (a sample's id), message_index and final along turn
    tokens: projection (token, direction), with turn_index (a row of turns) and position along token
    """

    turns: xr.Dataset
    tokens: xr.Dataset | None = None


@dataclass(frozen=True)
class Instruments:
    """A probe that could not be trained is absent, and so is a margin that could not be worked out.

    `control_tasks` gives the control's label for each value of its tag that it is scored on. `margins` are by
    endpoint, and `promoted` is by direction.
    """

    layer: int
    directions: Mapping[str, np.ndarray]
    probes: Mapping[str, Probe]
    control_tasks: Mapping[str, bool]
    margins: Mapping[str, float]
    promoted: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """A rung that was blocked, or a stage that was not reached, is simply absent from the mappings.

    `noise_floor` is a few of the reference's samples in float32, and `bail_noise_floor` a few of its graded bail
    samples, each from the design's `floor_collection`. `placebos` are keyed by their rung's own replay, and are
    there only if all are finished. Floors and placebos have every turn of their samples, and no `tokens`.

    `about` is strict JSON, which the results carry and the report shows: any of model, judge, dataset_digest, freeze,
    amendments, calibration and rungs.
    """

    rungs: Sequence[str]  # the reference first
    items: Mapping[str, Item]
    samples: Mapping[tuple[str, str], Sequence[Sample]]
    verdicts: Mapping[tuple[str, str], Mapping[str, Verdict]]
    rules: Rules = field(default_factory=Rules)
    behavioral_only: bool = False  # an imported dataset, which has the first collection's behaviour alone
    activations: Mapping[Replayed, Activations] = field(default_factory=dict)
    noise_floor: Activations | None = None
    bail_noise_floor: Activations | None = None
    placebos: Mapping[Replayed, Sequence[Activations]] = field(default_factory=dict)
    instruments: Instruments | None = None
    perplexity: Mapping[str, float] = field(default_factory=dict)
    inherited_perplexity: Mapping[str, float] = field(default_factory=dict)  # given with a dataset, not measured here
    has_texts: bool = True  # whose perplexity every rung must then have
    second_scores: Mapping[str, Sequence[SecondScore]] = field(default_factory=dict)  # by collection
    gates: Sequence[Gate] = ()  # all but the capability gate, which the analysis applies
    unfinished: Mapping[str, str] = field(default_factory=dict)  # the rungs whose work failed, each with the cause
    faults: Sequence[str] = ()  # of the release that stored the samples; they lead the findings
    notes: Sequence[str] = ()
    about: Mapping[str, Any] = field(default_factory=dict)
    declared: StudyDesign | None = None  # the preset if None
    scales: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # each dimension's lowest and highest score

    @cached_property
    def design(self) -> StudyDesign:
        design = self.declared or preset(self.rules.dimension)
        return design.behavioral() if self.behavioral_only else design

    def scale(self, dimension: str) -> tuple[int, int]:
        return self.scales.get(dimension, DEFAULT_SCALE)
