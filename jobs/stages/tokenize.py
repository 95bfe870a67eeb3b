"""The tokenizing stage: inputs/... holds transcripts as shards of tokens, stored once for all rungs."""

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


def tokenized(subject: Subject, transcripts: Transcripts, shape: "Shape", shard_size: int) -> "Corpus":
    from ...capture.corpus import Corpus  # a finished run has no need of transformers

    try:
        return Corpus(transcripts, subject.template, shape, shard_size)
    except Unusable as error:
        raise InputError(str(error)) from None


class TokenizeStage:
    """`shape` is called only if something has to be tokenized."""

    def __init__(self, job: Job, subject: Subject, shape: Callable[[], "Shape"]) -> None:
        self._job = job
        self._subject = subject
        self._tokenized = lru_cache(256)(lambda transcripts, size: tokenized(subject, transcripts, shape(), size))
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

    def _unit(self, transcripts: Transcripts) -> Unit:
        """It writes nothing."""
        started = self._job.started(transcripts.prefix)
        stored = self._job.unit(transcripts.prefix) if started else None
        shard_size = stored.about["shard_size"] if stored else self._subject.spec.shard_size
        tokenize = partial(self._tokenized, transcripts, shard_size)
        identity = self.identity(transcripts)
        if started and self._job.has_format1(transcripts.prefix, identity):
            check_tokens(self._job, transcripts, tokenize)
        about = stored.about if stored else tokenize().about
        return Unit(transcripts.prefix, identity, about["turns"], about["shard_size"], about=about)

    def _shard(self, transcripts: Transcripts, shard: Shard) -> Output:
        about = self.unit(transcripts).about
        corpus = self._tokenized(transcripts, about["shard_size"])
        if corpus.about["digest"] != about["digest"]:
            raise InputError(
                f"{transcripts.place} no longer tokenizes as it did when this run began; "
                "restore that version of transformers, or choose another --out"
            )
        return Output(corpus.shard(shard.number))
