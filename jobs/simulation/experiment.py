"""A config with its code: what each cell's task and identity are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...cluster.storage import digest
from ...sim.catalog import BUILT_INS
from ...sim.streams import stream_key
from ..specs import load_spec
from .bundle import bundle
from .cells import Cell, Grid
from .worker import Task

ENGINE = 1  # raise it whenever a seed would give other numbers


@dataclass(frozen=True)
class Experiment:
    spec: Grid
    config: Path = Path()
    files: Mapping[str, bytes] = field(default_factory=dict)  # a user's code; not needed to read stored results
    checksums: Mapping[str, str] = field(default_factory=dict)
    prefix: str = ""  # of its units' names, where several experiments share a folder

    @cached_property
    def model(self) -> str:
        """A built-in's name, or FILE:FUNCTION without the file's folder."""
        if self.spec.model in BUILT_INS:
            return self.spec.model
        file, function = _split(self.spec.model)
        return f"{file.name}:{function}"

    def task(self, cell: Cell) -> Task:
        key = stream_key(self.spec.seed, cell.parameters)
        parameters = cell.parameters if self.model in BUILT_INS else cell.given
        return Task(self.model, self.checksums, parameters, key, self.spec.batch_size)

    def identity(self, cell: Cell) -> dict[str, Any]:
        built_in = BUILT_INS.get(self.model)
        return {
            "model": self.model,
            "seed": self.spec.seed,
            "parameters": cell.parameters,
            "simulation_version": [ENGINE, built_in and built_in.version],
            "batch_size": self.spec.batch_size,
        } | {f"file:{name}": checksum for name, checksum in self.checksums.items()}


def load_experiment(config: Path, prefix: str = "") -> Experiment:
    spec = load_spec(config, Grid)
    if spec.model in BUILT_INS:
        return Experiment(spec, config, prefix=prefix)
    files = bundle(config, config.parent / _split(spec.model)[0], spec.files)
    return Experiment(spec, config, files, {name: digest(data) for name, data in files.items()}, prefix)


def _split(model: str) -> tuple[Path, str]:
    file, _, function = (f"{model}:simulate" if model.endswith(".py") else model).rpartition(":")
    return Path(file).expanduser(), function
