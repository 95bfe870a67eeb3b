"""The capture stage: a unit replays stored tokens through a rung, into the zarr store of its name."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...capture import directions
from ...capture.errors import Unusable
from ...capture.rungs import Rung
from ...capture.store import StoreLayout
from ...capture.task import ENGINE_VERSION, PLACEBO_VERSION, CaptureTask, Placebo
from ...capture.transcripts import Transcripts
from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from .checks import check_placebos, placebo_names, placebo_rungs
from .export import Weights
from .subject import Subject
from .worker import ModelCache

COMPILE_FROM = 5e14  # tokens times parameters, beyond which compiling repays its seconds


@dataclass(frozen=True)
class CaptureRequest:
    """All that says what one unit captures. Its identity, its store's layout and its task follow from this alone."""

    name: str
    tokens: Unit
    rung: Rung
    layers: Sequence[int]
    compiled: bool = False
    single_tokens: Sequence[str] = ()
    axis: Sequence[str] = ()  # the store's directions
    projected: Mapping[str, str] = field(default_factory=dict)  # the fingerprints of those that this unit writes
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)  # by name, as (layer, hidden), once they are known
    pooled_by: str | None = None  # another unit, to whose store this one only adds directions
    float32: bool = False  # a floor, without which the run can be complete
    placebo: int | None = None  # its number, from 1
    exported: Weights | None = None  # to be read in place of the rung's source


@dataclass(frozen=True)
class CaptureStageTask:
    task: CaptureTask
    exported: Weights | None

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        capturer, rung = models.get(("capture", self.exported), partial(self._load, folder))
        task = replace(self.task, rung=rung) if rung else self.task
        return Output(*capturer.run(task, shard.number, shard.start, folder.read))

    def _load(self, folder: Folder, stack: ExitStack) -> tuple[Any, Rung | None]:
        """The capturer loads rungs as its tasks name them, and keeps what one placebo shares with the next."""
        from ...capture.capturer import Capturer

        capturer = Capturer()
        stack.callback(capturer.release)
        return capturer, self.exported and self.exported.fetched(folder, stack)


@dataclass(frozen=True)
class CaptureStage:
    job: Job
    subject: Subject
    shape: Mapping[str, Any]  # the model's

    def repays_compiling(self, tokens: int) -> bool:
        return tokens * self.shape["parameters"] >= COMPILE_FROM

    def identity(self, request: CaptureRequest) -> dict[str, Any]:
        identity = {
            **self.subject.rung_identity(request.rung),
            "layers": request.layers,
            **request.tokens.identity,
            "last_token": "last" in request.single_tokens,
            "capture_version": ENGINE_VERSION,
            **{f"direction:{name}": value for name, value in request.projected.items()},
        }
        if request.float32:
            identity["float32"] = True
        if request.placebo:
            reference = fingerprint(self.subject.rung_identity(self.subject.rungs[0]))
            identity |= {"reference": reference, "placebo_version": PLACEBO_VERSION, "placebo": request.placebo}
        return identity

    def placebos(
        self, corpus: str, tokens: Unit, rung: Rung, layers: Sequence[int], compiled: bool
    ) -> list[CaptureRequest]:
        """They are made from the rung's source, where its quantizer gives the very weights that were exported."""
        names = placebo_names(self.subject, corpus, rung)
        return [CaptureRequest(name, tokens, rung, layers, compiled, placebo=n) for n, name in enumerate(names, 1)]

    def check_placebos(self, corpus: str) -> None:
        """Those of the rungs that have none stored for this corpus."""
        rungs = placebo_rungs(self.subject)
        check_placebos(
            self.subject, [x for x in rungs if not self.job.started(placebo_names(self.subject, corpus, x)[0])]
        )

    def admit(self, requests: Sequence[CaptureRequest]) -> None:
        """Store the units, and the files of their stores that no shard writes."""
        self.job.admit([self._unit(request) for request in requests])
        frames: dict[str, dict[str, bytes]] = {}  # placebos' stores differ in their prefix alone
        for request in (request for request in requests if not request.pooled_by):
            layout = self._layout(request)
            bare = replace(layout, prefix="")
            if repr(bare) not in frames:
                frames[repr(bare)] = bare.frame()
            self.job.publish(request.name, {layout.prefix + key: data for key, data in frames[repr(bare)].items()})

    def run(self, requests: Iterable[CaptureRequest]) -> None:
        """Once they are admitted."""
        self.job.run([self._unit(request) for request in requests])

    def _layout(self, request: CaptureRequest) -> StoreLayout:
        about = request.tokens.about
        return StoreLayout(
            prefix=f"{request.pooled_by or request.name}.zarr",
            turns=about["turns"],
            shard_size=about["shard_size"],
            layers=request.layers,
            hidden=self.shape["hidden"],
            single_tokens=request.single_tokens,
            directions=request.axis,
            series_rows={} if request.placebo else about["series_rows"],
        )

    def _unit(self, request: CaptureRequest) -> Unit:
        subject = self.subject
        rung = request.rung
        reference = subject.rungs[0]
        task = CaptureTask(
            rung=rung,
            weights=request.exported.digest if request.exported else subject.weights(rung.source),
            inputs=request.tokens.name,
            layout=self._layout(request),
            directions={request.axis.index(x): request.vectors[x] for x in request.projected if request.vectors},
            pools=not request.pooled_by,
            compiled=request.compiled,
            float32=request.float32,
            placebo=Placebo(request.placebo, reference, subject.weights(reference.source)) if request.placebo else None,
        )
        # Each placebo is a group of its own, as a rung is, so that one worker makes its weights.
        return Unit(
            request.name,
            self.identity(request),
            task.layout.turns,
            task.layout.shard_size,
            CaptureStageTask(task, request.exported),
            group=f"{rung.name} placebo {request.placebo}" if request.placebo else f"capture {rung.name}",
            about={"directions": list(request.projected)},
            bar=f"{rung.name} placebos" if request.placebo else None,
            optional=request.float32,
        )


def direction_from_pairs(folder: Folder, pairs: Transcripts) -> tuple[np.ndarray, dict[str, Any]]:
    """The direction that the stored unit pairs/NAME gives at each layer, and how well it holds."""
    from .activations import open_store  # which imports xarray

    store = open_store(folder, f"pairs/{pairs.name}")
    store = store.isel(turn=store.final.values).load()
    differences: dict[str, Any] = {}
    for pair, pole, vector in zip(store["item"].values, store["sample"].values, store.pooled.values, strict=True):
        differences[pair] = differences.get(pair, 0) + vector.astype(np.float64) * (1 if pole == "pos" else -1)
    try:
        return directions.from_pairs(differences)
    except Unusable as error:
        raise InputError(f"{pairs.place}: {error}; pos and neg must differ") from None
