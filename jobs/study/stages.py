"""A study's stages, in order. Each reads only what the earlier ones stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ...capture.rungs import Rung
from ...cluster.errors import UnitsFailed
from ...cluster.job import Job
from ...cluster.terminal import warn
from ...cluster.units import Unit
from ..capture.checks import check_placebos, placebo_name, placebo_rungs
from ..reports.words import listed
from .captures import Captures
from .design import Design
from .freeze import Freeze
from .gates import Gate
from .materials import levels_of
from .registry import Registry
from .sizes import Sizes
from .spec import DIRECTIONS
from .stored import echoes_of, samples_of, verdicts_of
from .talks import Talks

STAGES = ("freeze", "export", "gates", "generation", "judging", "capture")
CONFIRMATORY = ("study1", "mode-c")


class Study:
    """Creating one checks the config against the folder and its freeze, and writes nothing."""

    def __init__(self, design: Design, sizes: Sizes, job: Job, terms: dict[str, Any]) -> None:
        self.design, self.sizes, self._job, self._terms = design, sizes, job, terms
        self.registry = Registry(design.config, job, design.given, terms, design.spec.amendments)
        self.talks = Talks(design, sizes, job, terms["seed_scheme"])
        self.talks.check()
        self._captures = Captures(design, sizes, job, self.talks.weights)
        self._reference, self._quantized = design.reference, design.subject.rungs[1:]
        first = partial(placebo_name, f"mode-c.{self._reference.name}", self._reference, number=1)
        check_placebos(design.subject, [x for x in placebo_rungs(design.subject) if not job.started(first(x))])
        self.gates: list[Gate] = []  # all but the freeze's own
        self.perplexity: dict[str, float] = {}
        self.rungs: list[Rung] = []  # those that passed the substrate gate
        self.stores: list[Unit] = []
        self.floors: list[str] = []  # the names of the units
        self.placebos: dict[tuple[str, str], list[Unit]] = {}  # by corpus and rung
        self.unfinished: dict[str, str] = {}  # the rungs whose work failed, each with the cause

    def stages(self) -> Iterator[str]:
        """Do what is missing, and yield each stage's name as it ends. A blocked reference ends the study."""
        talks, reference = self.talks, self._reference
        self._gate([reference])
        if not self.rungs:
            return
        freeze = self._freeze()
        yield "freeze"
        with self._leaving_out_failed_rungs():
            talks.export(self._quantized)
        yield "export"
        self._gate(self._going_on(self._quantized))
        yield "gates"
        with self._leaving_out_failed_rungs():
            talks.generate(self.collected)
        yield "generation"
        with self._leaving_out_failed_rungs():
            talks.judge(self.collected)
        yield "judging"
        for collection, rung in self.collected:
            for author in dict.fromkeys([reference, rung]):  # Mode A, and Mode B or C: the same work on the reference
                calibrating = (collection, rung) == ("study1", reference)  # captured before the layer was chosen
                layers = freeze.layers if calibrating else [freeze.layer]
                self.stores.append(
                    self._captures.replay(collection, author, rung, layers, freeze.directions_at(layers))
                )
        self.floors, floors = self._captures.floors(freeze.layer)
        with self._leaving_out_failed_rungs(), self._leaving_out_failed_floors():
            self._captures.run([*self.stores, *floors])
        self.placebos = self._captures.placebos(self.rungs, freeze.layer)
        yield "capture"

    def capture_placebos(self) -> None:
        """They follow the stages and the study's description, so that a report need not wait for them."""
        with suppress(UnitsFailed):  # the run fails for them once its report is written
            self._captures.run([unit for units in self.placebos.values() for unit in units])

    @property
    def collected(self) -> list[tuple[str, Rung]]:
        return [(collection, rung) for rung in self.rungs for collection in CONFIRMATORY]

    @contextmanager
    def _leaving_out_failed_rungs(self) -> Iterator[None]:
        """A quantized rung's failure costs only that rung. Any other ends the study."""
        try:
            yield
        except UnitsFailed as failed:
            causes = {_rung_of(unit): f"{unit}: {cause}" for unit, cause in failed.causes.items()}
            if causes.keys() - {rung.name for rung in self._quantized}:
                raise
            self.unfinished |= causes
            self.rungs = self._going_on(self.rungs)
            self.stores = [unit for unit in self.stores if _rung_of(unit.name) not in causes]
            warn(f"Going on without {listed(causes)}, since {failed}")

    @contextmanager
    def _leaving_out_failed_floors(self) -> Iterator[None]:
        try:
            yield
        except UnitsFailed as failed:
            for name in (name for name in self.floors if name in failed.causes):
                warn(f"Going on without the float32 floor {name}, which failed: {failed.causes.pop(name)}")
            if failed.causes:
                raise

    def _going_on(self, rungs: Sequence[Rung]) -> list[Rung]:
        return [rung for rung in rungs if rung.name not in self.unfinished]

    def _gate(self, rungs: Sequence[Rung]) -> None:
        from .checks import perplexity, substrate_gates

        spec = self.design.spec
        with self._leaving_out_failed_rungs():
            self.talks.compare(rungs)
        for rung in self._going_on(rungs):
            generating, capturing = echoes_of(self._job, rung.name)
            pinned = spec.pinned_perplexity.get(rung.name)
            gates = list(substrate_gates(rung.name, generating, capturing, pinned, spec.rules))
            self.gates += gates
            self.perplexity[rung.name] = perplexity(generating)
            self.rungs += [rung] if all(gate.passed for gate in gates) else []

    def _freeze(self) -> Freeze:
        from .checks import judge_gate
        from .features import scores

        design, registry, reference = self.design, self.registry, self._reference
        # An amendment may have changed calibration's inputs, and the freeze stands as it was made.
        calibrates = not design.given and not registry.amended
        if calibrates:
            self.talks.generate([("study1", reference), ("pilot", reference)])
        self.talks.judge([("ladders", reference), *([("pilot", reference)] if calibrates else [])])
        scored = scores(verdicts_of(self._job, "ladders", reference.name), design.spec.rules.dimension)
        self.gates.append(judge_gate(scored, levels_of(design.materials.ladders), design.spec.rules))
        freeze = self._calibrate(registry.freeze) if calibrates else registry.freeze
        assert freeze is not None
        begun = [f"samples/{collection}/{rung.name}" for collection in CONFIRMATORY for rung in self._quantized]
        failed = [gate.name for gate in (*self.gates, *freeze.gates) if gate.passed is False]
        registry.keep(freeze, quantized_data := any(map(self._job.started, begun)))
        if failed and not quantized_data:
            warn(f"These gates failed, which will cost confirmatory claims: {listed(failed)}")
        return freeze

    def _calibrate(self, frozen: Freeze | None) -> Freeze:
        """Once there is a freeze, this only mends calibration's stores."""
        spec, materials, reference = self.design.spec, self.design.materials, self._reference
        directions = self._captures.directions(spec.layers)
        vectors = frozen.directions_at(spec.layers) if frozen else {x: directions[x][0] for x in DIRECTIONS}
        units = {
            collection: self._captures.replay(collection, reference, reference, spec.layers, projected)
            for collection, projected in (("ladders", {}), ("pilot", {}), ("study1", vectors))
        }
        self._captures.run(list(units.values()))
        if frozen:
            return frozen
        from ..capture.reader import open_store
        from .calibration import Readings, calibrate

        stores = {name: open_store(self._job, unit.name) for name, unit in units.items()}
        readings = Readings(
            layers=spec.layers,
            items=materials.items,
            directions=directions,
            levels=levels_of(materials.ladders),
            study1_samples=list(samples_of(self._job, "study1", reference.name)),
            pilot_samples=list(samples_of(self._job, "pilot", reference.name)),
            pilot_verdicts=verdicts_of(self._job, "pilot", reference.name),
            **stores,
        )
        return calibrate(readings, spec.controls, spec.generation.samples, len(spec.rungs), spec.rules, self._terms)


def _rung_of(unit: str) -> str:
    return unit.rpartition("/")[2]
