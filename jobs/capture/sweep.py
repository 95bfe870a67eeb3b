"""The units of a capture run, in the order in which they read each other.

model                      the model's shape
inputs/...                 each file, tokenized once for all rungs
pairs/NAME                 contrast pairs through the reference
directions/NAME            the direction that they give, or that a file holds
activations/CORPUS/RUNG    pooled vectors, with projections on the directions known when it began
projections/CORPUS/RUNG/N  projections on directions that were added later
float32/KEY                the floor: a subsample of all corpora through the reference, in float32
placebos/CORPUS/REFERENCE/RUNG/N    the final turns through a rung's placebo
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from ...capture import directions
from ...capture.rungs import Rung
from ...cluster.errors import InputError, UnitsFailed
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.terminal import warn
from ...cluster.units import Output, Shard, Unit
from ..format1.capture import check_checkpoints, check_directions
from .checks import check_placebos, placebo_name, placebo_rungs
from .excerpts import Excerpt
from .inputs import Inputs
from .replays import Replays, direction_from_pairs
from .subject import Transcripts, file_digest


class Sweep:
    """Creating one checks every input against the folder, and writes nothing."""

    def __init__(self, inputs: Inputs, job: Job) -> None:
        self.inputs, self._job, self._spec, subject = inputs, job, inputs.spec, inputs.subject
        files = [*inputs.pairs.values(), *inputs.corpora]
        for transcripts in files:
            job.check(transcripts.prefix, subject.tokens_identity(transcripts))
        check_checkpoints(job, subject)
        begun = (f"activations/{corpus.name}/{rung.name}" for corpus in inputs.corpora for rung in subject.rungs)
        stored = job.unit("model") if all(map(job.started, begun)) else None
        self.shape = dict(stored.about) if stored else asdict(inputs.shape)
        self._replays = Replays(subject, job, lambda: inputs.shape, self.shape)
        self.staged = {transcripts: self._replays.staged(transcripts) for transcripts in files}
        for name in self._spec.directions.keys() - inputs.pairs.keys():
            if not job.started(f"directions/{name}"):
                inputs.given_direction(name)
        # Only now are weights downloaded, to be named by their digests.
        identity = {**subject.model_identity(subject.source), "layers": self._spec.layers}
        self._model = Unit("model", identity, 1, 1, about=self.shape)
        self._pairs = {
            name: self._replays.unit(f"pairs/{name}", self.staged[pairs], subject.rungs[0], self._spec.layers)
            for name, pairs in inputs.pairs.items()
        }
        self.directions = self._direction_units()
        self.stores = {
            (corpus, rung): self._store_units(corpus, rung) for rung in subject.rungs for corpus in inputs.corpora
        }
        for unit in (self._model, *self._pairs.values(), *self.directions.values(), *self._captures()):
            job.check(unit.name, unit.identity)
        check_directions(job, inputs)
        first = partial(placebo_name, inputs.corpora[0].name, subject.rungs[0], number=1)
        check_placebos(subject, [rung for rung in placebo_rungs(subject) if not job.started(first(rung))])
        # These read stored tokens, so `run` makes them.
        self.floor: Unit | None = None
        self.floor_rows: dict[str, list[int]] = {}
        self.placebos: dict[tuple[Transcripts, Rung], list[Unit]] = {}

    def run(self, admitted: Callable[[], None]) -> None:
        """Do what is missing. `admitted` is called once the units are stored, before any is sent to a worker."""
        job = self._job
        job.keep(self._model, lambda _: Output({}))
        for transcripts in self.staged:
            self._replays.stage(transcripts)
        self._make_floor()
        self._make_placebos()
        checks = [*filter(None, [self.floor]), *(unit for units in self.placebos.values() for unit in units)]
        job.admit([*self._pairs.values(), *self._captures(), *checks])
        framed = (*self._pairs.values(), *(units[0] for units in self.stores.values()), *checks)
        self._replays.publish_frames({unit.name: unit.task.layout for unit in framed})
        admitted()
        job.run(list(self._pairs.values()))
        vectors = {}
        for name, unit in self.directions.items():
            if name in self._spec.directions:
                job.keep(unit, partial(self._direction, name))
            else:
                self._require_undamaged(name)
            vectors[name] = directions.decode(name, self._spec.layers, job.read(f"{unit.name}.safetensors"))
        self._run_stores([[self._projecting(unit, vectors) for unit in units] for units in self.stores.values()])

    def _run_stores(self, stores: Sequence[Sequence[Unit]]) -> None:
        """Later projections and placebos are done wherever what they need is, even if another rung failed."""
        try:
            self._run_with_floor([pooling for pooling, *_ in stores])
        except UnitsFailed as failed:
            self._job.run(list(self._following(stores, failed.causes)))
            raise
        self._job.run(list(self._following(stores, ())))

    def _run_with_floor(self, poolings: Sequence[Unit]) -> None:
        try:
            self._job.run([*poolings, *filter(None, [self.floor])])
        except UnitsFailed as failed:
            if self.floor is None or failed.causes.keys() != {self.floor.name}:
                raise
            warn(f"Going on without the float32 floor, which failed: {failed.causes[self.floor.name]}")

    def _following(self, stores: Sequence[Sequence[Unit]], failed: Collection[str]) -> Iterator[Unit]:
        yield from (unit for pooling, *later in stores if pooling.name not in failed for unit in later)
        reference = self.inputs.subject.rungs[0]
        for (corpus, rung), units in self.placebos.items():
            if not any(self.stores[corpus, compared][0].name in failed for compared in (reference, rung)):
                yield from units

    def _make_floor(self) -> None:
        """It is named by its identity, since another reference or set of corpora has another floor."""
        corpora = self.inputs.corpora
        excerpt = self.inputs.floor_excerpt({corpus.prefix: self.staged[corpus].about for corpus in corpora})
        if staged := excerpt and self._replays.excerpt(excerpt):
            identity = self._replays.floor("", staged, self._spec.layers).identity
            self.floor = self._replays.floor(f"float32/{fingerprint(identity)[:16]}", staged, self._spec.layers)
            self.floor_rows = {corpus.name: staged.about["rows"][corpus.prefix] for corpus in corpora}

    def _make_placebos(self) -> None:
        rungs = placebo_rungs(self.inputs.subject)
        for corpus in self.inputs.corpora if rungs else ():
            staged = self._replays.excerpt(Excerpt({corpus.prefix: self.staged[corpus].about}, final_only=True))
            assert staged is not None  # a corpus has a turn, and so a final one
            for rung in rungs:
                compiled = self.stores[corpus, rung][0].task.compiled  # so that it rounds as its rung does
                units = self._replays.placebos(corpus.name, staged, rung, self._spec.layers, compiled)
                self.placebos[corpus, rung] = units

    def _captures(self) -> Iterable[Unit]:
        return (unit for units in self.stores.values() for unit in units)

    def _capture(self, name: str, corpus: Transcripts, rung: Rung, projected: Sequence[str]) -> Unit:
        spec, units = self._spec, self.directions
        return self._replays.unit(
            name,
            self.staged[corpus],
            rung,
            spec.layers,
            axis=list(self.directions),
            projected={x: self._job.fingerprint(units[x].name, units[x].identity) for x in projected},
            last="last" in spec.pooling,
        )

    def _direction_units(self) -> dict[str, Unit]:
        """The folder's directions in their stored order, then the new ones. One that left the config stays."""
        stored = [unit for unit in self._job.units("directions/") if self._job.started(unit.name)]
        ordered = sorted(stored, key=lambda unit: unit.about["place"])
        identities = {unit.name.removeprefix("directions/"): unit.identity for unit in ordered}
        for name, entry in self._spec.directions.items():
            given = {"direction_file": file_digest(entry.file), "layers": self._spec.layers}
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

    def _require_undamaged(self, name: str) -> None:
        """A direction that left the config cannot be made again."""
        stored = self._job.unit(f"directions/{name}")
        if stored is None or any(damage for _, damage in self._job.audit(stored)):
            raise InputError(
                f"{self.inputs.subject.config}: the stored direction '{name}' is damaged; list it again to mend it"
            )

    def _direction(self, name: str, _shard: Shard) -> Output:
        pairs = self.inputs.pairs.get(name)
        direction, facts = direction_from_pairs(self._job, pairs) if pairs else (self.inputs.given_direction(name), {})
        return Output({f"directions/{name}.safetensors": directions.encode(name, self._spec.layers, direction)}, facts)
