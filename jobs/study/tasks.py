"""What a study asks of its workers, and the files in which they answer."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ...capture.generation.records import Dialogue, Rubric, Sample, Sampling, Speaker, Verdict
from ...capture.rungs import Rung, Source
from ...capture.task import Task

Record = TypeVar("Record", Sample, Verdict)


@dataclass(frozen=True)
class Weights:
    """A rung with the digest of its weights. An RTN rung's are the run's own `exported` files."""

    rung: Rung
    digest: str
    exported: Sequence[str] = ()


@dataclass(frozen=True)
class Voice:
    """A speaker, whose folders each node finds for itself."""

    speaker: Speaker
    weights: Weights | None
    tokenizer: Source | None


@dataclass(frozen=True)
class Export:
    prefix: str
    weights: Weights
    shards: int


@dataclass(frozen=True)
class Compare:
    """Have the generating and the capturing engine read the same texts."""

    key: str
    voice: Voice
    weights: Weights
    texts: Sequence[str]


@dataclass(frozen=True)
class Generate:
    prefix: str
    identity: str  # the unit's fingerprint, under which an unfinished shard's replies are kept
    voice: Voice
    dialogues: Sequence[Dialogue]
    sampling: Sampling


@dataclass(frozen=True)
class Judge:
    """Each shard judges one file of samples. `rubrics` are by item."""

    prefix: str
    identity: str
    voice: Voice
    samples: Sequence[str]
    rubrics: Mapping[str, Rubric]
    exit_prompt: str | None


@dataclass(frozen=True)
class Capture:
    task: Task
    weights: Weights


def lines_file(prefix: str, shard: int, records: Iterable[Sample | Verdict]) -> dict[str, bytes]:
    """A file of samples is also one that a capture sweep reads as transcripts."""
    return {f"{prefix}/{shard}.jsonl": "".join(json.dumps({"id": x.id, **vars(x)}) + "\n" for x in records).encode()}


def read_lines(kind: type[Record], data: bytes) -> list[Record]:
    rows: Iterable[dict[str, Any]] = map(json.loads, data.splitlines())
    return [kind(**{key: row[key] for key in kind.__dataclass_fields__}) for row in rows]
