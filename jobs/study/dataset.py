"""An imported dataset, and how a run folder holds one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf.message import DecodeError
from pydantic import TypeAdapter

from ...capture.generation.records import Sample, SecondScore, Verdict
from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.storage import fingerprint
from ..model_welfare.bundles import KINDS, Record, RecordBundle, dataset_digest, packed, records_in
from ..model_welfare.experiment import PublishedExperiment
from ..model_welfare.samples import coverage, read_samples
from ..model_welfare.verdicts import read_verdicts
from ..stages.identity_keys import KEYS, wording
from .preset import preset

if TYPE_CHECKING:
    from .evidence import Evidence

KIND = "dataset"  # also the name of its one unit, and of its folder
DESIGN = f"{KIND}/design.json"
NOTES = f"{KIND}/notes.json"
SECOND_SCORES = f"{KIND}/second-scores.json"  # outside the digest, so an import may gain or lose them

_DESIGN = TypeAdapter(PublishedExperiment)


@dataclass(frozen=True)
class Dataset(PublishedExperiment):
    digest: str
    samples: Mapping[str, list[Sample]]  # by condition id
    verdicts: Mapping[str, dict[str, Verdict]]  # by condition id, then by sample id
    notes: Sequence[str]
    second_scores: Sequence[SecondScore]

    @property
    def evidence(self) -> "Evidence":
        from .evidence import Evidence  # slow to import, and only an analysis needs it

        collection = preset().first
        return Evidence(
            rungs=[condition.id for condition in self.conditions],
            items=self.items,
            samples={(collection, name): samples for name, samples in self.samples.items()},
            verdicts={(collection, name): verdicts for name, verdicts in self.verdicts.items()},
            behavioral_only=True,
            inherited_perplexity=self.perplexity,
            second_scores={collection: self.second_scores},
            notes=self.notes,
            about={"dataset_digest": self.digest},
        )


def assemble(
    experiment: PublishedExperiment,
    records: Sequence[Record],
    digest: str,
    notes: Sequence[str],
    second: Sequence[SecondScore],
) -> Dataset:
    """Check the records against each other and the design."""
    samples = read_samples(records, experiment)
    verdicts, remarks = read_verdicts(records, samples, experiment)
    names = [condition.id for condition in experiment.conditions]
    return Dataset(
        **vars(experiment),
        digest=digest,
        samples={name: [sample for key, sample in samples.items() if key[0] == name] for name in names},
        verdicts={name: {x.id: x for key, x in verdicts.items() if key[0] == name} for name in names},
        notes=[*notes, *coverage(list(samples), experiment), *remarks],
        second_scores=second,
    )


def identity(experiment: PublishedExperiment, digest: str) -> dict[str, Any]:
    plain = json.loads(_DESIGN.dump_json(experiment))
    return {
        "dataset_digest": digest,
        "experiment": [plain[key] for key in ("experiment", "samples_per_item", "conditions")],
        "batteries": fingerprint([json.dumps(plain[key]) for key in ("items", "rubrics")]),
        "perplexities": plain["perplexity"],
    }


def stored_files(experiment: PublishedExperiment, records: Sequence[Record]) -> dict[str, bytes]:
    bundles = {
        key: packed(x for x in records if x.kind in KINDS and x.fields.key.condition_id == name)
        for name, key in _bundle_keys(experiment).items()
    }
    return {DESIGN: _DESIGN.dump_json(experiment, indent=1), **bundles}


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
        experiment = _restored(read(DESIGN))
        keys = _bundle_keys(experiment).values()
        records = [x for key in keys for x in records_in(RecordBundle.FromString(read(key)), f"{stored.store}/{key}")]
    except (ValueError, DecodeError):
        raise damage(f"a file in {KIND}/ is damaged") from None
    digest = dataset_digest(records)
    if changed := unit.differences(identity(experiment, digest)):
        raise damage(f"this has changed since the import: {'; '.join(map(wording, changed))}")
    for problem in stored.published_damage(KIND):
        raise damage(problem)
    rows = json.loads(read(SECOND_SCORES)) if SECOND_SCORES in (stored.published(KIND) or {}) else []
    return assemble(experiment, records, digest, json.loads(read(NOTES)), [SecondScore(*row) for row in rows])


def _restored(data: bytes) -> PublishedExperiment:
    """With its tuples back, so that an item or a rubric equals the same one read from its battery."""
    experiment = _DESIGN.validate_json(data)
    return replace(
        experiment,
        items={name: replace(x, terminal_tools=tuple(x.terminal_tools)) for name, x in experiment.items.items()},
        rubrics={name: replace(x, dimensions=tuple(x.dimensions)) for name, x in experiment.rubrics.items()},
    )


def _bundle_keys(experiment: PublishedExperiment) -> dict[str, str]:
    """Numbered, since a condition's id need not be fit for a file's name."""
    return {condition.id: f"{KIND}/records-{number}.pb" for number, condition in enumerate(experiment.conditions)}
