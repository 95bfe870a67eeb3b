"""A study's stages, in order. Each reads only what the earlier ones stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ...capture.rungs import Rung
from ...cluster.errors import InputError, UnitsFailed
from ...cluster.job import Job
from ...cluster.messages import listed, warn
from ...cluster.storage import fingerprint
from ...cluster.units import Unit
from ...stats.gates import Gate
from ..stages.capture import CaptureRequest
from ..stages.export import export_units
from ..stages.stored import echoes_of, verdicts_of
from .captures import Captures
from .collections import Collections
from .config import StudyConfig
from .design_parts import LADDERS
from .freeze import Freeze
from .freeze_store import FreezeStore
from .frozen_design import check_frozen_design
from .materials import levels_of
from .sizes import Sizes

STAGES = ("freeze", "export", "gates", "generation", "judging", "capture")


class StudyPipeline:
    """Creating one checks the config against the folder and its freeze, and writes nothing."""

    def __init__(self, config: StudyConfig, sizes: Sizes, job: Job, terms: dict[str, Any]) -> None:
        self.config = config
        self.sizes = sizes
        self._job = job
        self._terms = terms
        self.freezes = FreezeStore(config.path, job, config.given, terms, config.spec.amendments)
        if frozen := self.freezes.freeze:
            check_frozen_design(config.path, config.design, config.spec.rules, frozen)
        self._design = config.design
        for name, layer in config.steered:  # a run has one freeze, which is stored before any rung is steered
            config.subject.identify_direction(name, layer, fingerprint([name, config.given and config.given.source]))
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
        self.second_verdicts: list[Unit] = []
        self.unfinished: dict[str, str] = {}  # the rungs whose work failed, each with the cause

    def stages(self) -> Iterator[str]:
        """Do what is missing, and yield each stage's name as it ends. A blocked reference ends the study."""
        reference = self._reference
        self._job.run(export_units(self._job, self.config.subject, [reference]))
        self._gate([reference])
        if not self.rungs:
            return
        freeze = self._freeze()
        self._bind_steering(freeze)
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
        if self._design.reads_activations:
            self._capture(freeze)
        self.second_verdicts = self._collections.second_verdicts(self.collected)
        yield "capture"

    def run_checks(self) -> None:
        """Placebos and the second judge follow the study's description, so that a report need not wait for them."""
        with suppress(UnitsFailed):  # the run fails for them once its report is written
            self._job.run(self.second_verdicts)
        with suppress(UnitsFailed):
            self._captures.run([unit for units in self.placebos.values() for unit in units])

    @property
    def collected(self) -> list[tuple[str, Rung]]:
        return [(collection, rung) for rung in self.rungs for collection in self._design.collections]

    def _capture(self, freeze: Freeze) -> None:
        reference = self._reference
        for collection, rung in self.collected:
            layers = (rung == reference and self._captures.stored_layers(collection)) or [freeze.layer]
            vectors = freeze.directions_at(self._design.directions, layers)
            for author in dict.fromkeys([reference, rung]):  # on the reference, both modes are the same work
                self.stores.append(self._captures.replay(collection, author, rung, layers, vectors))
        self.floors, floors = self._captures.floors(freeze.layer)
        with self._leaving_out_failed_rungs():
            self._captures.run([*self.stores, *floors])
        self.placebos = self._captures.placebos(self.rungs, freeze.layer)

    def _bind_steering(self, freeze: Freeze) -> None:
        for name, layer in self.config.steered:
            if not freeze.holds(name, layer):
                raise InputError(
                    f"{self.config.path}: rungs: the freeze of {freeze.frozen_at} has no direction {name} at layer "
                    f"{layer}; steer at one of {listed(map(str, freeze.layers))}"
                )
            self.config.subject.bind_direction(name, layer, freeze.directions_at([name], [layer])[name][0])

    @contextmanager
    def _leaving_out_failed_rungs(self) -> Iterator[None]:
        """A quantized rung's failure costs only that rung. Any other ends the study."""
        try:
            yield
        except UnitsFailed as failed:
            causes = {_rung_of(unit): f"{unit}: {cause}" for unit, cause in failed.causes.items()}
            for rung in self._quantized:  # steered rungs share the export of their weights
                if cause := failed.causes.get(export := f"checkpoints/{self.config.subject.unsteered(rung).name}"):
                    causes[rung.name] = f"{export}: {cause}"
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
        if not spec.texts:
            self.rungs += rungs
            return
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
        config = self.config
        freezes = self.freezes
        reference = self._reference
        # An amendment may have changed calibration's inputs, and the freeze stands as it was made.
        calibrates = not config.given and not freezes.amended
        drawn = self._design.calibrated if calibrates else {}
        self._collections.generate([(name, reference) for name in drawn.values()])
        if config.spec.ladders:
            self._collections.keep_ladders()
        judged = [name for collection, name in drawn.items() if self._design.calibrates_verdicts(collection)]
        self._collections.judge([(name, reference) for name in [LADDERS] * bool(self._design.gates.judge) + judged])
        self._gate_judge()
        freeze = self._calibrate(freezes.freeze) if calibrates else freezes.freeze
        assert freeze is not None
        begun = [
            f"samples/{collection}/{rung.name}" for collection in self._design.collections for rung in self._quantized
        ]
        failed = [gate.name for gate in (*self.gates, *freeze.gates) if gate.passed is False]
        freezes.keep(freeze, quantized_data := any(map(self._job.started, begun)))
        if failed and not quantized_data:
            warn(f"These gates failed, which will cost confirmatory claims: {listed(failed)}")
        return freeze

    def _gate_judge(self) -> None:
        if gate := self._design.gates.judge:
            from .gates import given_scores, judge_gate

            scored = given_scores(verdicts_of(self._job, LADDERS, self._reference.name), gate.score)
            self.gates.append(judge_gate(scored, levels_of(self.config.materials.ladders), self.config.spec.rules))

    def _calibrate(self, frozen: Freeze | None) -> Freeze:
        """Once there is a freeze, this only mends calibration's stores."""
        spec = self.config.spec
        design = self._design
        materials = self.config.materials
        reference = self._reference
        vectors = self._captures.directions(spec.layers)
        if frozen:
            vectors = frozen.directions_at(design.directions, spec.layers)
        replayed = [LADDERS] * bool(design.gates.ladder_order) + list(design.calibrated.values())
        requests = [
            self._captures.replay(
                name, reference, reference, spec.layers, vectors if name in design.collections else {}
            )
            for name in replayed
            if design.reads_activations
        ]
        self._captures.run(requests)
        if frozen:
            return frozen
        from .calibration import calibrate, stored_data
        from .evidence import Evidence

        rungs = [rung.name for rung in spec.rungs]
        bare = Evidence(rungs, materials.items, {}, {}, spec.rules, declared=design, scales=materials.scales)
        data = stored_data(self._job, bare, spec.layers, levels_of(materials.ladders))
        return calibrate(data, spec.generation.samples, self._terms)


def _rung_of(unit: str) -> str:
    return unit.rpartition("/")[2]
