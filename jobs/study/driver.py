"""Plans, runs and reports a ladder study."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ...capture import directions
from ...cluster.errors import WorkFailed
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.messages import warn
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.storage import fingerprint, record
from ...cluster.units import Output, Unit
from ...stats.gates import Gate
from ..inputs.paths import JobBundle, bundled
from ..inputs.specs import load_spec
from ..reports.result import plain, to_json
from ..reports.run_folder import undamaged
from ..reports.terminal import finding_lines
from ..stages.checks import without_placebos
from ..stages.engines import require_vllm
from ..stages.identity_keys import KEYS
from ..stages.memory import CPU_WORKERS_PER_NODE
from ..stages.worker import StageWorker
from .collections import SECOND_VERDICTS
from .config import StudyConfig
from .format1 import check_study, seed_scheme
from .gate_words import gate_result, gates_in_words
from .metadata import NAME, describe_study
from .pipeline import STAGES as STAGES
from .pipeline import StudyPipeline
from .plan import plan_study
from .result import finish_study, freeze_summary
from .sizes import Sizes, measure
from .spec import StudySpec

WRITES = (
    *("activations", "checkpoints", "directions", "float32", "freeze", "inputs", "pairs", "placebos", "samples"),
    *("substrate", "verdicts", SECOND_VERDICTS, f"{NAME}.json", "sweep.json"),
    *("results.json", "report.html", "measures.csv", "plan.yaml", "transcripts"),
)
SIZES = "job/sizes.json"


def plan(config: Path) -> dict[str, Any]:
    return plan_study(StudyConfig(config))


def run(config: Path, out: str | Path, options: Options) -> dict[str, Any]:
    study_config = StudyConfig(config)
    job = Job(out, "study", StageWorker, Needs(), options, WRITES, KEYS)
    study_config.subject.hash_ahead()
    with nullcontext() if job.started("analysis") else job.starting_ahead(Needs()):
        return _run(study_config, job, options)


def _run(study_config: StudyConfig, job: Job, options: Options) -> dict[str, Any]:
    check_study(job, study_config)
    if not job.started("analysis") and options.address in (None, "auto"):  # another cluster has its own libraries
        require_vllm(study_config.subject, study_config.spec.generation, study_config.judges)
    # Checking takes transformers, which a resume of the same design can do without.
    judges = [judge.settings for judge in study_config.judges]
    sized = [study_config.terms(weights=False), study_config.spec.noise_samples, judges]
    checked = fingerprint([*sized, list(Sizes.__dataclass_fields__)])
    stored = job.store.get_record(SIZES)
    sizes = Sizes(**stored["sizes"]) if stored and stored["of"] == checked else measure(study_config)
    job.needs = Needs(sizes.gpu_bytes, sizes.cpu_bytes, CPU_WORKERS_PER_NODE, sizes.gpu_counts)
    study = StudyPipeline(
        study_config, sizes, job, study_config.terms(weights=True) | {"seed_scheme": seed_scheme(job)}
    )
    last = Unit("analysis", {}, 1, 1)  # so that `status` shows that a stopped study has more to come
    for sentence in without_placebos(study_config.subject):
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
        study.run_checks()
        results = finish_study(job)
        if not study.rungs:
            failed = gates_in_words([gate for gate in study.gates if not gate.passed])
            raise WorkFailed(f"the reference failed the substrate gate ({failed}); see {job.store}/report.html")
        job.keep(last, lambda _: Output({}))
        return results


def bundle(config: Path) -> JobBundle:
    """Like a model's folder, an imported dataset is not shipped, and must have the same path on the cluster."""
    return bundled(config, load_spec(config, StudySpec))


def report(folder: Folder) -> dict[str, Any]:
    return finish_study(undamaged(folder), afresh=True)


def summary(results: dict[str, Any]) -> list[str]:
    return finding_lines(results)


def _publish(study: StudyPipeline, job: Job) -> None:
    files = {f"{NAME}.json": to_json(describe_study(study, job)).encode()}
    if study.rungs and (freeze := study.freezes.freeze):
        for name, vectors in freeze.directions_at(study.config.design.directions, [freeze.layer]).items():
            files[f"directions/{name}.safetensors"] = directions.encode(name, [freeze.layer], vectors)
    job.publish(NAME, files)


def _so_far(study: StudyPipeline, job: Job, stage: str) -> dict[str, Any]:
    """No results are written, so those of a longer run stay as they are."""
    freeze = study.freezes.freeze
    assert freeze is not None
    gates = [*study.gates, *freeze.gates]
    chosen = f": layer {freeze.layer}" * bool(freeze.width) + f", control {freeze.control}" * bool(freeze.control)
    findings = [
        f"Stopped after the stage '{stage}'. The freeze of {freeze.frozen_at} is in {job.store}/freeze{chosen}.",
        *map(_gate_line, gates),
    ]
    found = {"freeze": freeze_summary(freeze, job), "calibration": freeze.calibration}
    return plain({"until": stage, **found, "gates": list(map(vars, gates)), "findings": findings, "notes": []})


def _gate_line(gate: Gate) -> str:
    passed = "Inherited" if gate.inherited else "Passed"
    rung = f" on {gate.rung}" if gate.rung else ""
    return f"{passed if gate.passed else 'FAILED'}: {gate.name}{rung} ({gate_result(gate)})"
