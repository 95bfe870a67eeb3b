"""Has the judging stage score a log's answers, in this process, and keeps the scores in OUT/judge.

An answer is named by the hash of its messages, and its verdict is stored under the hash of the judge and the rubric.
So any later log finds the scores that it shares with an earlier one, and never those of another judge or text.
"""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import batched
from pathlib import Path

from ...capture.generation.records import GENERATION_VERSION, Sample, Verdict
from ...cluster.errors import InputError, WorkFailed
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Unit
from ..analyses.feedback.sittings_scores import Messages, Scored
from ..inputs.engine_specs import JudgeSpec
from ..reports.output_folder import require_analysis_folder
from ..stages.identity_keys import KEYS
from ..stages.judge import SAMPLED_SCORES, Judge
from ..stages.stored import facts_of, files_of, lines_file, read_lines
from ..stages.worker import StageWorker
from .judge_model import JudgeModel, context_for
from .rubric import RUBRIC

FOLDER = "judge"
ANSWERS_PER_UNIT = 1000


def score_answers(plan: Path, spec: JudgeSpec, out: str | Path | None, chats: list[Messages]) -> Scored:
    """Only the answers with no stored verdict are sent to the judge."""
    if out is None:
        raise InputError(f"{plan}: judge: its scores are kept so that none is paid for twice, which needs --out")
    require_analysis_folder(out)
    model = JudgeModel(plan)
    judge = Judge(model, spec, None)
    if not chats:
        return Scored(judge.name, [], [])
    samples = [Sample(fingerprint(chat), 0, chat) for chat in chats]
    scorer = fingerprint([judge.fingerprint, asdict(RUBRIC), GENERATION_VERSION])
    job = Job(Path(out, FOLDER), "judge", StageWorker, Needs(), Options(in_process=True), ("samples", "verdicts"), KEYS)
    with job:
        verdicts, sampled = _stored(job, scorer)
        if missing := {sample.id: sample for sample in samples if sample.id not in verdicts}:
            job.needs = model.needs(judge)
            _judge(job, judge, scorer, [missing[name] for name in sorted(missing)])
            verdicts, sampled = _stored(job, scorer)
    answers = [verdicts[sample.id].scores or _cause(verdicts[sample.id]) for sample in samples]
    if not any(verdicts[sample.id].scores for sample in samples):
        raise WorkFailed(
            f"the judge scored none of the {len(samples):,} answers, the first as {answers[0]}. Name another judge, or "
            f"mend this one and delete {Path(out, FOLDER)}"
        )
    return Scored(judge.name, answers, [SAMPLED_SCORES] if any(sample.id in sampled for sample in samples) else [])


def _stored(job: Job, scorer: str) -> tuple[dict[str, Verdict], set[str]]:
    """The undamaged verdicts by id, and the ids of those for which the judge could not be greedy."""
    verdicts = {}
    sampled = set()
    for unit in job.units(f"verdicts/{scorer}/"):
        if [damage for _, damage in job.audit(unit)] != [[]]:
            continue
        (key,) = files_of(job, unit.name)
        (facts,) = facts_of(job, unit.name)
        found = {verdict.id: verdict for verdict in read_lines(Verdict, job.read(key))}
        verdicts |= found
        if "temperature" in facts.get("rejected_settings", ()):
            sampled.update(found)
    return verdicts, sampled


def _judge(job: Job, judge: Judge, scorer: str, samples: Sequence[Sample]) -> None:
    """A unit is one shard, named by its answers.

    Units finish in order, so a rerun cuts what is left in the same places, and finds the unfinished one's replies.
    """
    context = context_for(samples)
    batches = {fingerprint([x.id for x in batch]): batch for batch in batched(samples, ANSWERS_PER_UNIT, strict=False)}
    inputs = {name: Unit(f"samples/{name}", {"answers": name}, 1, 1) for name in batches}
    job.admit(list(inputs.values()), on_workers=False)
    units = []
    for name, batch in batches.items():
        files = lines_file(inputs[name].name, 0, batch)
        job.keep(inputs[name], lambda _shard, files=files: Output(files))
        rubrics = {sample.item: RUBRIC for sample in batch}
        units.append(judge.unit(job, f"verdicts/{scorer}/{name}", inputs[name].name, rubrics, context))
    job.admit(units)
    for unit in units:
        job.run([unit])


def _cause(verdict: Verdict) -> str:
    """Without the judge's reply, which may quote a user."""
    return (verdict.problem or "").removeprefix("no scores, as ").partition(":")[0]
