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
from ...capture.shards import Tokenized
from ...capture.store import StoreLayout, TokenRows, output_rows
from ...capture.task import ENGINE_VERSION, OUTPUTS_VERSION, PLACEBO_VERSION, CaptureTask, Outputs, Placebo
from ...capture.token_choices import array_name
from ...capture.transcripts import Transcripts
from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from .checks import check_placebos, placebo_names, placebo_rungs
from .export import Weights
from .subject import Subject
from .worker import ModelCache, import_capture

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
    measured: str = "mean"  # the pooling that this unit projects, or that gives its direction
    axis: Sequence[str] = ()  # the store's directions
    projected: Mapping[str, str] = field(default_factory=dict)  # the fingerprints of those that this unit writes
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)  # by name, as (layer, hidden), once they are known
    pooled_by: str | None = None  # another unit, to whose store this one only adds
    sites: Sequence[str] = ()  # that this unit writes, besides the residual stream
    outputs: bool = False  # whether it writes them
    store_sites: Sequence[str] = ()  # that any unit of its store writes
    store_outputs: bool = False
    float32: bool = False  # a floor, without which the run can be complete
    placebo: int | None = None  # its number, from 1
    exported: Weights | None = None  # to be read in place of the rung's source
    labels: Mapping[str, bytes] = field(default_factory=dict)  # the files of the transcripts' own, within the store


@dataclass(frozen=True)
class CaptureStageTask:
    task: CaptureTask
    exported: Weights | None

    def run(self, models: ModelCache, shard: Shard, folder: Folder) -> Output:
        import_capture()  # first, so that the garbage collector is told to pass over its objects too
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
    _token_rows: dict[Unit, dict[str, TokenRows]] = field(default_factory=dict)  # by the unit of tokens

    def repays_compiling(self, tokens: int, whole: bool = False) -> bool:
        return tokens * self.shape["all_parameters" if whole else "parameters"] >= COMPILE_FROM

    def identity(self, request: CaptureRequest) -> dict[str, Any]:
        identity = {
            **self.subject.rung_identity(request.rung),
            "layers": request.layers,
            **request.tokens.identity,
            "last_token": "last" in request.single_tokens,
            "capture_version": ENGINE_VERSION,
            **{f"direction:{name}": value for name, value in request.projected.items()},
        }
        if located := [name for name in request.single_tokens if name != "last"]:
            identity["single_tokens"] = located
        if request.measured != "mean":
            identity["measure_pooling"] = request.measured
        if request.float32:
            identity["float32"] = True
        if request.sites:
            identity["sites"] = request.sites
        reference = self.subject.rungs[0]
        if request.placebo or request.outputs:
            identity["reference"] = fingerprint(self.subject.rung_identity(reference))
        if request.placebo:
            identity |= {"placebo_version": PLACEBO_VERSION, "placebo": request.placebo}
        if request.outputs:
            identity |= {"outputs_version": OUTPUTS_VERSION, "is_reference": request.rung == reference}
        return identity

    def placebos(
        self,
        corpus: str,
        tokens: Unit,
        rung: Rung,
        layers: Sequence[int],
        compiled: bool,
        single_tokens: Sequence[str] = (),
    ) -> list[CaptureRequest]:
        """They are made from the rung's source, where its quantizer gives the very weights that were exported."""
        names = placebo_names(self.subject, corpus, rung)
        return [
            CaptureRequest(name, tokens, rung, layers, compiled, single_tokens, placebo=n)
            for n, name in enumerate(names, 1)
        ]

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
            files = frames[repr(bare)] | {f"/{key}": data for key, data in request.labels.items()}
            self.job.publish(request.name, {layout.prefix + key: data for key, data in files.items()})

    def run(self, requests: Iterable[CaptureRequest], others: Sequence[Unit] = ()) -> None:
        """Once they are admitted. `others` share the workers with them."""
        self.job.run([*map(self._unit, requests), *others])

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
            sites=request.store_sites,
            token_rows=self._output_rows(request.tokens) if request.store_outputs else {},
            labels=about.get("labels", {}),
            measured=array_name(request.measured),
        )

    def _output_rows(self, tokens: Unit) -> dict[str, TokenRows]:
        if tokens not in self._token_rows:
            keys = [f"{tokens.name}/{number}.json" for number in range(-(-tokens.size // tokens.shard_size))]
            scored = list(self.job.store.map(lambda key: Tokenized.count_scored(self.job.read(key)), keys))
            if not any(scored):
                raise InputError(f"{self.subject.config}: outputs: no token of {tokens.name} has another before it")
            self._token_rows[tokens] = output_rows(scored)
        return self._token_rows[tokens]

    def _unit(self, request: CaptureRequest) -> Unit:
        subject = self.subject
        rung = request.rung
        reference = subject.rungs[0]
        states = f"states/{request.tokens.name.rpartition('/')[2]}/{reference.name}"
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
            sites=request.sites,
            outputs=Outputs(reference, subject.weights(reference.source), states) if request.outputs else None,
            steering=subject.steering(rung),
        )
        # Each placebo is a group of its own, so that one worker makes its weights. Steered rungs share theirs.
        loaded = subject.unsteered(rung)
        return Unit(
            request.name,
            self.identity(request),
            task.layout.turns,
            task.layout.shard_size,
            CaptureStageTask(task, request.exported),
            group=f"{rung.name} placebo {request.placebo}" if request.placebo else f"capture {loaded.name}",
            about={"directions": list(request.projected), "sites": request.sites, "outputs": request.outputs},
            bar=f"{rung.name} placebos" if request.placebo else f"capture {rung.name}",
            optional=request.float32,
        )


def direction_from_pairs(
    folder: Folder, pairs: Transcripts, unit: str | None = None
) -> tuple[np.ndarray, dict[str, Any]]:
    """The direction that a stored unit, by default pairs/NAME, gives at each layer, and how well it holds."""
    from .activations import open_store  # which imports xarray

    store = open_store(folder, unit or f"pairs/{pairs.name}")
    store = store.isel(turn=store.final.values).load()
    vectors = store[array_name(pairs.choice.measured)].values
    differences: dict[str, Any] = {}
    for pair, pole, vector in zip(store["item"].values, store["sample"].values, vectors, strict=True):
        differences[pair] = differences.get(pair, 0) + vector.astype(np.float64) * (1 if pole == "pos" else -1)
    try:
        return directions.from_pairs(differences)
    except Unusable as error:
        raise InputError(f"{pairs.place}: {error}; pos and neg must differ") from None
