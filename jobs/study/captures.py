"""The units in which a study's transcripts are replayed.

pairs/NAME                              a contrast set, on the reference
activations/COLLECTION.AUTHOR/RUNG      the samples that the rung AUTHOR generated, as RUNG reads them
activations/noise-floor/fp32            a few of the reference's Mode C samples, in float32
activations/bail-noise-floor/fp32       a few of its graded bail samples of Study 1, likewise
placebos/COLLECTION.AUTHOR/REFERENCE/RUNG/N    the same samples as RUNG's placebo reads them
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
from ..capture.checks import has_floor, placebo_rungs
from ..capture.excerpts import Excerpt
from ..capture.replays import Replays, direction_from_pairs
from ..capture.subject import Transcripts, file_digest
from ..capture.transcripts import Conversation
from ..format1.study import has_floor_of_single_samples
from .design import Design
from .items import Item
from .sizes import Sizes
from .stored import content_of, samples_of
from .talks import discard_if_stale
from .tasks import Capture, Weights

NOISE = "noise-floor"
BAIL_NOISE = "bail-noise-floor"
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
        corpus = self._corpus(collection, author)
        return self._unit(f"activations/{corpus.name}/{rung.name}", corpus, rung, layers, directions, self._compiled)

    def floors(self, layer: int) -> tuple[list[str], list[Unit]]:
        """The names of the floors, and the units of those that are not kept as an earlier release stored them."""
        design = self._design
        most = design.spec.noise_samples
        if not most or not has_floor(design.subject):
            return [], []
        graded = {item.id for item in design.materials.items.values() if item.graded_bail}
        names = []
        units = []
        for corpus, collection, items in ((NOISE, "mode-c", None), (BAIL_NOISE, "study1", graded)):
            name = f"activations/{corpus}/fp32"
            source = self._corpus(collection, design.reference)
            if has_floor_of_single_samples(self._job, name, source.digest, most):
                names.append(name)
                continue
            excerpt = Excerpt({source.prefix: self._staged(source).about}, final_only=False, most=most, items=items)
            if staged := self._replays.excerpt(excerpt):
                unit = self._replays.floor(name, staged, [layer])
                if (stored := self._job.unit(name)) and stored.differences(unit.identity):
                    self._job.discard(name)  # its samples were drawn again, or `noise_samples` has changed
                names.append(name)
                units.append(self._on_weights(unit, design.reference))
        return names, units

    def placebos(self, rungs: Sequence[Rung], layer: int) -> dict[tuple[str, str], list[Unit]]:
        """By corpus and rung: Mode A's Mode C samples, and the rung's own of Modes B and C."""
        found = {}
        for rung in (rung for rung in placebo_rungs(self._design.subject) if rung in rungs):
            for collection, author in (("mode-c", self._design.reference), ("mode-c", rung), ("study1", rung)):
                corpus = self._corpus(collection, author)
                units = self._replays.placebos(corpus.name, self._staged(corpus), rung, [layer], self._compiled)
                for unit in units:
                    discard_if_stale(self._job, unit.name, dict(unit.identity), TRANSCRIPTS)
                found[corpus.name, rung.name] = units
        return found

    def run(self, units: Sequence[Unit]) -> None:
        self._job.admit(units)
        tasks = {unit.name: unit.task.task if isinstance(unit.task, Capture) else unit.task for unit in units}
        self._replays.publish_frames({name: task.layout for name, task in tasks.items()})
        self._job.run(units)

    def _corpus(self, collection: str, author: Rung) -> Transcripts:
        content = content_of(self._job, f"samples/{collection}/{author.name}")
        samples = partial(samples_of, self._job, collection, author.name)
        return corpus_of(f"{collection}.{author.name}", content, samples)

    def _staged(self, corpus: Transcripts) -> Unit:
        identity = self._design.subject.tokens_identity(corpus)
        discard_if_stale(self._job, corpus.prefix, identity, TRANSCRIPTS)
        self._job.check(corpus.prefix, identity)
        self._replays.stage(corpus)
        return self._replays.staged(corpus)

    def _unit(
        self, name: str, corpus: Transcripts, rung: Rung, layers: Sequence[int], directions: Directions, compiled: bool
    ) -> Unit:
        projected = {key: fingerprint(digest(vectors.tobytes())) for key, vectors in directions.items()}
        unit = self._replays.unit(name, self._staged(corpus), rung, layers, axis=list(directions), projected=projected)
        discard_if_stale(self._job, name, dict(unit.identity), TRANSCRIPTS)
        task = replace(unit.task, directions=dict(enumerate(directions.values())), compiled=compiled)
        return self._on_weights(replace(unit, task=task), rung)

    def _on_weights(self, unit: Unit, rung: Rung) -> Unit:
        return replace(unit, task=Capture(unit.task, self._weights(rung)), group=f"capture {rung.name}")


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
