"""The units in which a study's transcripts are replayed.

pairs/NAME                              a contrast set, on the reference
activations/COLLECTION.AUTHOR/RUNG      the samples that the rung AUTHOR generated, as RUNG reads them
activations/noise-floor/fp32            a few of the reference's Mode C samples, in float32
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...capture.generation.records import Sample
from ...capture.rungs import Rung
from ...cluster.job import Job
from ...cluster.storage import digest, fingerprint
from ...cluster.units import Unit
from ..capture.replays import Replays, direction_from_pairs
from ..capture.subject import Transcripts, file_digest
from ..capture.transcripts import Conversation
from .design import Design
from .items import Item
from .sizes import Sizes
from .stored import content_of, samples_of
from .talks import discard_if_stale
from .tasks import Capture, Weights

NOISE = "noise-floor"
TRANSCRIPTS = "transcripts"

Directions = Mapping[str, np.ndarray]  # each (layer, hidden)


class Captures:
    def __init__(self, design: Design, sizes: Sizes, job: Job, weights: Callable[[Rung], Weights]) -> None:
        self._design, self._job, self._weights = design, job, weights
        self._replays = Replays(design.subject, job, lambda: design.shape, sizes.model)
        # One choice for every rung and mode, since compiling changes the rounding.
        self._compiled = self._replays.repays_compiling(sizes.replayed_tokens)

    def directions(self, layers: Sequence[int]) -> dict[str, tuple[np.ndarray, dict]]:
        sets = [pairs_of(self._design, name) for name in self._design.materials.contrasts]
        self.run([self._unit(f"pairs/{x.name}", x, self._design.reference, layers, {}, False) for x in sets])
        return {pairs.name: direction_from_pairs(self._job, pairs) for pairs in sets}

    def replay(self, collection: str, author: Rung, rung: Rung, layers: Sequence[int], directions: Directions) -> Unit:
        name, source = f"{collection}.{author.name}", f"samples/{collection}/{author.name}"
        corpus = corpus_of(name, content_of(self._job, source), partial(samples_of, self._job, collection, author.name))
        return self._unit(f"activations/{name}/{rung.name}", corpus, rung, layers, directions, self._compiled)

    def noise_floor(self, layer: int) -> list[Unit]:
        reference, wanted = self._design.reference, self._design.spec.noise_samples
        if not wanted or reference.dtype == "float32":
            return []

        def few() -> list[Sample]:
            samples = list(samples_of(self._job, "mode-c", reference.name))
            return samples[:: -(-len(samples) // wanted)]

        source = fingerprint([content_of(self._job, f"samples/mode-c/{reference.name}"), wanted])
        exact = replace(reference, name="fp32", dtype="float32")
        unit = self._unit(f"activations/{NOISE}/fp32", corpus_of(NOISE, source, few), exact, [layer], {}, False)
        held = self._weights(reference)
        return [replace(unit, task=replace(unit.task, weights=replace(held, rung=exact)))]

    def run(self, units: Sequence[Unit]) -> None:
        self._job.admit(units)
        for unit in units:
            self._job.publish(unit.name, unit.task.task.layout.frame())
        self._job.run(units)

    def _unit(
        self, name: str, corpus: Transcripts, rung: Rung, layers: Sequence[int], directions: Directions, compiled: bool
    ) -> Unit:
        identity = self._design.subject.tokens_identity(corpus)
        discard_if_stale(self._job, corpus.prefix, identity, TRANSCRIPTS)
        self._job.check(corpus.prefix, identity)
        self._replays.stage(corpus)
        projected = {key: fingerprint(digest(vectors.tobytes())) for key, vectors in directions.items()}
        unit = self._replays.unit(name, corpus, rung, layers, axis=list(directions), projected=projected)
        discard_if_stale(self._job, name, dict(unit.identity), TRANSCRIPTS)
        task = replace(unit.task, directions=dict(enumerate(directions.values())), compiled=compiled)
        return replace(unit, task=Capture(task, self._weights(rung)), group=f"capture {rung.name}")


def corpus_of(name: str, content: str, samples: Callable[[], Iterable[Sample]]) -> Transcripts:
    def read() -> Iterator[Conversation]:
        return (Conversation(name, x.id, x.item, str(x.sample), x.messages, x.tools, None) for x in samples())

    return Transcripts(name, name, content, read)


def pairs_of(design: Design, name: str) -> Transcripts:
    path = design.spec.contrasts[name]

    def conversation(item: Item) -> Conversation:
        pair, pole, tools = item.tags["pair"], item.tags["pole"].lower(), list(item.tools or ())
        return Conversation(str(path), item.id, pair, pole, list(item.script), tools or None, None)

    return Transcripts(
        name, str(path), file_digest(path), lambda: map(conversation, design.materials.contrasts[name]), True
    )
