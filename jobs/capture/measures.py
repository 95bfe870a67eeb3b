"""A capture's measures, of its final turns and of each rung's replies, and the vectors that projections come from."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ...capture.token_choices import TURN_OUTPUTS
from ..analyses.ladder.analysis import KEY
from ..analyses.ladder.directions import Directions
from ..analyses.ladder.plan import LadderPlan
from ..analyses.ladder.vectors import Vectors
from ..stages.activations import Run


class Measures:
    """Of the whole run, and of each corpus alone. An item that two corpora name is one item."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._named = run.description["measures"]
        self._rungs: dict[str, dict[str, Vectors]] = {corpus: {} for corpus in run.corpora}
        self.by_corpus = {corpus: _sorted([*self._read(corpus), *self._behaviour(corpus)]) for corpus in run.corpora}
        self.table = _sorted(self.by_corpus.values())

    def planned(self, plan: LadderPlan) -> pd.DataFrame:
        """Without the outputs that the plan does not test, which have tables of their own."""
        unused = {*TURN_OUTPUTS} - {*self._named} - {endpoint.measure for endpoint in plan.endpoints.values()}
        return pd.DataFrame(self.table[~self.table["measure"].isin(list(unused))])

    def directions(self, corpora: Iterable[str]) -> list[Directions]:
        """The floor is always the whole run's, since its subsample is too small to divide."""
        run = self._run
        corpora = list(corpora)
        if not self._named:
            return []
        rungs = {rung: Vectors.joined([self._rungs[corpus][rung] for corpus in corpora]) for rung in run.rungs}
        placebos = {}
        for rung in run.rungs[1:]:
            by_corpus = [
                [final_vectors(run, corpus, store) for store in run.placebos(corpus, rung)] for corpus in corpora
            ]
            placebos[rung] = [Vectors.joined(parts) for parts in zip(*by_corpus, strict=False)]
        return [Directions(self._directions, rungs, self._float32, placebos)]

    @cached_property
    def _directions(self) -> dict[str, tuple[int, np.ndarray]]:
        run = self._run
        found = {}
        vectors = {name: run.direction(name).values for name in run.description["directions"]}
        for measure, (direction, layer) in self._named.items():
            place = run.layers.index(layer)
            found[measure] = place, vectors[direction][place]
        return found

    @cached_property
    def _float32(self) -> tuple[Vectors, Vectors] | None:
        stores = {corpus: self._run.float32(corpus) for corpus in self._run.corpora}
        exact = {
            corpus: final_vectors(self._run, corpus, store) for corpus, store in stores.items() if store is not None
        }
        if not exact:
            return None
        reference = [self._rungs[corpus][self._run.rungs[0]].among(own) for corpus, own in exact.items()]
        return Vectors.joined(reference), Vectors.joined(list(exact.values()))

    def _read(self, corpus: str) -> Iterator[pd.DataFrame]:
        outputs = TURN_OUTPUTS if self._run.description.get("outputs") else ()
        for rung in self._run.rungs if self._named or outputs else ():
            store = self._run.activations(corpus, rung)
            vectors = self._rungs[corpus][rung] = final_vectors(self._run, corpus, store)
            by_turn = {name: store[name].values for name in outputs}
            if self._named:
                projection = store.projection.values
                places = {name: place for place, name in enumerate(store.direction.values)}
                for measure, (direction, layer) in self._named.items():
                    by_turn[measure] = projection[:, self._run.layers.index(layer), places[direction]]
            table = pd.DataFrame(
                {
                    "rung": rung,
                    "item": np.tile(vectors.items, len(by_turn)),
                    "sample": np.tile(vectors.samples, len(by_turn)),
                    "measure": np.repeat(list(by_turn), len(vectors.items)),
                    "value": np.stack(list(by_turn.values()), dtype=float)[:, store.final.values].ravel(),
                }
            )
            is_unscored = table["measure"].isin(outputs) & table["value"].isna()  # a text of one token has no outputs
            yield table.loc[~is_unscored]

    def _behaviour(self, corpus: str) -> Iterator[pd.DataFrame]:
        run = self._run
        units = run.description.get("replies", {}).get("units", {}).get(corpus)
        for rung in run.rungs if units else ():
            rows = json.loads(run.folder.read(f"behaviour/{corpus}/{rung}.json"))
            table = pd.DataFrame(rows, columns=["item", "sample", "measure", "value"])
            yield table.assign(rung=rung, sample=_prefix(run, corpus) + table["sample"])


def final_vectors(run: Run, corpus: str, store: xr.Dataset) -> Vectors:
    """In the pooling that is measured."""
    final = store.final.values
    vectors = store[run.measured]
    step = vectors.encoding["chunks"][0]
    sample = pd.Series(store["sample"].values[final].astype(object))

    def blocks() -> Iterator[np.ndarray]:
        for rows in (slice(start, start + step) for start in range(0, len(final), step)):
            if final[rows].any():
                yield vectors[rows].values[final[rows]]

    samples = _prefix(run, corpus) + sample.replace("", "#1")
    return Vectors(item_names(run, corpus, store)[final], samples.to_numpy(object), blocks)


def item_names(run: Run, corpus: str, store: xr.Dataset) -> np.ndarray:
    """Of each turn. A conversation without an item is one of its own, whatever ids other corpora have."""
    item, sample = (pd.Series(store[label].values.astype(object)) for label in ("item", "sample"))
    return item.where(sample != "", _prefix(run, corpus) + item).to_numpy(object)


def _prefix(run: Run, corpus: str) -> str:
    return f"{corpus}/" if len(run.corpora) > 1 else ""


def _sorted(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat([pd.DataFrame(columns=[*KEY, "value"]), *parts]).astype({"value": float})
    return table.sort_values(KEY, ignore_index=True)
