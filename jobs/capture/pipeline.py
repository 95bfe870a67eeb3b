"""The units of a capture run, in the order in which they read each other.

model                      the model's shape
inputs/...                 each file, tokenized once for all rungs
pairs/NAME                 contrast pairs through the reference
directions/NAME            the direction that they give, or that a file holds
steering/NAME@LAYER        likewise from pairs/NAME@LAYER, at a layer that is steered and not captured
checkpoints/, samples/, verdicts/, behaviour/    with prompts: each rung's replies, and their measures
activations/CORPUS/RUNG    pooled vectors, with the directions, sites and outputs that were known when it began
projections/CORPUS/RUNG/N  projections on directions that were added later
sites/CORPUS/RUNG/SITE     a site that was added later
outputs/CORPUS/RUNG        the outputs, if they were added later
scans/CORPUS/REFERENCE/RUNG/BY    a scan
float32/KEY                the floor: a subsample of all corpora through the reference, in float32
placebos/CORPUS/REFERENCE/RUNG/N    the final turns through a rung's placebo
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

from ...capture.excerpts import Excerpt
from ...capture.rungs import Rung
from ...capture.transcripts import Transcripts
from ...cluster.errors import UnitsFailed
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Identity, Output, Unit
from ..stages.capture import CaptureRequest, CaptureStage
from ..stages.format1 import check_checkpoints
from ..stages.scan import admit_scans, scan_unit
from ..stages.stored import discard_if_stale
from ..stages.tokenize import TokenizeStage
from .config import CaptureConfig
from .directions import DirectionUnits, check_given_directions
from .format1 import check_directions
from .probe_targets import check_probes
from .replies import Replies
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
        for corpus in config.corpora:
            config.check_unanswered(corpus, self.tokens[corpus].about)
        if spec.probes:
            check_probes(config, {corpus.name: self._tokenize.labels(corpus) for corpus in config.corpora})
        check_given_directions(config, job.started)

        # Only now are weights downloaded, to be named by their digests.
        identity = {**subject.model_identity(subject.source), "layers": config.layers}
        self._model = Unit("model", identity, 1, 1, about=self.shape)
        job.check(self._model.name, self._model.identity)
        self._directions = DirectionUnits(config, job, self._capture, self._pairs_request)
        self.replies = Replies(config, job) if spec.prompts else None
        for name in config.prompts.sets:  # before a new rung's replies are paid for
            self._tokenize.check_settings(
                Transcripts(name, name, "", list, False, spec.token_vectors, None, spec.choice)
            )
        self.corpora: list[Transcripts] = []
        self.stores: dict[tuple[Transcripts, Rung], list[CaptureRequest]] = {}
        self.scans: dict[str, Unit] = {}
        self._add(config.corpora)
        check_directions(job, config)
        self._capture.check_placebos(config.corpus_names[0])
        # These read stored tokens, so `admit` makes them.
        self.floor: CaptureRequest | None = None
        self.floor_rows: dict[str, list[int]] = {}
        self.placebos: dict[tuple[Transcripts, Rung], list[CaptureRequest]] = {}

    def generate(self, replies: Replies) -> None:
        """Before `admit`, since the reference's replies are corpora. The directions come first, for steered rungs."""
        self._store_inputs()
        self._capture.admit(self._directions.requests)
        self._directions.run()
        corpora = replies.run()
        for corpus in corpora:
            self._check(corpus, corpus.prefix, self._tokenize.identity(corpus))
            self.tokens[corpus] = self._tokenize.unit(corpus)
        self._add(corpora)

    def admit(self) -> list[CaptureRequest]:
        """Store the tokens and the units. Returns all that workers are to capture."""
        self._store_inputs()
        if self._spec.outputs:
            self._tokenize.store_tokenizer()
        self._add_labels()
        self._add_floor()
        self._add_placebos()
        requests = list(chain(self._directions.requests, *self.stores.values(), self._floors, *self.placebos.values()))
        self._capture.admit(requests)
        admit_scans(self._job, list(self.scans.values()))
        return requests

    def run(self) -> None:
        """What is added to a store, and placebos, are done wherever what they need is, even if another rung failed."""
        self._directions.run()
        if any(request.outputs for requests in self.stores.values() for request in requests):
            reference = self.config.subject.rungs[0]  # the others read its states
            own = [self.stores[corpus, reference] for corpus in self.corpora]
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

    def _add(self, corpora: Sequence[Transcripts]) -> None:
        config = self.config
        self.corpora += corpora
        for corpus in corpora if config.scan else ():
            assert config.scan
            tokens = self.tokens[corpus]
            unit = scan_unit(
                config.subject, config.scan, corpus.name, tokens, self.shape["hidden"], self._spec.measure_pooling
            )
            self._check(corpus, unit.name, unit.identity)
            self.scans[corpus.name] = unit
        for rung in config.subject.rungs:
            for corpus in corpora:
                self.stores[corpus, rung] = self._checked(corpus, self._store_requests(corpus, rung))

    def _check(self, corpus: Transcripts, name: str, identity: Identity) -> None:
        """A damaged shard of replies is drawn again, and what was made from it is discarded, not refused."""
        if corpus.name in self.config.prompts.sets:
            discard_if_stale(self._job, name, identity, "transcripts")
        self._job.check(name, identity)

    def _checked(self, corpus: Transcripts, requests: list[CaptureRequest]) -> list[CaptureRequest]:
        for request in requests:
            self._check(corpus, request.name, self._capture.identity(request))
        return requests

    def _store_inputs(self) -> None:
        self._job.keep(self._model, lambda _: Output({}))
        for transcripts in self.tokens:
            self._tokenize.store(transcripts)

    def _add_labels(self) -> None:
        for corpus in self.corpora:
            needed = bool(self._spec.probes) or corpus.name in self.config.prompts.sets
            labels = self._tokenize.store_labels(corpus, needed)
            for rung in self.config.subject.rungs:
                requests = self.stores[corpus, rung]
                requests[0] = replace(requests[0], labels=labels)

    def _add_floor(self) -> None:
        """It is named by its identity, since another reference or set of corpora has another floor."""
        corpora = self.corpora
        excerpt = self.config.floor_excerpt({corpus.prefix: self.tokens[corpus].about for corpus in corpora})
        if tokens := excerpt and self._tokenize.store_excerpt(excerpt):
            reference = self.config.subject.rungs[0]
            floor = CaptureRequest(
                "", tokens, reference, self.config.layers, single_tokens=self._measured_tokens, float32=True
            )
            self.floor = replace(floor, name=f"float32/{fingerprint(self._capture.identity(floor))[:16]}")
            self.floor_rows = {corpus.name: tokens.about["rows"][corpus.prefix] for corpus in corpora}

    def _add_placebos(self) -> None:
        rungs = self.config.placebo_rungs
        for corpus in self.corpora if rungs else ():
            tokens = self._tokenize.store_excerpt(Excerpt({corpus.prefix: self.tokens[corpus].about}, final_only=True))
            assert tokens is not None  # a corpus has a turn, and so a final one
            for rung in rungs:
                compiled = self.stores[corpus, rung][0].compiled  # so that it rounds as its rung does
                requests = self._capture.placebos(
                    corpus.name, tokens, rung, self.config.layers, compiled, self._measured_tokens
                )
                self.placebos[corpus, rung] = self._checked(corpus, requests)

    @property
    def _measured_tokens(self) -> Sequence[str]:
        return self._spec.choice.for_measures().single_tokens

    def _pairs_request(self, name: str, pairs: Transcripts) -> CaptureRequest:
        reference = self.config.subject.rungs[0]
        return self._request(
            name, pairs, reference, single_tokens=self._measured_tokens, measured=self._spec.measure_pooling
        )

    def _request(self, name: str, transcripts: Transcripts, rung: Rung, **settings: Any) -> CaptureRequest:
        request = CaptureRequest(name, self.tokens[transcripts], rung, self.config.layers, **settings)
        repays = self._capture.repays_compiling(request.tokens.about["tokens"], whole=request.outputs)
        return replace(request, compiled=repays and not request.sites)  # a compiled layer's blocks cannot be read

    def _store_requests(self, corpus: Transcripts, rung: Rung) -> list[CaptureRequest]:
        """The one that pools, then one for each thing that a later run added."""
        store = f"{corpus.name}/{rung.name}"
        writers = self._writers[corpus.name, rung]
        fingerprints = self._directions.fingerprints
        whole = {
            "single_tokens": self._spec.choice.single_tokens,
            "axis": list(fingerprints),
            "vectors": self._directions.vectors,
            "store_sites": sorted(site for writer in writers.values() for site in writer.sites),
            "store_outputs": any(writer.outputs for writer in writers.values()),
        }
        pooling, *adding = writers
        requests: list[CaptureRequest] = []
        missing = list(fingerprints)
        while missing or not requests:
            name = f"projections/{store}/{len(requests)}" if requests else pooling
            stored = self._job.unit(name) if self._job.started(name) else None
            projected = {x: fingerprints[x] for x in missing if not stored or x in stored.about["directions"]}
            own = {"pooled_by": pooling} if requests else writers[pooling]._asdict()
            measured = self._spec.measure_pooling if projected else "mean"
            requests.append(self._request(name, corpus, rung, projected=projected, measured=measured, **own, **whole))
            missing = [x for x in missing if x not in projected]
        added = (self._request(x, corpus, rung, pooled_by=pooling, **writers[x]._asdict(), **whole) for x in adding)
        return [*requests, *added]

    def _stored_shape(self) -> dict[str, Any] | None:
        """Unless some unit is new, and so has yet to be checked against the model."""
        config = self.config
        names = [name for writers in self._writers.values() for name in writers]
        if config.scan:
            names += [config.scan.unit_name(corpus, config.subject.rungs[0]) for corpus in config.corpus_names]
        stored = self._job.unit("model") if all(map(self._job.started, names)) else None
        whole = config.scan or any(x.outputs for writers in self._writers.values() for x in writers.values())
        return dict(stored.about) if stored and (not whole or "all_parameters" in stored.about) else None
