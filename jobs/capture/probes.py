"""A capture's probes: trained on the reference's final turns, and applied unchanged to every rung's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...stats import probe_transfer as stats
from ...stats.holm import holm_of
from ..analyses.ladder.plan import LadderPlan
from ..analyses.ladder.vectors import Vectors
from ..stages.activations import Run
from .measures import final_vectors
from .probe_items import probe_items
from .probe_targets import CORPUS, Target, probed_label, targets
from .spec import ProbeSpec

Row = dict[str, Any]


@dataclass(frozen=True)
class _Trained:
    row: Row
    labelled: np.ndarray  # which final turns
    fit: stats.CrossFit
    logits: dict[str, np.ndarray]  # by rung


class Probes:
    """`rows` are the probes at the reference, and `transfers` each of them on each other rung."""

    def __init__(self, run: Run, plan: LadderPlan, confirmatory: bool) -> None:
        self._run = run
        self._plan = plan
        self._stores = {corpus: run.activations(corpus) for corpus in run.corpora}
        self._reference = self._vectors(run.rungs[0])
        self._items = probe_items(run, self._reference.items)
        self.rows: list[Row] = []
        self._trained: list[_Trained] = []
        self._train(list(self._wanted()))
        for rung in run.rungs:
            self._apply(rung)
        self._test_fits()
        self.transfers = self._test_transfers(confirmatory)

    @property
    def logits(self) -> pd.DataFrame:
        """Of each labelled conversation on each rung, from the probe that never saw its item."""
        parts = [pd.DataFrame(columns=["probe", "layer", "rung", "item", "sample", "fold", "positive", "logit"])]
        for trained in self._trained:
            named = {
                "item": self._reference.items[trained.labelled],
                "sample": self._reference.samples[trained.labelled],
            }
            rows = {**named, "fold": trained.fit.folds, "positive": trained.fit.labels}
            for rung, logits in trained.logits.items():
                probe = {"probe": trained.row["probe"], "layer": trained.row["layer"], "rung": rung}
                parts.append(pd.DataFrame(probe | rows | {"logit": logits}))
        return pd.concat(parts[1:] or parts, ignore_index=True)

    def _wanted(self) -> Iterator[tuple[Row, Target]]:
        """Adds a row for each probe and layer, and gives those that have two classes."""
        for name, stated in self._run.description["probes"].items():
            spec = ProbeSpec.model_validate(stated)
            blank = dict.fromkeys(
                ["positive", "items", "positives", *stats.Fit.__dataclass_fields__, "p_holm", "reason"]
            )
            try:
                found = targets(name, spec, self._values(spec.label))
            except ValueError as error:  # the label is a score, which could not be checked before the run
                failed = {"probe": name, "label": spec.label, "layer": stated["layers"][0], "works": False}
                self.rows.append(failed | blank | {"reason": str(error)})
                continue
            for target in found:
                for layer in stated["layers"]:
                    row = {"probe": target.name, "label": spec.label, "layer": layer, "works": False, **blank}
                    self.rows.append(row | {"positive": target.positive})
                    yield self.rows[-1], target

    def _values(self, label: str) -> list[Any]:
        names = sorted({str(name) for store in self._stores.values() for name in store.coords})
        name = probed_label(label, names)
        values = []
        for corpus, store in self._stores.items():
            final = store.final.values
            own = store[name].values[final].tolist() if name in store.coords else None
            values += own or [corpus if name == CORPUS else ""] * int(final.sum())
        return values

    def _train(self, wanted: list[tuple[Row, Target]]) -> None:
        for layer in dict.fromkeys(row["layer"] for row, _ in wanted):
            vectors = self._at(self._reference, layer)
            for row, target in (entry for entry in wanted if entry[0]["layer"] == layer):
                labelled = ~np.isnan(target.classes)
                labels = target.classes[labelled] > 0
                items = self._items[labelled]
                row |= {"items": len({*items}), "positives": len({*items[labels]})}
                if fit := stats.cross_fit(vectors[labelled], labels, items):
                    self._trained.append(_Trained(row, labelled, fit, {}))
                else:
                    row["reason"] = f"each class needs {stats.FEWEST_ITEMS} items or more"

    def _apply(self, rung: str) -> None:
        """A layer at a time, so that memory holds one vector for each conversation."""
        stored = self._vectors(rung)
        for layer in dict.fromkeys(trained.row["layer"] for trained in self._trained):
            vectors = self._at(stored, layer)
            for trained in (trained for trained in self._trained if trained.row["layer"] == layer):
                trained.logits[rung] = trained.fit.logits(vectors[trained.labelled])

    def _test_fits(self) -> None:
        for trained in self._trained:
            trained.row.update(vars(stats.fit_at_reference(trained.fit, trained.logits[self._run.rungs[0]])))
        for place, p_holm in holm_of({place: x.row["p"] for place, x in enumerate(self._trained)}).items():
            row = self._trained[place].row
            row |= {"p_holm": float(p_holm), "works": bool(p_holm < self._plan.alpha)}
            row["reason"] = None if row["works"] else "it was not shown to beat chance at the reference"

    def _test_transfers(self, confirmatory: bool) -> list[Row]:
        """The family is every probe that works, on every rung that is not degraded."""
        plan = self._plan
        reference, *others = self._run.rungs
        rows = []
        family = {}
        for trained in self._trained:
            for rung in others:
                found = stats.transfer(
                    trained.fit, trained.logits[reference], trained.logits[rung], plan.resamples, plan.seed
                )
                degraded = rung in plan.degraded
                reason = trained.row["reason"] or ("the rung is degraded" if degraded else None)
                reason = reason or (None if confirmatory else "the run is not finished")
                if not reason:
                    family[len(rows)] = found
                row = {"probe": trained.row["probe"], "layer": trained.row["layer"], "rung": rung, "degraded": degraded}
                row |= vars(found) | {"p_at_floor": found.p <= 1 / (plan.resamples + 1)}
                rows.append(row | {"p_holm": None, "verdict": None, "reason": reason})
        for place, verdict in stats.transfer_verdicts(family, plan.alpha).items():
            rows[place] |= vars(verdict)
        return rows

    def _vectors(self, rung: str) -> Vectors:
        run = self._run
        return Vectors.joined([final_vectors(run, corpus, run.activations(corpus, rung)) for corpus in run.corpora])

    def _at(self, vectors: Vectors, layer: int) -> np.ndarray:
        return np.concatenate(list(vectors.at([self._run.layers.index(layer)])))[:, 0]
