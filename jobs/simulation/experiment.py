"""A config with its code: what each cell's task and identity are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...cluster.storage import digest
from ...sim.catalog import BUILT_INS
from ...sim.streams import stream_key
from ...sim.task import CellTask, Inputs
from ...sim.user_model.globs import is_skipped
from ...sim.user_model.inputs import contents, entries, fingerprint_of, is_shipped
from ..inputs.specs import load_spec
from .cells import Cell, Grid
from .model_files import config_name, data_files, model_files

ENGINE = 1  # raise it whenever a seed would give other numbers


@dataclass(frozen=True)
class Experiment:
    spec: Grid
    config: Path = Path()
    files: Mapping[str, bytes] = field(default_factory=dict)  # a user's code; not needed to read stored results
    checksums: Mapping[str, str] = field(default_factory=dict)
    prefix: str = ""  # of its units' names, where several experiments share a folder
    inputs: Inputs = field(default_factory=dict)  # what the model has been seen to read besides
    finished: bool = False  # read back from a run, whose units stand whatever the model's code is now
    function: Mapping[str, str] = field(default_factory=dict)  # digests of a model that was given as an object

    @cached_property
    def model(self) -> str:
        """A built-in's name, or FILE:FUNCTION without the file's folder."""
        if self.spec.model in BUILT_INS:
            return self.spec.model
        file, function = _split(self.spec.model)
        return f"{file.name}:{function}"

    @cached_property
    def shipped(self) -> dict[str, bytes]:
        """The files that travel to the workers: those of the config, and those that the model sought beside itself."""
        shipped = {}
        for key in filter(is_shipped, self.inputs):
            shipped |= contents(entries(key, self._folder, self._config))
        return dict(sorted({**shipped, **self.files}.items()))

    @cached_property
    def shipped_checksums(self) -> dict[str, str]:
        return {name: self.checksums.get(name) or digest(data) for name, data in self.shipped.items()}

    def unshipped(self) -> dict[str, bytes]:
        """The data in the model's folder that would not travel. A function that is an object has no such folder."""
        if self.function:
            return {}
        return data_files(self._folder, lambda name: name in self.shipped or self.skips(name))

    def fingerprint_of(self, key: str) -> str:
        """Of an input, as it is now."""
        return fingerprint_of(key, self._folder, self._config)

    def skips(self, name: str) -> bool:
        """Whether wildcards pass over this file of the model's folder."""
        return name == self._config or is_skipped(self._folder / name, self._folder, self._folder)

    def task(self, cell: Cell) -> CellTask:
        key = stream_key(self.spec.seed, {} if self.spec.common_random_numbers else cell.parameters)
        if self.model in BUILT_INS:
            return CellTask(self.model, {}, cell.parameters, key, self.spec.batch_size)
        return CellTask(
            self.model,
            self.shipped_checksums,
            cell.given,
            key,
            self.spec.batch_size,
            cell=cell.name,
            folder=str(self._folder),
            config=self._config,
            patterns=self.spec.files,
            inputs=self.inputs,
        )

    def identity(self, cell: Cell) -> dict[str, Any]:
        """A user's model has `arguments` too, which the cache adds, since they depend on its signature."""
        built_in = BUILT_INS.get(self.model)
        identity = {
            "model": self.model,
            "seed": self.spec.seed,
            "parameters": cell.parameters,
            "simulation_version": [ENGINE, built_in and built_in.version],
            "batch_size": self.spec.batch_size,
        }
        if self.spec.common_random_numbers:
            identity["common_random_numbers"] = True
        return identity | {f"file:{name}": checksum for name, checksum in self.checksums.items()} | dict(self.function)

    @cached_property
    def _folder(self) -> Path:
        return (self.config.parent / _split(self.spec.model)[0]).parent.resolve()

    @cached_property
    def _config(self) -> str:
        return config_name(self.config, self._folder)


def load_experiment(config: Path, prefix: str = "") -> Experiment:
    spec = load_spec(config, Grid)
    if spec.model in BUILT_INS:
        return Experiment(spec, config, prefix=prefix)
    files = model_files(config, config.parent / _split(spec.model)[0], spec.files)
    return Experiment(spec, config, files, {name: digest(data) for name, data in files.items()}, prefix)


def _split(model: str) -> tuple[Path, str]:
    file, _, function = (f"{model}:simulate" if model.endswith(".py") else model).rpartition(":")
    return Path(file).expanduser(), function
