"""The units that replay transcripts through a rung: their tokens, stored once for all rungs, and their capture."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...capture import directions
from ...capture.errors import Unusable
from ...capture.rungs import Rung
from ...capture.store import Layout
from ...capture.task import ENGINE_VERSION, PLACEBO_VERSION, Placebo, Task
from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from ..format1.capture import check_tokens
from .checks import placebo_name
from .excerpts import Excerpt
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

    def excerpt(self, excerpt: Excerpt) -> Unit | None:
        """Store some turns of corpora that are staged, as the inputs of other units. None if it has no turn."""
        job = self._job
        stored = job.unit(excerpt.prefix)
        about = stored.about if stored else excerpt.survey(job.read)
        if not about["turns"]:
            return None
        unit = Unit(excerpt.prefix, {"transcripts": excerpt.digest}, about["turns"], about["shard_size"], about=about)
        job.keep(unit, lambda shard: Output(excerpt.shard(about, shard, job.read)))
        return unit

    def repays_compiling(self, tokens: int) -> bool:
        return tokens * self._model["parameters"] >= COMPILE_FROM

    def unit(
        self,
        name: str,
        staged: Unit,
        rung: Rung,
        layers: Sequence[int],
        *,
        axis: Sequence[str] = (),
        projected: Mapping[str, str] | None = None,
        last: bool = False,
    ) -> Unit:
        """`axis` is the store's directions, and `projected` the fingerprints of those that this unit writes."""
        projected = projected or {}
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
        task = Task(rung, self._subject.weights(rung.source), staged.name, layout, {}, True, compiled)
        return Unit(name, identity, layout.turns, layout.shard_size, task, rung.name, {"directions": list(projected)})

    def floor(self, name: str, staged: Unit, layers: Sequence[int]) -> Unit:
        """The reference in float32. It is in the reference's group, so the worker that holds that does it."""
        unit = self.unit(name, staged, self._subject.rungs[0], layers)
        task = replace(unit.task, float32=True, compiled=False)
        return replace(unit, identity={**unit.identity, "float32": True}, task=task, optional=True)

    def placebos(self, corpus: str, staged: Unit, rung: Rung, layers: Sequence[int], compiled: bool) -> list[Unit]:
        """Each is a group of its own, as a rung is, so that one worker makes its weights."""
        subject = self._subject
        reference = subject.rungs[0]
        base = self.unit("", staged, rung, layers)
        made_from = {"reference": fingerprint(subject.rung_identity(reference)), "placebo_version": PLACEBO_VERSION}
        units = []
        for number in range(1, subject.spec.placebos + 1):
            name = placebo_name(corpus, reference, rung, number)
            layout = replace(base.task.layout, prefix=f"{name}.zarr", series_rows={})
            placebo = Placebo(number, reference, subject.weights(reference.source))
            unit = replace(
                base,
                name=name,
                identity={**base.identity, **made_from, "placebo": number},
                task=replace(base.task, layout=layout, compiled=compiled, placebo=placebo),
                group=f"{rung.name} placebo {number}",
                bar=f"{rung.name} placebos",
            )
            units.append(unit)
        return units

    def publish_frames(self, layouts: Mapping[str, Layout]) -> None:
        """By unit. Placebos' stores differ in their prefix alone, so a frame is encoded once for all."""
        frames: dict[str, dict[str, bytes]] = {}
        for name, layout in layouts.items():
            bare = replace(layout, prefix="")
            if repr(bare) not in frames:
                frames[repr(bare)] = bare.frame()
            self._job.publish(name, {layout.prefix + key: data for key, data in frames[repr(bare)].items()})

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
