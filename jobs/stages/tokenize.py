"""The tokenizing stage: inputs/... holds transcripts as shards of tokens, stored once for all rungs."""

import gzip
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...capture.errors import Unusable
from ...capture.excerpts import Excerpt
from ...capture.store import label_files, read_label_files
from ...capture.transcripts import Transcripts
from ...cluster.errors import InputError
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from .format1 import check_tokens
from .stored import files_of
from .subject import Subject

if TYPE_CHECKING:
    from ...capture.corpus import Corpus
    from ...capture.models import Shape

REPLAY_VERSION = 2  # raise it when a change alters the tokens or spans that a file is replayed as
STATES_BYTES = 2**30  # of the reference's final states in a shard of the default size, which a worker holds at once
TOKENIZER_FILE = "inputs/tokenizer.json.gz"


def tokenized(
    subject: Subject, transcripts: Transcripts, shape: "Shape", shard_size: int | None = None, outputs: bool = False
) -> "Corpus":
    """In shards of the config's size, unless one is given."""
    from ...capture.corpus import Corpus  # a finished run has no need of transformers

    is_default = not shard_size and "shard_size" not in subject.spec.model_fields_set
    span_tokens = STATES_BYTES // (2 * shape.hidden) if outputs and is_default else None
    try:
        return Corpus(transcripts, subject.template, shape, shard_size or subject.spec.shard_size, span_tokens)
    except Unusable as error:
        raise InputError(str(error)) from None


class TokenizeStage:
    """`shape` is called only if something has to be tokenized."""

    def __init__(self, job: Job, subject: Subject, shape: Callable[[], "Shape"], outputs: bool = False) -> None:
        self._job = job
        self._subject = subject
        self._tokenized = lru_cache(256)(lambda x: tokenized(subject, x, shape(), self._stored_shard_size(x), outputs))
        self.unit = cache(self._unit)

    def identity(self, transcripts: Transcripts) -> dict[str, Any]:
        return {
            "contrast_pairs" if transcripts.pairs else "transcripts": transcripts.digest,
            "fields": transcripts.fields,
            "replay_version": REPLAY_VERSION,
            **self._subject.template_identity,
            "token_vectors": float(transcripts.token_vectors),
            **transcripts.choice.identity(),
        }

    def check_settings(self, transcripts: Transcripts) -> None:
        """Refuse to continue stored tokens under other settings, before the transcripts themselves are known."""
        if stored := self._job.unit(transcripts.prefix):
            self._job.check(stored.name, self.identity(replace(transcripts, digest=stored.identity["transcripts"])))

    def store(self, transcripts: Transcripts) -> Unit:
        unit = self.unit(transcripts)
        self._job.keep(unit, partial(self._shard, transcripts))
        return unit

    def labels(self, transcripts: Transcripts) -> dict[str, np.ndarray]:
        """The transcripts' own fields by turn. It writes nothing."""
        stored = self._job.unit(transcripts.labels_prefix)
        is_current = stored and not stored.differences(self._labels_identity(transcripts))
        if stored and is_current and not any(damage for _, damage in self._job.audit(stored)):
            return read_label_files(self._label_files(transcripts))
        return self._same_tokens(transcripts).labels

    def store_labels(self, transcripts: Transcripts, needed: bool) -> dict[str, bytes]:
        """The arrays of the transcripts' own fields, as files within a store.

        They are kept apart from the tokens, so that a run of an earlier release gains them only if they are `needed`.
        """
        job = self._job
        name = transcripts.labels_prefix
        if not (needed or self.unit(transcripts).about.get("fields") or job.started(name)):
            return {}

        def compute(_shard: Shard) -> Output:
            files = label_files(self._same_tokens(transcripts).labels)
            return Output({f"{name}/{key}": data for key, data in files.items()})

        identity = self._labels_identity(transcripts)
        if (stored := job.unit(name)) and stored.differences(identity):
            self._discard_labels(transcripts)
        job.keep(Unit(name, identity, 1, 1), compute)
        return self._label_files(transcripts)

    def store_excerpt(self, excerpt: Excerpt) -> Unit | None:
        """Some turns of corpora that are stored. None if it has no turn."""
        job = self._job
        digest = fingerprint(excerpt.identity())
        name = f"inputs/excerpts/{digest[:16]}"
        stored = job.unit(name)
        about = stored.about if stored else excerpt.survey(job.read)
        if not about["turns"]:
            return None

        def compute(shard: Shard) -> Output:
            return Output(
                excerpt.shard(about, range(shard.start, shard.stop), job.read).files(f"{name}/{shard.number}")
            )

        unit = Unit(name, {"transcripts": digest}, about["turns"], about["shard_size"], about=about)
        job.keep(unit, compute)
        return unit

    def store_tokenizer(self) -> None:
        """So that a report can spell tokens on a machine without the model."""

        def compute(_shard: Shard) -> Output:
            text = self._subject.template.tokenizer.backend_tokenizer.to_str()
            return Output({TOKENIZER_FILE: gzip.compress(text.encode(), 1, mtime=0)})

        self._job.keep(Unit("inputs/tokenizer", self._subject.template_identity, 1, 1), compute)

    def _stored_shard_size(self, transcripts: Transcripts) -> int | None:
        stored = self._job.unit(transcripts.prefix) if self._job.started(transcripts.prefix) else None
        return stored.about["shard_size"] if stored else None

    def _unit(self, transcripts: Transcripts) -> Unit:
        """It writes nothing."""
        started = self._job.started(transcripts.prefix)
        stored = self._job.unit(transcripts.prefix) if started else None
        tokenize = partial(self._tokenized, transcripts)
        identity = self.identity(transcripts)
        if started and self._job.has_format1(transcripts.prefix, identity):
            check_tokens(self._job, transcripts, tokenize)
        about = stored.about if stored else tokenize().about
        return Unit(transcripts.prefix, identity, about["turns"], about["shard_size"], about=about)

    def _discard_labels(self, transcripts: Transcripts) -> None:
        """And the stores' copies, since a label may be gone. A store gets the new ones when it is next admitted."""
        job = self._job
        names = {entry.key.split("/")[3] for entry in job.store.list(transcripts.labels_prefix)}
        for unit in job.units(f"activations/{transcripts.name}/"):
            for name in names:
                job.store.delete_all(f"{unit.name}.zarr/{name}")
        job.discard(transcripts.labels_prefix)

    def _labels_identity(self, transcripts: Transcripts) -> dict[str, Any]:
        return self.identity(transcripts) | {"labels": transcripts.labelling}

    def _label_files(self, transcripts: Transcripts) -> dict[str, bytes]:
        name = transcripts.labels_prefix
        return {key.removeprefix(f"{name}/"): self._job.read(key) for key in files_of(self._job, name)}

    def _shard(self, transcripts: Transcripts, shard: Shard) -> Output:
        return Output(self._same_tokens(transcripts).shard(shard.number))

    def _same_tokens(self, transcripts: Transcripts) -> "Corpus":
        about = self.unit(transcripts).about
        corpus = self._tokenized(transcripts)
        if corpus.about["digest"] != about["digest"]:
            raise InputError(
                f"{transcripts.place} no longer tokenizes as it did when this run began; "
                "restore that version of transformers, or choose another --out"
            )
        return corpus
