"""A capture run's stores, opened lazily as labelled arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from zarr.storage import ObjectStore

from ...capture import directions
from ...capture.token_choices import TURN_OUTPUTS, array_name
from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.messages import hint, listed
from ...cluster.storage import StorageError
from .checks import missing_floor
from .stored import read_metadata

DESCRIPTIONS = {"capture": "sweep", "study": "study"}


def open_store(folder: Folder, name: str, group: str = "") -> xr.Dataset:
    store: Any = ObjectStore(folder.store.objects, read_only=True)
    opened = xr.open_zarr(store, group=f"{name}.zarr/{group}", consolidated=False, chunks=None, zarr_format=3)
    measures = (*TURN_OUTPUTS, "reference_nll")
    labels = [name for name, array in opened.data_vars.items() if array.dims == ("turn",) and name not in measures]
    return opened.set_coords([*labels, *(name for name in ("turn_index", "position", "token_id") if name in opened)])


@dataclass(frozen=True)
class Run:
    """`corpus` may be left out when the run has one, and `rung` means the corpus's first if left out."""

    folder: Folder
    description: dict[str, Any]

    def __repr__(self) -> str:
        return f"Run({str(self.folder.store)!r}, corpora={self.corpora}, rungs={self.rungs}, layers={self.layers})"

    @property
    def corpora(self) -> list[str]:
        return list(self.description["corpora"])

    @property
    def rungs(self) -> list[str]:
        return list(self.description["rungs"])

    @property
    def layers(self) -> list[int]:
        return self.description["layers"]

    @property
    def measured(self) -> str:
        """The array of a store that directions, measures and shifts use."""
        return array_name(self.description.get("measure_pooling", "mean"))

    @property
    def results(self) -> dict[str, Any]:
        return json.loads(self.folder.read("results.json"))

    def activations(self, corpus: str | None = None, rung: str | None = None, site: str = "residual") -> xr.Dataset:
        """Each pooling by turn, and where captured `projection`, `kl`, `flip` and `nll`. Nothing is read yet."""
        name = self._name(corpus, rung)
        store = open_store(self.folder, name)
        if _choice("site", site, ["residual", *self.description.get("sites", ())]) != "residual":
            labels = {label: array.variable for label, array in store.coords.items() if label != "direction"}
            return open_store(self.folder, name, site).assign_coords(labels)
        # Once the config has dropped `outputs`, they may be unfinished or against another reference.
        return store if self.description.get("outputs") else store.drop_vars(TURN_OUTPUTS, errors="ignore")

    def token_outputs(self, corpus: str | None = None, rung: str | None = None) -> xr.Dataset:
        """`kl`, `nll`, `flip` and the rung's `top_token` for every span token that has a position before it."""
        return self._series(self._name(corpus, rung), "token_outputs", "outputs")

    def token_shifts(self, corpus: str | None = None, rung: str | None = None) -> xr.Dataset:
        """`shift` at each layer, for a sample of those tokens."""
        return self._series(self._name(corpus, rung), "token_shifts", "outputs")

    def scan(self, corpus: str | None = None) -> xr.Dataset:
        """`kl`, `flip`, `nll` and `shift` by turn and part, and `reference_nll` by turn."""
        if not self.description.get("scan"):
            raise InputError(f"{self.folder.store} has no scan; it needs `scan` in the config")
        unit = self.description["scan"]["units"][self._corpus(corpus)]
        self._require_store([unit])
        return open_store(self.folder, unit)

    def token_projections(self, corpus: str | None = None, rung: str | None = None) -> xr.Dataset:
        """`projection` for each span token of a fixed 5% of conversations. `turn_index` is a row of `activations`."""
        return self._series(self._name(corpus, rung), "token_projections", "directions")

    def token_vectors(self, corpus: str | None = None, rung: str | None = None) -> xr.Dataset:
        """`vector` for each span token of the conversations that the config's `token_vectors` chose."""
        return self._series(self._name(corpus, rung), "token_vectors", "token_vectors")

    def float32(self, corpus: str | None = None) -> xr.Dataset | None:
        """The floor: `pooled` of the reference in float32, for the final turns of a few of this corpus's conversations.

        None if the run has no finished floor, or so many corpora that it has none of this one's.
        """
        corpus = self._corpus(corpus)
        floor = self.description.get("float32")
        if not floor or not range(*floor["rows"][corpus]) or not self.is_finished([floor["unit"]]):
            return None
        return open_store(self.folder, floor["unit"]).isel(turn=slice(*floor["rows"][corpus]))

    def placebos(self, corpus: str | None = None, rung: str | None = None) -> list[xr.Dataset]:
        """`pooled` of each of a rung's placebos, for final turns (in a study, all). Empty unless all are finished."""
        corpus = self._corpus(corpus)
        units = self.description.get("placebo_units", {}).get(corpus, {}).get(_choice("rung", rung, self.rungs), [])
        return [open_store(self.folder, unit) for unit in units] if self.is_finished(units) else []

    def missing_checks(self) -> list[str]:
        """A sentence each for the floor, the placebos and the scan, if they were asked for and are not finished."""
        sentences = []
        floor = self.description.get("float32")
        if floor and not self.is_finished([floor["unit"]]):
            sentences.append(missing_floor(self.folder, floor["unit"]))
        by_corpus = self.description.get("placebo_units", {}).values()
        lacking = {rung: None for rungs in by_corpus for rung, units in rungs.items() if not self.is_finished(units)}
        if lacking:
            sentences.append(f"The placebos of {listed(lacking)} are not finished, and are left out.")
        scan = self.description.get("scan")
        if scan and not self.is_finished(list(scan["units"].values())):
            sentences.append("The scan is not finished, and is left out.")
        return sentences

    def direction(self, name: str) -> xr.DataArray:
        """A direction's unit vector at each layer."""
        data = self.folder.read(f"directions/{_choice('direction', name, self.description['directions'])}.safetensors")
        vectors = directions.decode(name, self.layers, data)
        return xr.DataArray(vectors, dims=("layer", "hidden"), coords={"layer": self.layers}, name=name)

    def require_finished(self) -> None:
        """Of the rungs. A floor or a placebo that is not finished reads as absent."""
        for corpus in self.description["corpora"].values():
            for units in corpus["units"].values():
                self._require_store(units)

    def is_finished(self, units: Sequence[str]) -> bool:
        """Whether the store of each of these units is whole."""
        try:
            for unit in units:
                self._require_store([unit])
        except StorageError:
            raise
        except WorkFailed:
            return False
        return True

    def _require_store(self, units: Sequence[str]) -> None:
        """A missing chunk would read as NaN, so every receipt and every chunk that it names must be there."""
        present = {entry.key for entry in self.folder.store.list(f"{units[0]}.zarr")}
        missing = (
            f"{key} is missing"
            for unit in units
            for _, receipt in self.folder.receipts(unit)
            for key in receipt.files.keys() - present
            if key.startswith(f"{units[0]}.zarr/")
        )
        for problem in (*missing, *self.folder.published_damage(units[0])):
            raise self.folder.not_finished(problem)

    def _corpus(self, corpus: str | None) -> str:
        return _choice("corpus", self.corpora[0] if corpus is None and len(self.corpora) == 1 else corpus, self.corpora)

    def _name(self, corpus: str | None, rung: str | None) -> str:
        corpus = self._corpus(corpus)
        rungs = list(self.description["corpora"][corpus]["units"])
        return f"activations/{corpus}/{_choice('rung', rung or rungs[0], rungs)}"

    def _series(self, name: str, group: str, key: str) -> xr.Dataset:
        dropped = key == "outputs" and not self.description.get(key)
        if dropped or not self.folder.store.holds(f"{name}.zarr/{group}"):
            raise InputError(f"{self.folder.store} has no {group}; they need `{key}` in the config")
        series = open_store(self.folder, name, group)
        return series.isel(token=np.flatnonzero(series.turn_index.values >= 0))  # each shard ends in unused rows


def open_run(out: str | Path, *, allow_unfinished: bool = False) -> Run:
    """Open a capture run or a study. An unfinished one raises WorkFailed unless allowed; missing rows are NaN."""
    folder = Folder(out)
    if (kind := folder.require_run()) not in DESCRIPTIONS:
        raise InputError(f"{out} holds a {kind} run, which has no activations; read its results.json")
    run = Run(folder, read_metadata(folder, DESCRIPTIONS[kind]))
    if not allow_unfinished:
        run.require_finished()
    return run


def _choice(what: str, given: str | None, known: list[str]) -> str:
    if given is None or given not in known:
        raise InputError(f"this run has no {what} {given!r}; {hint(given, known)}")
    return given
