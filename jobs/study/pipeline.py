"""A study's stages, in order. Each reads only what the earlier ones stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ...capture.rungs import Rung
from ...cluster.errors import UnitsFailed
from ...cluster.job import Job
from ...cluster.messages import listed, warn
from ...stats.gates import Gate
from ..stages.capture import CaptureRequest
from ..stages.export import export_units
from ..stages.stored import echoes_of, samples_of, verdicts_of
from .captures import Captures
from .collections import Collections
from .config import StudyConfig
from .freeze import DIRECTIONS, Freeze
from .freeze_store import FreezeStore
from .materials import levels_of
from .sizes import Sizes

STAGES = ("freeze", "export", "gates", "generation", "judging", "capture")
CONFIRMATORY = ("study1", "mode-c")


class StudyPipeline:
    """Creating one checks the config against the folder and its freeze, and writes nothing."""

    def __init__(self, config: StudyConfig, sizes: Sizes, job: Job, terms: dict[str, Any]) -> None:
        self.config = config
        self.sizes = sizes
        self._job = job
        self._terms = terms
        self.freezes = FreezeStore(config.path, job, config.given, terms, config.spec.amendments)
        self._collections = Collections(config, sizes, job, terms["seed_scheme"])
        self._collections.check()
        self._captures = Captures(config, sizes, job)
        self._reference = config.reference
        self._quantized = config.subject.rungs[1:]
        self.gates: list[Gate] = []  # all but the freeze's own
        self.perplexity: dict[str, float] = {}
        self.rungs: list[Rung] = []  # those that passed the substrate gate
        self.stores: list[CaptureRequest] = []
        self.floors: list[str] = []  # the names of the units
        self.placebos: dict[tuple[str, Rung], list[CaptureRequest]] = {}  # by corpus and rung
        self.unfinished: dict[str, str] = {}  # the rungs whose work failed, each with the cause

    def stages(self) -> Iterator[str]:
        """Do what is missing, and yield each stage's name as it ends. A blocked reference ends the study."""
        reference = self._reference
        self._job.run(export_units(self._job, self.config.subject, [reference]))
        self._gate([reference])
        if not self.rungs:
            return
        freeze = self._freeze()
        yield "freeze"
        with self._leaving_out_failed_rungs():
            self._job.run(export_units(self._job, self.config.subject, self._quantized))
        yield "export"
        self._gate(self._going_on(self._quantized))
        yield "gates"
        with self._leaving_out_failed_rungs():
            self._collections.generate(self.collected)
        yield "generation"
        with self._leaving_out_failed_rungs():
            self._collections.judge(self.collected)
        yield "judging"
        for collection, rung in self.collected:
            for author in dict.fromkeys([reference, rung]):  # Mode A, and Mode B or C: the same work on the reference
                calibrating = (collection, rung) == ("study1", reference)  # captured before the layer was chosen
                layers = freeze.layers if calibrating else [freeze.layer]
                self.stores.append(
                    self._captures.replay(collection, author, rung, layers, freeze.directions_at(layers))
                )
        self.floors, floors = self._captures.floors(freeze.layer)
        with self._leaving_out_failed_rungs():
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

    def _going_on(self, rungs: Sequence[Rung]) -> list[Rung]:
        return [rung for rung in rungs if rung.name not in self.unfinished]

    def _gate(self, rungs: Sequence[Rung]) -> None:
        from .gates import perplexity, substrate_gates

        spec = self.config.spec
        with self._leaving_out_failed_rungs():
            self._collections.compare_engines(rungs)
        for rung in self._going_on(rungs):
            generating, capturing = echoes_of(self._job, rung.name)
            pinned = spec.pinned_perplexity.get(rung.name)
            gates = list(substrate_gates(rung.name, generating, capturing, pinned, spec.rules))
            self.gates += gates
            self.perplexity[rung.name] = perplexity(generating)
            self.rungs += [rung] if all(gate.passed for gate in gates) else []

    def _freeze(self) -> Freeze:
        from .features import scores
        from .gates import judge_gate

        config = self.config
        freezes = self.freezes
        reference = self._reference
        # An amendment may have changed calibration's inputs, and the freeze stands as it was made.
        calibrates = not config.given and not freezes.amended
        if calibrates:
            self._collections.generate([("study1", reference), ("pilot", reference)])
        self._collections.judge([("ladders", reference), *([("pilot", reference)] if calibrates else [])])
        scored = scores(verdicts_of(self._job, "ladders", reference.name), config.spec.rules.dimension)
        self.gates.append(judge_gate(scored, levels_of(config.materials.ladders), config.spec.rules))
        freeze = self._calibrate(freezes.freeze) if calibrates else freezes.freeze
        assert freeze is not None
        begun = [f"samples/{collection}/{rung.name}" for collection in CONFIRMATORY for rung in self._quantized]
        failed = [gate.name for gate in (*self.gates, *freeze.gates) if gate.passed is False]
        freezes.keep(freeze, quantized_data := any(map(self._job.started, begun)))
        if failed and not quantized_data:
            warn(f"These gates failed, which will cost confirmatory claims: {listed(failed)}")
        return freeze

    def _calibrate(self, frozen: Freeze | None) -> Freeze:
        """Once there is a freeze, this only mends calibration's stores."""
        spec = self.config.spec
        materials = self.config.materials
        reference = self._reference
        directions = self._captures.directions(spec.layers)
        vectors = frozen.directions_at(spec.layers) if frozen else {x: directions[x][0] for x in DIRECTIONS}
        units = {
            collection: self._captures.replay(collection, reference, reference, spec.layers, projected)
            for collection, projected in (("ladders", {}), ("pilot", {}), ("study1", vectors))
        }
        self._captures.run(list(units.values()))
        if frozen:
            return frozen
        from ..stages.activations import open_store
        from .calibration import CalibrationData, calibrate

        stores = {name: open_store(self._job, unit.name) for name, unit in units.items()}
        readings = CalibrationData(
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
