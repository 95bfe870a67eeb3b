"""The units of a capture run, in the order in which they read each other.

model                      the model's shape
inputs/...                 each file, tokenized once for all rungs
pairs/NAME                 contrast pairs through the reference
directions/NAME            the direction that they give, or that a file holds
activations/CORPUS/RUNG    pooled vectors, with projections on the directions known when it began
projections/CORPUS/RUNG/N  projections on directions that were added later
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ...capture import directions
from ...capture.errors import Unusable
from ...capture.rungs import Rung
from ...capture.store import Layout
from ...capture.task import ENGINE_VERSION, Task
from ...cluster.errors import InputError
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from .inputs import Inputs, Transcripts

COMPILE_FROM = 5e14  # tokens times parameters, beyond which compiling repays its seconds


class Sweep:
    """Creating one checks every input against the folder, and writes nothing."""

    def __init__(self, inputs: Inputs, job: Job) -> None:
        self.inputs, self._job, self._spec = inputs, job, inputs.spec
        self._tokenized = cache(inputs.tokenize)
        files = [*inputs.pairs.values(), *inputs.corpora]
        for transcripts in files:
            job.check(transcripts.prefix, inputs.tokens_identity(transcripts))
        begun = (f"activations/{corpus.name}/{rung.name}" for corpus in inputs.corpora for rung in inputs.rungs)
        stored = job.unit("model") if all(map(job.started, begun)) else None
        self.shape = stored.about if stored else asdict(inputs.shape)
        self.staged = {transcripts: self._staging(transcripts) for transcripts in files}
        for name in self._spec.directions.keys() - inputs.pairs.keys():
            if not job.started(f"directions/{name}"):
                inputs.given_direction(name)
        # Only now are weights downloaded, to be named by their digests.
        self._model = Unit("model", inputs.model_identity(inputs.source), 1, 1, about=self.shape)
        self._pairs = {
            name: self._capture(f"pairs/{name}", pairs, inputs.rungs[0], ()) for name, pairs in inputs.pairs.items()
        }
        self.directions = self._direction_units()
        self.stores = {
            (corpus, rung): self._store_units(corpus, rung) for rung in inputs.rungs for corpus in inputs.corpora
        }
        for unit in (self._model, *self._pairs.values(), *self.directions.values(), *self._captures()):
            job.check(unit.name, unit.identity)

    def run(self, admitted: Callable[[], None]) -> None:
        """Do what is missing. `admitted` is called once the units are stored, before any is sent to a worker."""
        job = self._job
        job.keep(self._model, lambda _: Output({}))
        for transcripts, unit in self.staged.items():
            job.keep(unit, partial(self._staged_shard, transcripts))
        job.admit([*self._pairs.values(), *self._captures()])
        for unit in (*self._pairs.values(), *(units[0] for units in self.stores.values())):
            job.publish(unit.name, unit.task.layout.frame())
        admitted()
        job.run(list(self._pairs.values()))
        vectors = {}
        for name, unit in self.directions.items():
            job.keep(unit, partial(self._direction, name))
            vectors[name] = directions.decode(name, self._spec.layers, job.read(f"{unit.name}.safetensors"))
        for stage in (slice(1), slice(1, None)):  # later projections read the pooled vectors
            job.run([self._projecting(unit, vectors) for units in self.stores.values() for unit in units[stage]])

    def _captures(self) -> Iterable[Unit]:
        return (unit for units in self.stores.values() for unit in units)

    def _staging(self, transcripts: Transcripts) -> Unit:
        stored = self._job.unit(transcripts.prefix) if self._job.started(transcripts.prefix) else None
        about = stored.about if stored else self._tokenized(transcripts, self._spec.shard_size).about
        identity = self.inputs.tokens_identity(transcripts)
        return Unit(transcripts.prefix, identity, about["turns"], about["shard_size"], about=about)

    def _staged_shard(self, transcripts: Transcripts, shard: Shard) -> Output:
        about = self.staged[transcripts].about
        corpus = self._tokenized(transcripts, about["shard_size"])
        if corpus.about["digest"] != about["digest"]:
            raise InputError(
                f"{transcripts.path} no longer tokenizes as it did when this run began; "
                "restore that version of transformers, or choose another --out"
            )
        return Output(corpus.shard(shard.number))

    def _capture(self, name: str, transcripts: Transcripts, rung: Rung, projected: Sequence[str]) -> Unit:
        about, last = self.staged[transcripts].about, "last" in self._spec.pooling and not transcripts.pairs
        identity = {
            **self.inputs.model_identity(rung.source),
            **self.staged[transcripts].identity,
            "the rung's dtype (for RTN, the reference's)": rung.dtype,
            "the rung's rounding": rung.rounding and asdict(rung.rounding),
            "`pooling`": last,
            "the capture engine's version": ENGINE_VERSION,
            **{f"the direction {x}": fingerprint(self.directions[x].identity) for x in projected},
        }
        layout = Layout(
            prefix=f"{name}.zarr",
            turns=about["turns"],
            shard_size=about["shard_size"],
            layers=self._spec.layers,
            hidden=self.shape["hidden"],
            last=last,
            directions=[] if transcripts.pairs else list(self.directions),
            series_rows=about["series_rows"],
        )
        compiled = about["tokens"] * self.shape["parameters"] >= COMPILE_FROM
        task = Task(rung, self.inputs.weights(rung.source), transcripts.prefix, layout, {}, True, compiled)
        return Unit(name, identity, layout.turns, layout.shard_size, task, rung.name, {"directions": list(projected)})

    def _direction_units(self) -> dict[str, Unit]:
        """The folder's directions in their stored order, then the new ones. One that left the config stays."""
        stored = [unit for unit in self._job.units("directions/") if self._job.started(unit.name)]
        ordered = sorted(stored, key=lambda unit: unit.about["place"])
        identities = {unit.name.removeprefix("directions/"): unit.identity for unit in ordered}
        for name, path in self._spec.directions.items():
            given = {"the file of the direction": self.inputs.digest(path), "`layers`": self._spec.layers}
            identities[name] = self._pairs[name].identity if name in self._pairs else given
        return {
            name: Unit(f"directions/{name}", identity, 1, 1, about={"place": place})
            for place, (name, identity) in enumerate(identities.items())
        }

    def _store_units(self, corpus: Transcripts, rung: Rung) -> list[Unit]:
        """The unit that pools, then one for each set of directions that a later run added."""
        units, missing = [], list(self.directions)
        while missing or not units:
            name = f"{corpus.name}/{rung.name}"
            name = f"projections/{name}/{len(units)}" if units else f"activations/{name}"
            stored = self._job.unit(name) if self._job.started(name) else None
            projected = [x for x in missing if not stored or x in stored.about["directions"]]
            unit = self._capture(name, corpus, rung, projected)
            units.append(replace(unit, task=replace(units[0].task, pools=False)) if units else unit)
            missing = [x for x in missing if x not in projected]
        return units

    def _projecting(self, unit: Unit, vectors: dict[str, np.ndarray]) -> Unit:
        chosen = {self.directions[name].about["place"]: vectors[name] for name in unit.about["directions"]}
        return replace(unit, task=replace(unit.task, directions=chosen))

    def _direction(self, name: str, _shard: Shard) -> Output:
        if name not in self._spec.directions:
            raise InputError(
                f"{self.inputs.config}: the stored direction '{name}' is damaged; list it again to mend it"
            )
        direction, facts = self._from_pairs(name) if name in self._pairs else (self.inputs.given_direction(name), {})
        return Output({f"directions/{name}.safetensors": directions.encode(name, self._spec.layers, direction)}, facts)

    def _from_pairs(self, name: str) -> tuple[np.ndarray, dict[str, Any]]:
        from .reader import open_store

        store = open_store(self._job, f"pairs/{name}")
        store = store.isel(turn=store.final.values).load()
        differences: dict[str, Any] = {}
        for pair, pole, vector in zip(store["item"].values, store["sample"].values, store.pooled.values, strict=True):
            differences[pair] = differences.get(pair, 0) + vector.astype(np.float64) * (1 if pole == "pos" else -1)
        try:
            return directions.from_pairs(differences)
        except Unusable as error:
            raise InputError(f"{self._spec.directions[name]}: {error}; pos and neg must differ") from None
