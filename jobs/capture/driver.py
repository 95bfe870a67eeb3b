"""Plans, runs and reports a capture sweep."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from ...capture.rungs import DTYPES
from ...capture.token_choices import SPANS
from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.messages import counted, listed, warn
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.storage import StorageError
from ..inputs.paths import JobBundle, bundled
from ..inputs.specs import load_spec
from ..reports.result import PartialResults
from ..reports.run_folder import undamaged
from ..reports.terminal import finding_lines
from ..stages.checks import without_placebos
from ..stages.engines import require_vllm
from ..stages.identity_keys import KEYS
from ..stages.stored import read_metadata
from ..stages.worker import StageWorker, import_capture
from . import amendments
from .config import CaptureConfig
from .corpus_notes import prompt_notes
from .metadata import SWEEP, describe_capture, publish_metadata
from .pipeline import CapturePipeline
from .plan import capture_needs, generation_needs, plan_capture, rough_needs
from .result import RESULT_FILES, finish_capture, finish_failed
from .spec import CaptureSpec

WRITES = (
    "activations",
    "directions",
    "float32",
    "inputs",
    "pairs",
    "placebos",
    "scans",
    "states",
    "steering",
    "figures",
    SWEEP,
    *RESULT_FILES,
)
REPLIES_WRITE = ("behaviour", "checkpoints", "samples", "verdicts")
STAGES = ()


def plan(config: Path) -> dict[str, Any]:
    return plan_capture(CaptureConfig(config))


def run(config: Path, out: str | Path, options: Options) -> dict[str, Any]:
    capture = CaptureConfig(config)
    job = Job(out, "capture", StageWorker, Needs(), options, WRITES + REPLIES_WRITE * bool(capture.spec.prompts), KEYS)
    if capture.prompts.sets and not job.store.holds("results.json") and options.address in (None, "auto"):
        require_vllm(capture.subject, capture.spec.generation, [capture.prompts.judge])  # another cluster has its own
    capture.subject.hash_ahead()
    is_new = not job.store.holds("results.json")  # else there may be nothing left to do
    with job.starting_ahead(rough_needs(capture), import_capture) if is_new else nullcontext():
        return _run(capture, job)


def warn_of_omissions(pipeline: CapturePipeline) -> None:
    for transcripts, unit in pipeline.tokens.items():
        if skipped := unit.about["skipped"]:
            left_out = f"{counted(len(skipped), 'conversation')} with no {SPANS[transcripts.choice.spans]}"
            warn(f"{transcripts.place}: leaving out {left_out}: {listed(skipped)}")
        if unit.about.get("last_prompt_unread"):
            warn(" ".join(prompt_notes(transcripts.name, unit.about)))
    reference, *others = pipeline.config.subject.rungs
    if reference.is_made_in_memory and (plain := [rung.name for rung in others if rung.name in DTYPES]):
        warn(f"The first rung is the reference, so {listed(plain)} will be measured against {reference.name}")
    for sentence in without_placebos(pipeline.config.subject):
        warn(sentence)


def _run(capture: CaptureConfig, job: Job) -> dict[str, Any]:
    pipeline = CapturePipeline(capture, job)
    warn_of_omissions(pipeline)
    with job:
        try:
            _run_on_record(pipeline, job)
            return finish_capture(job)
        except WorkFailed as failure:
            if not isinstance(failure, StorageError | PartialResults):
                with suppress(InputError, WorkFailed):  # the first error is the one to tell
                    finish_failed(job)
            raise


def _run_on_record(pipeline: CapturePipeline, job: Job) -> None:
    """A run can be refused as late as for its workers or a direction, and then the earlier metadata stands."""
    history = amendments.stored_history(job)
    seen = amendments.has_results(job)
    earlier = None if job.published_damage("sweep") else read_metadata(job, "sweep")
    if replies := pipeline.replies:
        job.needs = generation_needs(pipeline.config, pipeline.shape, replies.room)
        if not seen:  # so that no reply can be read before the plan is on record
            first = amendments.before_replies(describe_capture(pipeline, earlier), pipeline.config.prompts.sets)
            job.publish("plan", amendments.history_file(first))
        pipeline.generate(replies)
        pipeline.admit()
    else:
        job.needs = capture_needs(pipeline.config, pipeline.shape, pipeline.admit(), list(pipeline.scans.values()))
    publish_metadata(job, amendments.amended(describe_capture(pipeline, earlier), history, seen))
    try:
        pipeline.run()
    except InputError:
        if earlier and history and read_metadata(job, "sweep") != earlier:
            publish_metadata(job, earlier | {key: history[key] for key in ("first_plan", "amendments")})
        raise
    if replies and replies.failure:
        raise replies.failure


def bundle(config: Path) -> JobBundle:
    return bundled(config, load_spec(config, CaptureSpec))


def report(folder: Folder) -> dict[str, Any]:
    return finish_capture(undamaged(folder), afresh=True)


def summary(results: dict[str, Any]) -> list[str]:
    return finding_lines(results)
