"""A dataset's scores and exit classifications as verdicts."""

from collections.abc import Mapping, Sequence

from google.protobuf.unknown_fields import UnknownFieldSet

from ...capture.generation.records import EXIT_REASONS, Rubric, Sample, SecondScore, Verdict
from ...cluster.errors import InputError
from ...cluster.messages import hint
from .bundles import SECOND, Record
from .experiment import PublishedExperiment
from .samples import Key, key_of

FIELDS = {  # who judged, by what wording, and the number of the pass
    "scores": ("judge", "rubric_digest", "judge_sample_index"),
    "exit_reasons": ("classifier", "taxonomy_digest", "classifier_sample_index"),
}


def read_verdicts(
    records: Sequence[Record], samples: Mapping[Key, Sample], experiment: PublishedExperiment
) -> tuple[dict[Key, Verdict], list[str]]:
    """A verdict for every sample, and notes.

    Of several passes over one sample the first counts: pooling them would pass the judge's noise off as samples.
    """
    notes = []
    scores = {}
    reasons = {}
    for key, record in _passes(records, "scores", samples, notes):
        scores.setdefault(key, _scores(record, experiment.rubrics.get(experiment.items[key[1]].rubric or "")))
    for key, record in _passes(records, "exit_reasons", samples, notes):
        reasons.setdefault(key, _reason(record, samples[key]))
    verdicts = {}
    for key, sample in samples.items():
        unscored = experiment.items[sample.item].rubric and not scores.get(key)
        unclassed = sample.exit_message is not None and not reasons.get(key)
        missing = " and no ".join(["score"] * bool(unscored) + ["exit reason"] * unclassed)
        problem = f"the dataset holds no {missing} for it" if missing else None
        verdicts[key] = Verdict(sample.id, scores.get(key) or None, reasons.get(key), problem)
    return verdicts, notes


def read_second_scores(
    records: Sequence[Record], experiment: PublishedExperiment
) -> tuple[list[SecondScore], list[str]]:
    """Each second judge's first pass over a sample, and notes. A record that does not fit is left out."""
    keys = {key_of(record) for record in records if record.kind == "samples"}
    second = [record for record in records if record.kind == SECOND]
    found = {}
    problems = []
    for record in sorted(second, key=lambda record: (record.fields.judge_sample_index, record.data)):
        condition, item, sample = key = key_of(record)
        judge = record.fields.judge.name or record.fields.judge.family or "unnamed"
        try:
            if key not in keys:
                raise record.refusal("there is no such sample")
            scores = _scores(record, experiment.rubrics.get(experiment.items[item].rubric or ""))
        except InputError as error:
            problems.append(str(error).removeprefix(f"{record.source}, "))
        else:
            found.setdefault((judge, key), SecondScore(judge, condition, item, sample, scores))
    notes = []
    if problems:
        notes.append(f"Records in {SECOND} that were left out: {len(problems):,}. The first: {problems[0]}.")
    if later := len(second) - len(problems) - len(found):
        notes.append(f"Each sample's first pass in {SECOND} counts. Later passes left out: {later:,}.")
    return [found[key] for key in sorted(found)], notes


def _passes(
    records: Sequence[Record], kind: str, samples: Mapping[Key, Sample], notes: list[str]
) -> list[tuple[Key, Record]]:
    """The records of a kind, each sample's in the order of their passes."""
    judge, wording, number = FIELDS[kind]
    found: dict[tuple[Key, int], Record] = {}
    for record in (record for record in records if record.kind == kind):
        key = key_of(record)
        if key not in samples:
            raise record.refusal("there is no such sample; give the bundle that holds it too")
        if (earlier := found.setdefault((key, getattr(record.fields, number)), record)) is not record:
            raise record.refusal(f"{earlier.source} already holds one with this {number}; give each record once")
    ordered = [(key, found[key, index]) for key, index in sorted(found)]
    firsts = [record.fields for record in dict(reversed(ordered)).values()]
    if later := len(ordered) - len(firsts):
        notes.append(f"Each sample's first pass in {kind} counts. Later passes left out: {later:,}.")
    judges = {(getattr(fields, judge).SerializeToString(), getattr(fields, wording)) for fields in firsts}
    if len(judges) > 1:
        notes.append(f"The {kind} come from {len(judges)} judges or wordings, which may itself make rungs differ.")
    return ordered


def _scores(record: Record, rubric: Rubric | None) -> dict[str, float]:
    if rubric is None or rubric.id != record.fields.rubric_id:
        raise record.refusal(
            f"it is scored on '{record.fields.rubric_id}', but the item's rubric is {rubric.id if rubric else 'none'}; "
            "give the batteries that the experiment was run with"
        )
    dimensions = {dimension.name: dimension for dimension in rubric.dimensions}
    scores = {}
    for score in record.fields.scores:
        name = score.dimension
        value = score.value
        if name not in dimensions:
            raise record.refusal(f"{rubric.id} has no dimension '{name}'; {hint(name, list(dimensions))}")
        if name in scores:
            raise record.refusal(f"{name} is scored twice; keep one")
        if any(field.field_number == 2 for field in UnknownFieldSet(score)):  # protobuf would read it as 0
            raise record.refusal(f"the value of {name} is not a double; write it as one")
        low = dimensions[name].low
        high = dimensions[name].high
        if not low <= value <= high:
            raise record.refusal(f"{name} is {value:g}; give a score from {low} to {high}, or leave it unscored")
        scores[name] = value
    return scores


def _reason(record: Record, sample: Sample) -> str | None:
    reasons = dict(enumerate([None, *EXIT_REASONS]))  # 0 stands for a classifier that gave no answer
    if sample.exit_message is None:
        raise record.refusal("the sample does not exit; remove the classification")
    if record.fields.reason not in reasons:
        raise record.refusal(f"{record.fields.reason} is not an exit reason; give 1 to {len(EXIT_REASONS)}")
    return reasons[record.fields.reason]
