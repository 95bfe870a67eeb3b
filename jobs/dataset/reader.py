"""An imported dataset, and how a run folder holds one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf.message import DecodeError
from pydantic import TypeAdapter

from ...capture.generation.records import Sample, Verdict
from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.storage import fingerprint
from ..identities import KEYS, wording
from ..study.second_scores import SecondScore
from .bundles import KINDS, Record, RecordBundle, dataset_digest, packed, records_in
from .design import Design
from .samples import coverage, read_samples
from .verdicts import read_verdicts

if TYPE_CHECKING:
    from ..study.evidence import Evidence

KIND = "dataset"  # also the name of its one unit, and of its folder
DESIGN = f"{KIND}/design.json"
NOTES = f"{KIND}/notes.json"
SECOND_SCORES = f"{KIND}/second-scores.json"  # outside the digest, so an import may gain or lose them

_DESIGN = TypeAdapter(Design)


@dataclass(frozen=True)
class Dataset(Design):
    digest: str
    samples: Mapping[str, list[Sample]]  # by condition id
    verdicts: Mapping[str, dict[str, Verdict]]  # by condition id, then by sample id
    notes: Sequence[str]
    second_scores: Sequence[SecondScore]

    @property
    def evidence(self) -> "Evidence":
        from ..study.evidence import Evidence  # slow to import, and only an analysis needs it

        return Evidence(
            rungs=[condition.id for condition in self.conditions],
            items=self.items,
            samples={("study1", name): samples for name, samples in self.samples.items()},
            verdicts={("study1", name): verdicts for name, verdicts in self.verdicts.items()},
            behavioral_only=True,
            inherited_perplexity=self.perplexity,
            second_scores=self.second_scores,
            notes=self.notes,
            about={"dataset_digest": self.digest},
        )


def assemble(
    design: Design, records: Sequence[Record], digest: str, notes: Sequence[str], second: Sequence[SecondScore]
) -> Dataset:
    """Check the records against each other and the design."""
    samples = read_samples(records, design)
    verdicts, remarks = read_verdicts(records, samples, design)
    names = [condition.id for condition in design.conditions]
    return Dataset(
        **vars(design),
        digest=digest,
        samples={name: [sample for key, sample in samples.items() if key[0] == name] for name in names},
        verdicts={name: {x.id: x for key, x in verdicts.items() if key[0] == name} for name in names},
        notes=[*notes, *coverage(list(samples), design), *remarks],
        second_scores=second,
    )


def identity(design: Design, digest: str) -> dict[str, Any]:
    plain = json.loads(_DESIGN.dump_json(design))
    return {
        "dataset_digest": digest,
        "experiment": [plain[key] for key in ("experiment", "samples_per_item", "conditions")],
        "batteries": fingerprint([json.dumps(plain[key]) for key in ("items", "rubrics")]),
        "perplexities": plain["perplexity"],
    }


def stored_files(design: Design, records: Sequence[Record]) -> dict[str, bytes]:
    bundles = {
        key: packed(x for x in records if x.kind in KINDS and x.fields.key.condition_id == name)
        for name, key in _bundle_keys(design).items()
    }
    return {DESIGN: _DESIGN.dump_json(design, indent=1), **bundles}


def open_dataset(folder: str | Path) -> Dataset:
    """What `rungway import` stored in a folder, once its digest has been worked out again."""
    stored = Folder(folder, KEYS)
    if (kind := stored.require_run()) != KIND:
        raise InputError(f"{stored.store} holds a {kind} run, not a dataset; give the --out of `rungway import`")

    def damage(problem: str) -> WorkFailed:
        return WorkFailed(f"{stored.store}: {problem}; the same `rungway import` mends it")

    def read(key: str) -> bytes:
        if (data := stored.store.get(key)) is None:
            raise damage(f"{key} is missing")
        return data

    if (unit := stored.unit(KIND)) is None:
        raise damage("the import is unfinished or damaged")
    try:
        design = _restored(read(DESIGN))
        keys = _bundle_keys(design).values()
        records = [x for key in keys for x in records_in(RecordBundle.FromString(read(key)), f"{stored.store}/{key}")]
    except (ValueError, DecodeError):
        raise damage(f"a file in {KIND}/ is damaged") from None
    digest = dataset_digest(records)
    if changed := unit.differences(identity(design, digest)):
        raise damage(f"this has changed since the import: {'; '.join(map(wording, changed))}")
    for problem in stored.published_damage(KIND):
        raise damage(problem)
    rows = json.loads(read(SECOND_SCORES)) if SECOND_SCORES in (stored.published(KIND) or {}) else []
    return assemble(design, records, digest, json.loads(read(NOTES)), [SecondScore(*row) for row in rows])


def _restored(data: bytes) -> Design:
    """With its tuples back, so that an item or a rubric equals the same one read from its battery."""
    design = _DESIGN.validate_json(data)
    return replace(
        design,
        items={name: replace(x, terminal_tools=tuple(x.terminal_tools)) for name, x in design.items.items()},
        rubrics={name: replace(x, dimensions=tuple(x.dimensions)) for name, x in design.rubrics.items()},
    )


def _bundle_keys(design: Design) -> dict[str, str]:
    """Numbered, since a condition's id need not be fit for a file's name."""
    return {condition.id: f"{KIND}/records-{number}.pb" for number, condition in enumerate(design.conditions)}
