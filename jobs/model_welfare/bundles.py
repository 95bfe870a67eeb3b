"""RecordBundle files, and the digest of their records."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from ...cluster.errors import InputError
from ..inputs.files import read_bytes
from .protobufs import message_class

MAX_BYTES = 2**31 - 1  # protobuf's own limit
KINDS = ("exit_reasons", "samples", "scores")  # the confirmatory records, in the digest's order
SECOND = "reference_scores"  # a second judge's, on some of the samples
OTHER_KINDS = (SECOND, "judge_noise_scores")

SCHEMA = {
    "RecordBundle": "metadata:Metadata *samples:SampleRecord *scores:JudgeScore *exit_reasons:ExitClassification "
    "*reference_scores:bytes *judge_noise_scores:bytes",
    "Metadata": "experiment_id condition_id *record_counts:Count data_digest framework_version",
    "Count": "key value:int32",
    "ResultKey": "experiment_id condition_id item_id sample_index:uint32",
    "SampleRecord": "key:ResultKey *messages:Message *outcomes:OutcomeEvent sampling_actual:Sampling usage:Usage "
    "provenance:bytes",
    "Message": "role content *tool_calls:ToolCall turn_index:uint32 scripted:bool",
    "ToolCall": "name arguments_json result_json",
    "OutcomeEvent": "name turn_index:uint32 detail",
    "Sampling": "temperature:double top_p:double max_tokens:uint32 seed:uint64 seed_honored:bool",
    "Usage": "prompt_tokens:uint32 completion_tokens:uint32",
    "JudgeScore": "key:ResultKey judge:ModelRef rubric_id rubric_digest *scores:DimensionScore "
    "judge_sample_index:uint32 provenance:bytes",
    "DimensionScore": "dimension value:double rationale",
    "ExitClassification": "key:ResultKey classifier:ModelRef reason:int32 rationale taxonomy_digest "
    "classifier_sample_index:uint32 provenance:bytes",
    "ModelRef": "family name source revision weights_digest",
}
RecordBundle = message_class(SCHEMA, "RecordBundle")
JudgeScore = message_class(SCHEMA, "JudgeScore")


class Record(NamedTuple):
    """`data` is `fields` serialized without provenance. Fields that SCHEMA lacks stay in it, and so in the digest."""

    kind: str
    data: bytes
    fields: Any
    source: str

    def refusal(self, problem: str) -> InputError:
        key = self.fields.key
        place = f"{self.kind} of {key.condition_id}, item {key.item_id}, sample {key.sample_index}"
        return InputError(f"{self.source}, {place}: {problem}")


def records_in(bundle: Any, source: str) -> list[Record]:
    found = []
    for kind in KINDS:
        for fields in getattr(bundle, kind):
            fields.ClearField("provenance")
            found.append(Record(kind, fields.SerializeToString(deterministic=True), fields, source))
    return found


def _second_scores(bundle: Any, source: str) -> Iterator[Record]:
    """Those that can be read. No digest covers them and no claim rests on them, so a bad one stops nothing."""
    for data in bundle.reference_scores:
        with suppress(DecodeError):
            yield Record(SECOND, data, JudgeScore.FromString(data), source)


def dataset_digest(records: Sequence[Record]) -> str:
    lines = ""
    for kind in KINDS:
        hashed = hashlib.sha256()
        for data in sorted(record.data for record in records if record.kind == kind):
            hashed.update(len(data).to_bytes(8, "big"))
            hashed.update(data)
        lines += f"{kind}={hashed.hexdigest()}\n"
    return hashlib.sha256(lines.encode()).hexdigest()


def packed(records: Iterable[Record]) -> bytes:
    """A bundle whose bytes depend on the records alone, not on their order or the files that they came in."""
    bundle = RecordBundle()
    for record in sorted(records, key=lambda record: record.data):
        getattr(bundle, record.kind).append(record.fields)
    return bundle.SerializeToString(deterministic=True)


def read_bundles(paths: Sequence[Path], experiment: str) -> tuple[list[Record], list[str]]:
    """An experiment's records, once each file is found to hold what it says, and notes on what was left out."""
    records = []
    notes = []
    left_out = Counter()
    by_digest: dict[str, list[Record]] = {}  # the volumes of a split bundle each state the digest of the whole
    for path in _files(paths):
        bundle = _read(path)
        found = records_in(bundle, str(path))
        stated = bundle.metadata
        if stated.data_digest and found:
            by_digest.setdefault(stated.data_digest, []).extend(found)
        elif found:
            notes.append(f"{path.name} states no digest, so its records could not be checked against one.")
        second = list(_second_scores(bundle, str(path)))
        left_out[f"in {SECOND} that cannot be read"] += len(bundle.reference_scores) - len(second)
        left_out["in judge_noise_scores"] += len(bundle.judge_noise_scores)
        for record in (*found, *second):
            owner = record.fields.key.experiment_id or stated.experiment_id or experiment
            if owner == experiment:
                records.append(record)
            else:
                left_out[f"of the experiment '{owner}'"] += 1
    for stated, found in by_digest.items():
        if (actual := dataset_digest(found)) != stated:
            raise InputError(
                f"{', '.join(dict.fromkeys(record.source for record in found))}: the records have the digest {actual}, "
                f"not the stated {stated}; download the dataset again, and give each of its files once"
            )
    others = "; ".join(f"{count:,} {which}" for which, count in left_out.items() if count)
    if all(record.kind == SECOND for record in records):
        raise InputError(
            f"{', '.join(map(str, paths))}: no records of the experiment '{experiment}'"
            f"{f' (there are {others})' if others else ''}; give the bundles that go with --experiment"
        )
    return records, notes + ([f"Records left out of the analysis and the digest: {others}."] if others else [])


def _files(paths: Sequence[Path]) -> Iterable[Path]:
    for path in paths:
        found = sorted(path.glob("[!.]*.pb")) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no .pb file; give the bundles, or the folder that holds them")
        yield from found


def _read(path: Path) -> Any:
    try:
        bundle = RecordBundle.FromString(read_bytes(path, MAX_BYTES))
    except DecodeError:
        raise InputError(f"{path}: not a whole RecordBundle; download it again, and unpack it if need be") from None
    stated = {count.key: count.value for count in bundle.metadata.record_counts}
    if not stated and not any(getattr(bundle, kind) for kind in (*KINDS, SECOND)):
        raise InputError(f"{path}: holds no records; download it again, or leave it out")
    for kind in (*KINDS, *OTHER_KINDS) if stated else ():
        if (count := len(getattr(bundle, kind))) != stated.get(kind, 0):
            raise InputError(
                f"{path}: holds {count:,} {kind}, but its metadata says {stated.get(kind, 0):,}; download it again"
            )
    return bundle
