"""The tokenizing stage: inputs/... holds transcripts as shards of tokens, stored once for all rungs."""

import gzip
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

from ...capture.errors import Unusable
from ...capture.excerpts import Excerpt
from ...capture.transcripts import Transcripts
from ...cluster.errors import InputError
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from .format1 import check_tokens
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
        }

    def store(self, transcripts: Transcripts) -> Unit:
        unit = self.unit(transcripts)
        self._job.keep(unit, partial(self._shard, transcripts))
        return unit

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

    def _shard(self, transcripts: Transcripts, shard: Shard) -> Output:
        about = self.unit(transcripts).about
        corpus = self._tokenized(transcripts)
        if corpus.about["digest"] != about["digest"]:
            raise InputError(
                f"{transcripts.place} no longer tokenizes as it did when this run began; "
                "restore that version of transformers, or choose another --out"
            )
        return Output(corpus.shard(shard.number))
