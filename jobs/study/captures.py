"""Which of a study's transcripts are captured on which rung.

pairs/NAME                              a contrast set, on the reference
activations/COLLECTION.AUTHOR/RUNG      the samples that the rung AUTHOR generated, as RUNG reads them
activations/noise-floor/fp32            a few of the reference's samples, in float32
activations/bail-noise-floor/fp32       a few of its graded bail samples, likewise
placebos/COLLECTION.AUTHOR/REFERENCE/RUNG/N    the same samples as RUNG's placebo reads them
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...capture.excerpts import Excerpt
from ...capture.rungs import Rung
from ...capture.transcripts import Transcripts
from ...cluster.job import Job
from ...cluster.storage import digest, fingerprint
from ...cluster.units import Unit
from ..stages.capture import CaptureRequest, CaptureStage, direction_from_pairs
from ..stages.checks import has_floor, placebo_rungs
from ..stages.dialogues import corpus_of
from ..stages.export import weights_of
from ..stages.stored import content_of, discard_if_stale, samples_of
from ..stages.tokenize import TokenizeStage
from .config import StudyConfig
from .format1 import has_floor_of_single_samples
from .sizes import Sizes

NOISE = "noise-floor"
BAIL_NOISE = "bail-noise-floor"
TRANSCRIPTS = "transcripts"  # the key of an identity that names the samples


class Captures:
    def __init__(self, config: StudyConfig, sizes: Sizes, job: Job) -> None:
        self._config = config
        self._job = job
        self._tokenize = TokenizeStage(job, config.subject, lambda: config.shape)
        self._capture = CaptureStage(job, config.subject, sizes.model)
        self._design = config.design
        if floor := config.design.floor_collection():
            self._capture.check_placebos(f"{floor}.{config.reference.name}")
        # One choice for every rung and mode, since compiling changes the rounding.
        self._compiled = self._capture.repays_compiling(sizes.replayed_tokens)

    def directions(self, layers: Sequence[int]) -> dict[str, np.ndarray]:
        sets = [self._config.materials.pairs(name) for name in self._config.materials.contrasts]
        self.run([self._request(f"pairs/{x.name}", self._tokens(x), self._config.reference, layers) for x in sets])
        return {pairs.name: direction_from_pairs(self._job, pairs)[0] for pairs in sets}

    def replay(
        self, collection: str, author: Rung, rung: Rung, layers: Sequence[int], vectors: Mapping[str, np.ndarray]
    ) -> CaptureRequest:
        """`vectors` are the directions to project on, each as (layer, hidden)."""
        corpus = self._corpus(collection, author)
        projected = {name: fingerprint(digest(vector.tobytes())) for name, vector in vectors.items()}
        settings = {"compiled": self._compiled, "axis": list(vectors), "projected": projected, "vectors": vectors}
        return self._request(f"activations/{corpus.name}/{rung.name}", self._tokens(corpus), rung, layers, **settings)

    def stored_layers(self, collection: str) -> Sequence[int] | None:
        """Of the reference's own store, which has every candidate layer if calibration read it."""
        reference = self._config.reference.name
        name = f"activations/{collection}.{reference}/{reference}"
        stored = self._job.unit(name) if self._job.started(name) else None
        return stored and stored.identity["layers"]

    def floors(self, layer: int) -> tuple[list[str], list[CaptureRequest]]:
        """The names of the floors, and a request for each that is not kept as an earlier release stored it."""
        config = self._config
        most = config.spec.noise_samples
        if not most or not has_floor(config.subject):
            return [], []
        graded = {item.id for item in config.materials.items.values() if item.graded_bail}
        names = []
        requests = []
        for corpus, items in ((NOISE, None), (BAIL_NOISE, graded)):
            if (collection := self._design.floor_collection(before_exit=corpus == BAIL_NOISE)) is None:
                continue
            name = f"activations/{corpus}/fp32"
            source = self._corpus(collection, config.reference)
            if has_floor_of_single_samples(self._job, name, source.digest, most):
                names.append(name)
                continue
            excerpt = Excerpt({source.prefix: self._tokens(source).about}, final_only=False, most=most, items=items)
            if tokens := self._tokenize.store_excerpt(excerpt):
                request = self._request(name, tokens, config.reference, [layer], float32=True)
                if (stored := self._job.unit(name)) and stored.differences(self._capture.identity(request)):
                    self._job.discard(name)  # its samples were drawn again, or `noise_samples` has changed
                names.append(name)
                requests.append(request)
        return names, requests

    def placebos(self, rungs: Sequence[Rung], layer: int) -> dict[tuple[str, Rung], list[CaptureRequest]]:
        """By corpus and rung: the rung's own samples, and the reference's where a floor or a direction reads them."""
        found = {}
        reference = self._config.reference
        same_text = [(collection, reference) for collection in self._design.same_text_placebos]
        for rung in (rung for rung in placebo_rungs(self._config.subject) if rung in rungs):
            for collection, author in (*same_text, *((name, rung) for name in reversed(self._design.collections))):
                corpus = self._corpus(collection, author)
                requests = self._capture.placebos(corpus.name, self._tokens(corpus), rung, [layer], self._compiled)
                found[corpus.name, rung] = list(map(self._refreshed, requests))
        return found

    def run(self, requests: Sequence[CaptureRequest]) -> None:
        self._capture.admit(requests)
        self._capture.run(requests)

    def _corpus(self, collection: str, author: Rung) -> Transcripts:
        content = content_of(self._job, f"samples/{collection}/{author.name}")
        samples = partial(samples_of, self._job, collection, author.name)
        return corpus_of(f"{collection}.{author.name}", content, samples)

    def _tokens(self, corpus: Transcripts) -> Unit:
        identity = self._tokenize.identity(corpus)
        discard_if_stale(self._job, corpus.prefix, identity, TRANSCRIPTS)
        self._job.check(corpus.prefix, identity)
        return self._tokenize.store(corpus)

    def _request(self, name: str, tokens: Unit, rung: Rung, layers: Sequence[int], **settings: Any) -> CaptureRequest:
        exported = weights_of(self._job, self._config.subject, rung) if rung.is_made_in_memory else None
        return self._refreshed(CaptureRequest(name, tokens, rung, layers, exported=exported, **settings))

    def _refreshed(self, request: CaptureRequest) -> CaptureRequest:
        discard_if_stale(self._job, request.name, self._capture.identity(request), TRANSCRIPTS)
        return request
