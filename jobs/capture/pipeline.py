"""The units of a capture run, in the order in which they read each other.

model                      the model's shape
inputs/...                 each file, tokenized once for all rungs
pairs/NAME                 contrast pairs through the reference
directions/NAME            the direction that they give, or that a file holds
activations/CORPUS/RUNG    pooled vectors, with the directions, sites and outputs that were known when it began
projections/CORPUS/RUNG/N  projections on directions that were added later
sites/CORPUS/RUNG/SITE     a site that was added later
outputs/CORPUS/RUNG        the outputs, if they were added later
scans/CORPUS/REFERENCE/RUNG/BY    a scan
float32/KEY                the floor: a subsample of all corpora through the reference, in float32
placebos/CORPUS/REFERENCE/RUNG/N    the final turns through a rung's placebo
"""

from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ...capture import directions
from ...capture.excerpts import Excerpt
from ...capture.rungs import Rung
from ...capture.transcripts import Transcripts
from ...cluster.errors import InputError, UnitsFailed
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Output, Shard, Unit
from ..inputs.files import file_digest
from ..stages.capture import CaptureRequest, CaptureStage, direction_from_pairs
from ..stages.format1 import check_checkpoints
from ..stages.scan import admit_scans, scan_unit
from ..stages.tokenize import TokenizeStage
from .config import CaptureConfig
from .format1 import check_directions
from .writers import store_writers


