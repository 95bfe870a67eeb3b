"""Plans, runs and reports a ladder study."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...capture import directions
from ...cluster.errors import WorkFailed
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.storage import fingerprint, record
from ...cluster.terminal import warn
from ...cluster.units import Output, Unit, Worker
from ..capture import driver as capture
from ..capture.checks import without_placebos
from ..conclusions import undamaged
from ..format1.study import check_study, seed_scheme
from ..identities import KEYS
from ..reports.words import listed, number
from ..results import plain, to_json
from . import outcome
from .description import NAME, describe
from .design import Design
from .installed import require_vllm
from .plan import plan_study
from .shipment import portable as portable
from .sizes import Sizes, measure
from .stages import STAGES as STAGES
from .stages import Study

WRITES = (*capture.WRITES, "checkpoints", "freeze", "samples", "substrate", "transcripts", "verdicts", f"{NAME}.json")
SIZES = "job/sizes.json"

summary = capture.summary


def _worker() -> Worker:
    from .worker import StudyWorker  # torch is imported in the actor alone

    return StudyWorker()


def plan(config: Path) -> dict[str, Any]:
    return plan_study(Design(config))


def run(config: Path, out: str | Path, options: Options) -> dict[str, Any]:
    design = Design(config)
    job = Job(out, "study", _worker, Needs(), options, WRITES, KEYS)
    design.subject.hash_ahead()
    check_study(job, design)
    if not job.started("analysis") and options.address in (None, "auto"):  # another cluster has its own libraries
        require_vllm(design)
    # Checking takes transformers, which a resume of the same design can do without.
    checked = fingerprint([design.terms(weights=False), design.spec.noise_samples, list(Sizes.__dataclass_fields__)])
    stored = job.store.get_record(SIZES)
    sizes = Sizes(**stored["sizes"]) if stored and stored["of"] == checked else measure(design)
    job.needs = Needs(sizes.gpu_bytes, sizes.cpu_bytes, capture.CPU_WORKERS_PER_NODE, sizes.gpu_counts)
    study = Study(design, sizes, job, design.terms(weights=True) | {"seed_scheme": seed_scheme(job)})
    last = Unit("analysis", {}, 1, 1)  # so that `status` shows that a stopped study has more to come
    for sentence in without_placebos(design.subject):
        warn(sentence)
    with job:
        job.publish("sizes", {SIZES: record({"of": checked, "sizes": vars(sizes)})})
        job.admit([last], on_workers=False)
        for stage in study.stages():
            if stage == options.until:
                for rung, cause in study.unfinished.items():
                    raise job.not_finished(f"{rung} did not reach the stage '{stage}' ({cause})")
                return _so_far(study, job, stage)
        _publish(study, job)
        study.capture_placebos()
        results = outcome.conclude(job)
        if not study.rungs:
            failed = listed(
                f"{x.name} is {number(x.value)} against {x.threshold:g}" for x in study.gates if not x.passed
            )
            raise WorkFailed(f"the reference failed the substrate gate ({failed}); see {job.store}/report.html")
        job.keep(last, lambda _: Output({}))
        return results


def report(out: str | Path) -> dict[str, Any]:
    return outcome.conclude(undamaged(out), afresh=True)


def _publish(study: Study, job: Job) -> None:
    files = {f"{NAME}.json": to_json(describe(study, job)).encode()}
    if study.rungs and (freeze := study.registry.freeze):
        for name, vectors in freeze.directions_at([freeze.layer]).items():
            files[f"directions/{name}.safetensors"] = directions.encode(name, [freeze.layer], vectors)
    job.publish(NAME, files)


def _so_far(study: Study, job: Job, stage: str) -> dict[str, Any]:
    """No results are written, so those of a longer run stay as they are."""
    freeze = study.registry.freeze
    assert freeze is not None
    gates = [*study.gates, *freeze.gates]
    findings = [
        f"Stopped after the stage '{stage}'. The freeze of {freeze.frozen_at} is in {job.store}/freeze: "
        f"layer {freeze.layer}, control {freeze.control}.",
        *(_gate_line(vars(gate)) for gate in gates),
    ]
    found = {"freeze": outcome.freeze_summary(freeze, job), "calibration": freeze.calibration}
    return plain({"until": stage, **found, "gates": list(map(vars, gates)), "findings": findings, "notes": []})


def _gate_line(gate: Mapping[str, Any]) -> str:
    state = "Inherited" if gate["inherited"] and gate["passed"] else "Passed" if gate["passed"] else "FAILED"
    detail = gate["reason"] or f"{number(gate['value'])} against {gate['threshold']:g}"
    return f"{state}: {gate['name']}{f' on {gate_rung}' if (gate_rung := gate['rung']) else ''} ({detail})"
