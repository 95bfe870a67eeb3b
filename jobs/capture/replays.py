"""The units that replay transcripts through a rung: their tokens, stored once for all rungs, and their capture."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...capture import directions
from ...capture.errors import Unusable
from ...capture.rungs import Rung
from ...capture.store import Layout
from ...capture.task import ENGINE_VERSION, Task
from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.units import Output, Shard, Unit
from ..format1.capture import check_tokens
from .subject import Subject, Transcripts

if TYPE_CHECKING:
    from ...capture.models import Shape

COMPILE_FROM = 5e14  # tokens times parameters, beyond which compiling repays its seconds


class Replays:
    """`shape` is called only if something has to be tokenized; `about_model` is the same, perhaps as stored."""

    def __init__(
        self, subject: Subject, job: Job, shape: Callable[[], "Shape"], about_model: Mapping[str, Any]
    ) -> None:
        self._subject, self._job, self._model = subject, job, about_model
        self._tokenized = lru_cache(256)(lambda transcripts, size: subject.tokenize(transcripts, shape(), size))
        self.staged = cache(self._staging)

    def stage(self, transcripts: Transcripts) -> None:
        self._job.keep(self.staged(transcripts), partial(self._staged_shard, transcripts))

    def repays_compiling(self, tokens: int) -> bool:
        return tokens * self._model["parameters"] >= COMPILE_FROM

    def unit(
        self,
        name: str,
        transcripts: Transcripts,
        rung: Rung,
        layers: Sequence[int],
        *,
        axis: Sequence[str] = (),
        projected: Mapping[str, str] | None = None,
        last: bool = False,
    ) -> Unit:
        """`axis` is the store's directions, and `projected` the fingerprints of those that this unit writes."""
        staged, projected = self.staged(transcripts), projected or {}
        identity = {
            **self._subject.rung_identity(rung),
            "layers": layers,
            **staged.identity,
            "last_token": last,
            "capture_version": ENGINE_VERSION,
            **{f"direction:{x}": projected[x] for x in projected},
        }
        layout = Layout(
            prefix=f"{name}.zarr",
            turns=staged.about["turns"],
            shard_size=staged.about["shard_size"],
            layers=layers,
            hidden=self._model["hidden"],
            last=last,
            directions=axis,
            series_rows=staged.about["series_rows"],
        )
        compiled = self.repays_compiling(staged.about["tokens"])
        task = Task(rung, self._subject.weights(rung.source), transcripts.prefix, layout, {}, True, compiled)
        return Unit(name, identity, layout.turns, layout.shard_size, task, rung.name, {"directions": list(projected)})

    def _staging(self, transcripts: Transcripts) -> Unit:
        started = self._job.started(transcripts.prefix)
        stored = self._job.unit(transcripts.prefix) if started else None
        shard_size = stored.about["shard_size"] if stored else self._subject.spec.shard_size
        tokenize = partial(self._tokenized, transcripts, shard_size)
        identity = self._subject.tokens_identity(transcripts)
        if started and self._job.has_format1(transcripts.prefix, identity):
            check_tokens(self._job, transcripts, tokenize)
        about = stored.about if stored else tokenize().about
        return Unit(transcripts.prefix, identity, about["turns"], about["shard_size"], about=about)

    def _staged_shard(self, transcripts: Transcripts, shard: Shard) -> Output:
        about = self.staged(transcripts).about
        corpus = self._tokenized(transcripts, about["shard_size"])
        if corpus.about["digest"] != about["digest"]:
            raise InputError(
                f"{transcripts.place} no longer tokenizes as it did when this run began; "
                "restore that version of transformers, or choose another --out"
            )
        return Output(corpus.shard(shard.number))


def direction_from_pairs(folder: Folder, pairs: Transcripts) -> tuple[np.ndarray, dict[str, Any]]:
    """The direction that the stored unit pairs/NAME gives at each layer, and how well it holds."""
    from .reader import open_store

    store = open_store(folder, f"pairs/{pairs.name}")
    store = store.isel(turn=store.final.values).load()
    differences: dict[str, Any] = {}
    for pair, pole, vector in zip(store["item"].values, store["sample"].values, store.pooled.values, strict=True):
        differences[pair] = differences.get(pair, 0) + vector.astype(np.float64) * (1 if pole == "pos" else -1)
    try:
        return directions.from_pairs(differences)
    except Unusable as error:
        raise InputError(f"{pairs.place}: {error}; pos and neg must differ") from None