class CapturePipeline:
    """Creating one checks every input against the folder, and writes nothing."""

    def __init__(self, config: CaptureConfig, job: Job) -> None:
        self.config = config
        self._job = job
        self._spec = spec = config.spec
        subject = config.subject
        self._tokenize = TokenizeStage(job, subject, lambda: config.shape, spec.outputs)
        files = [*config.pairs.values(), *config.corpora]
        for transcripts in files:
            job.check(transcripts.prefix, self._tokenize.identity(transcripts))
        check_checkpoints(job, subject)
        self._writers = store_writers(config, job)
        self.shape = self._stored_shape() or asdict(config.shape)
        self._capture = CaptureStage(job, subject, self.shape)
        self.tokens = {transcripts: self._tokenize.unit(transcripts) for transcripts in files}
        for name in spec.directions.keys() - config.pairs.keys():
            if not job.started(f"directions/{name}"):
                config.given_direction(name)

        # Only now are weights downloaded, to be named by their digests.
        identity = {**subject.model_identity(subject.source), "layers": config.layers}
        self._model = Unit("model", identity, 1, 1, about=self.shape)
        self._pairs = {name: self._request(f"pairs/{name}", x, subject.rungs[0]) for name, x in config.pairs.items()}
        self._directions = self._direction_units()
        self._fingerprints = {name: job.fingerprint(x.name, x.identity) for name, x in self._directions.items()}
        self._vectors: dict[str, np.ndarray] = {}  # which `run` fills, once the pairs are captured
        self.stores = {
            (corpus, rung): self._store_requests(corpus, rung) for rung in subject.rungs for corpus in config.corpora
        }
        self.scans = self._scan_units()
        job.check(self._model.name, self._model.identity)
        for request in self._pairs.values():
            job.check(request.name, self._capture.identity(request))
        for unit in (*self._directions.values(), *self.scans.values()):
            job.check(unit.name, unit.identity)
        for request in chain.from_iterable(self.stores.values()):
            job.check(request.name, self._capture.identity(request))
        check_directions(job, config)
        self._capture.check_placebos(config.corpora[0].name)
        # These read stored tokens, so `admit` makes them.
        self.floor: CaptureRequest | None = None
        self.floor_rows: dict[str, list[int]] = {}
        self.placebos: dict[tuple[Transcripts, Rung], list[CaptureRequest]] = {}

    def admit(self) -> list[CaptureRequest]:
        """Store the tokens and the units. Returns all that workers are to capture."""
        self._job.keep(self._model, lambda _: Output({}))
        for transcripts in self.tokens:
            self._tokenize.store(transcripts)
        if self._spec.outputs:
            self._tokenize.store_tokenizer()
        self._add_floor()
        self._add_placebos()
        requests = list(chain(self._pairs.values(), *self.stores.values(), self._floors, *self.placebos.values()))
        self._capture.admit(requests)
        admit_scans(self._job, list(self.scans.values()))
        return requests

    def run(self) -> None:
        """What is added to a store, and placebos, are done wherever what they need is, even if another rung failed."""
        self._capture.run(self._pairs.values())
        for name in self._directions:
            self._vectors[name] = self._stored_direction(name)
        if any(request.outputs for requests in self.stores.values() for request in requests):
            reference = self.config.subject.rungs[0]  # the others read its states
            own = [self.stores[corpus, reference] for corpus in self.config.corpora]
            self._capture.run([*(pooling for pooling, *_ in own), *self._floors])
            self._capture.run(request for _, *later in own for request in later)
            floors = []
        else:
            floors = self._floors
        try:
            self._capture.run([*(pooling for pooling, *_ in self.stores.values()), *floors], list(self.scans.values()))
        except UnitsFailed as failed:
            self._capture.run(self._following(failed.causes))
            raise
        self._capture.run(self._following(()))

    @property
    def _floors(self) -> list[CaptureRequest]:
        return [self.floor] if self.floor else []

    def _following(self, failed: Collection[str]) -> Iterator[CaptureRequest]:
        yield from (x for pooling, *later in self.stores.values() if pooling.name not in failed for x in later)
        reference = self.config.subject.rungs[0]
        for (corpus, rung), requests in self.placebos.items():
            if not any(self.stores[corpus, compared][0].name in failed for compared in (reference, rung)):
                yield from requests

    def _add_floor(self) -> None:
        """It is named by its identity, since another reference or set of corpora has another floor."""
        corpora = self.config.corpora
        excerpt = self.config.floor_excerpt({corpus.prefix: self.tokens[corpus].about for corpus in corpora})
        if tokens := excerpt and self._tokenize.store_excerpt(excerpt):
            floor = CaptureRequest("", tokens, self.config.subject.rungs[0], self.config.layers, float32=True)
            self.floor = replace(floor, name=f"float32/{fingerprint(self._capture.identity(floor))[:16]}")
            self.floor_rows = {corpus.name: tokens.about["rows"][corpus.prefix] for corpus in corpora}

    def _add_placebos(self) -> None:
        rungs = self.config.placebo_rungs
        for corpus in self.config.corpora if rungs else ():
            tokens = self._tokenize.store_excerpt(Excerpt({corpus.prefix: self.tokens[corpus].about}, final_only=True))
            assert tokens is not None  # a corpus has a turn, and so a final one
            for rung in rungs:
                compiled = self.stores[corpus, rung][0].compiled  # so that it rounds as its rung does
                self.placebos[corpus, rung] = self._capture.placebos(
                    corpus.name, tokens, rung, self.config.layers, compiled
                )

    def _request(self, name: str, transcripts: Transcripts, rung: Rung, **settings: Any) -> CaptureRequest:
        request = CaptureRequest(name, self.tokens[transcripts], rung, self.config.layers, **settings)
        repays = self._capture.repays_compiling(request.tokens.about["tokens"], whole=request.outputs)
        return replace(request, compiled=repays and not request.sites)  # a compiled layer's blocks cannot be read

    def _store_requests(self, corpus: Transcripts, rung: Rung) -> list[CaptureRequest]:
        """The one that pools, then one for each thing that a later run added."""
        store = f"{corpus.name}/{rung.name}"
        writers = self._writers[corpus, rung]
        whole = {
            "single_tokens": self._spec.single_tokens,
            "axis": list(self._directions),
            "vectors": self._vectors,
            "store_sites": sorted(site for writer in writers.values() for site in writer.sites),
            "store_outputs": any(writer.outputs for writer in writers.values()),
        }
        pooling, *adding = writers
        requests: list[CaptureRequest] = []
        missing = list(self._directions)
        while missing or not requests:
            name = f"projections/{store}/{len(requests)}" if requests else pooling
            stored = self._job.unit(name) if self._job.started(name) else None
            projected = {x: self._fingerprints[x] for x in missing if not stored or x in stored.about["directions"]}
            own = {"pooled_by": pooling} if requests else writers[pooling]._asdict()
            requests.append(self._request(name, corpus, rung, projected=projected, **own, **whole))
            missing = [x for x in missing if x not in projected]
        added = (self._request(x, corpus, rung, pooled_by=pooling, **writers[x]._asdict(), **whole) for x in adding)
        return [*requests, *added]

    def _scan_units(self) -> dict[str, Unit]:
        config = self.config
        if not config.scan:
            return {}
        return {
            corpus.name: scan_unit(config.subject, config.scan, corpus.name, self.tokens[corpus], self.shape["hidden"])
            for corpus in config.corpora
        }

    def _stored_shape(self) -> dict[str, Any] | None:
        """Unless some unit is new, and so has yet to be checked against the model."""
        config = self.config
        names = [name for writers in self._writers.values() for name in writers]
        if config.scan:
            names += [config.scan.unit_name(corpus.name, config.subject.rungs[0]) for corpus in config.corpora]
        stored = self._job.unit("model") if all(map(self._job.started, names)) else None
        whole = config.scan or any(x.outputs for writers in self._writers.values() for x in writers.values())
        return dict(stored.about) if stored and (not whole or "all_parameters" in stored.about) else None

    def _direction_units(self) -> dict[str, Unit]:
        """The folder's directions in their stored order, then the new ones. One that left the config stays."""
        stored = [unit for unit in self._job.units("directions/") if self._job.started(unit.name)]
        ordered = sorted(stored, key=lambda unit: unit.about["place"])
        identities = {unit.name.removeprefix("directions/"): unit.identity for unit in ordered}
        for name, entry in self._spec.directions.items():
            given = {"direction_file": file_digest(entry.file), "layers": self.config.layers}
            identities[name] = self._capture.identity(self._pairs[name]) if name in self._pairs else given
        return {
            name: Unit(f"directions/{name}", identity, 1, 1, about={"place": place})
            for place, (name, identity) in enumerate(identities.items())
        }

    def _stored_direction(self, name: str) -> np.ndarray:
        """One that left the config cannot be made again."""
        job = self._job
        unit = self._directions[name]
        if name in self._spec.directions:
            job.keep(unit, partial(self._direction, name))
        elif (stored := job.unit(unit.name)) is None or any(damage for _, damage in job.audit(stored)):
            raise InputError(
                f"{self.config.subject.config}: the stored direction '{name}' is damaged; list it again to mend it"
            )
        return directions.decode(name, self.config.layers, job.read(f"{unit.name}.safetensors"))

    def _direction(self, name: str, _shard: Shard) -> Output:
        pairs = self.config.pairs.get(name)
        direction, facts = direction_from_pairs(self._job, pairs) if pairs else (self.config.given_direction(name), {})
        return Output({f"directions/{name}.safetensors": directions.encode(name, self.config.layers, direction)}, facts)
