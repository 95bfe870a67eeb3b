"""Training and testing a probe on labelled samples, with every third item held out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .probes import Probe, auroc, fit_probe

HELD_OUT = 2  # which of the `thirds` no frozen probe is trained on


def thirds(items: Iterable[str]) -> list[list[str]]:
    """A battery's items, dealt out in order of id."""
    ordered = sorted(set(items))
    return [ordered[start::3] for start in range(3)]


@dataclass(frozen=True)
class ProbeTask:
    """Labelled vectors, a row for each sample. Every third of the battery's items, in order of id, is held out."""

    vectors: pd.DataFrame
    labels: pd.Series
    items: pd.Series

    def third(self, number: int) -> np.ndarray:
        return self.items.reindex(self.vectors.index).isin(thirds(self.items)[number]).to_numpy()

    @property
    def held_out(self) -> np.ndarray:
        return self.third(HELD_OUT)

    def probe(self, without: int = HELD_OUT) -> Probe | None:
        rows = self.vectors.index[~self.third(without)]
        return fit_probe(self.vectors.loc[rows], self.labels[rows], self.items[rows])

    def separation(self, scored: np.ndarray) -> float:
        return auroc(scored[self.held_out], self.labels[self.vectors.index[self.held_out]])

    def auroc(self, probe: Probe | None) -> float:
        return self.separation(probe.logits(self.vectors)) if probe else np.nan

    def hits(self, frozen: Probe | None) -> pd.Series:
        """Cross-fitted: whether each sample is classed rightly by a probe that was trained on the other two thirds.

        A probe is nearly always right on its own training rows, so those understate the noise of its accuracy.
        """
        if frozen is None:
            return pd.Series(dtype=float)
        labels = self.labels[self.vectors.index]
        predicted = np.zeros(len(labels), bool)
        for number in range(3):
            rows = self.third(number)
            probe = frozen if number == HELD_OUT else self.probe(without=number)
            # Training rows of one class predict that class.
            predicted[rows] = probe.logits(self.vectors.loc[rows]) > 0 if probe else labels[~rows].any()
        return (labels == predicted).astype(float)

    def accuracies(self, frozen: Probe, hits: pd.Series) -> dict[str, Any]:
        right = self.labels[self.vectors.index] == (frozen.logits(self.vectors) > 0)
        held_out = self.held_out
        return {"training": right[~held_out].mean(), "held_out": right[held_out].mean(), "cross_fitted": hits.mean()}


def labelled_task(vectors: pd.DataFrame, labels: pd.Series, items: pd.Series) -> ProbeTask:
    return ProbeTask(vectors.loc[vectors.index.isin(labels.index)], labels, items)
