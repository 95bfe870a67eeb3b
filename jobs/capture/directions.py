"""A capture's directions: those that its stores are projected on, and those along which its rungs steer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...capture import directions
from ...capture.transcripts import Transcripts
from ...cluster.errors import InputError
from ...cluster.job import Job
from ...cluster.storage import fingerprint
from ...cluster.units import Identity, Output, Shard, Unit
from ..inputs.files import file_digest
from ..stages.capture import CaptureRequest, CaptureStage, direction_from_pairs
from .config import CaptureConfig


@dataclass(frozen=True)
class _Direction:
    name: str
    layers: Sequence[int]
    unit: Unit
    pairs: CaptureRequest | None


class DirectionUnits:
    """Creating one checks them against the folder, and lets the subject name its steered rungs. It writes nothing."""

    def __init__(
        self,
        config: CaptureConfig,
        job: Job,
        capture: CaptureStage,
        request: Callable[[str, Transcripts], CaptureRequest],
    ) -> None:
        """`request` is for a unit of this name, that replays these pairs through the reference."""
        self._config = config
        self._job = job
        self._capture = capture
        self._request = request
        self._projected = self._at_captured_layers()
        self._steered = [self._at(name, [layer], f"@{layer}") for name, layer in config.steered_apart]
        every = [*self._projected, *self._steered]
        self.requests = [direction.pairs for direction in every if direction.pairs]
        for pairs in self.requests:
            job.check(pairs.name, capture.identity(pairs))
        for direction in every:
            job.check(direction.unit.name, direction.unit.identity)
        self.fingerprints = {x.name: job.fingerprint(x.unit.name, x.unit.identity) for x in self._projected}
        self.vectors: dict[str, np.ndarray] = {}  # which `run` fills, once the pairs are captured
        for name, layer in config.steered:
            unit = self._holding(name, layer).unit
            config.subject.identify_direction(name, layer, fingerprint(job.fingerprint(unit.name, unit.identity)))

    def run(self) -> None:
        """Once `requests` are admitted."""
        self._capture.run(self.requests)
        self.vectors |= {direction.name: self._stored(direction) for direction in self._projected}
        for name, layer in self._config.steered:
            direction = self._holding(name, layer)
            self._config.subject.bind_direction(name, layer, self._stored(direction)[direction.layers.index(layer)])

    def _holding(self, name: str, layer: int) -> _Direction:
        return next(x for x in (*self._projected, *self._steered) if x.name == name and layer in x.layers)

    def _at_captured_layers(self) -> list[_Direction]:
        """The folder's directions in their stored order, then the new ones. One that left the config stays."""
        layers = self._config.layers
        stored = [unit for unit in self._job.units("directions/") if self._job.started(unit.name)]
        found = {}
        for unit in sorted(stored, key=lambda unit: unit.about["place"]):
            name = unit.name.removeprefix("directions/")
            found[name] = _Direction(name, layers, Unit(unit.name, unit.identity, 1, 1), None)
        found |= {name: self._at(name, layers) for name in self._config.spec.directions}
        return [replace(x, unit=replace(x.unit, about={"place": place})) for place, x in enumerate(found.values())]

    def _at(self, name: str, layers: Sequence[int], suffix: str = "") -> _Direction:
        """One at a layer that is only steered has a `suffix`."""
        config = self._config
        pairs = None
        identity: Identity
        if name in config.pairs:
            pairs = replace(self._request(f"pairs/{name}{suffix}", config.pairs[name]), layers=layers)
            identity = self._capture.identity(pairs)
        else:
            identity = {"direction_file": file_digest(config.spec.directions[name].file), "layers": layers}
        unit = Unit(f"steering/{name}{suffix}" if suffix else f"directions/{name}", identity, 1, 1)
        return _Direction(name, layers, unit, pairs)

    def _stored(self, direction: _Direction) -> np.ndarray:
        """One that left the config cannot be made again."""
        job = self._job
        name = direction.name
        unit = direction.unit
        if name in self._config.spec.directions:
            job.keep(unit, partial(self._compute, direction))
        elif (stored := job.unit(unit.name)) is None or any(damage for _, damage in job.audit(stored)):
            raise InputError(
                f"{self._config.subject.config}: the stored direction '{name}' is damaged; list it again to mend it"
            )
        return directions.decode(name, direction.layers, job.read(f"{unit.name}.safetensors"))

    def _compute(self, direction: _Direction, _shard: Shard) -> Output:
        name = direction.name
        if direction.pairs:
            vectors, facts = direction_from_pairs(self._job, self._config.pairs[name], direction.pairs.name)
        else:
            vectors = self._config.given_direction(name, direction.layers)
            facts = {}
        return Output({f"{direction.unit.name}.safetensors": directions.encode(name, direction.layers, vectors)}, facts)


def check_given_directions(config: CaptureConfig, is_stored: Callable[[str], bool] = lambda _unit: False) -> None:
    """Reads each file of tensors, unless its unit is stored."""
    wanted = [(f"directions/{name}", name, config.layers) for name in config.spec.directions]
    wanted += [(f"steering/{name}@{layer}", name, [layer]) for name, layer in config.steered_apart]
    for unit, name, layers in wanted:
        if name not in config.pairs and not is_stored(unit):
            config.given_direction(name, layers)
