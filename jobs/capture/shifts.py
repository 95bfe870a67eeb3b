"""How far each rung's vectors lie from the reference's, as a share of their length."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...stats.shift import relative_shift, shift_summary
from ..stages.activations import Run


def pooled_shifts(run: Run, site: str = "residual") -> Iterator[dict[str, Any]]:
    """Over turns, in the pooling that is measured."""
    for corpus in run.corpora:
        reference = run.activations(corpus, site=site)[run.measured]
        step = reference.encoding["chunks"][0]
        for rung in run.rungs[1:]:
            pooled = run.activations(corpus, rung, site=site)[run.measured]
            shares = []
            for start in range(0, len(reference), step):  # a chunk at a time, so that memory stays flat
                before, after = (x[start : start + step].values for x in (reference, pooled))
                shares.append(relative_shift(before, after))
            yield from _rows(run, corpus, rung, np.concatenate(shares))


def token_shifts(run: Run) -> Iterator[dict[str, Any]]:
    """Over the sampled tokens. A turn's mean hides much of this, since its tokens' errors partly cancel."""
    for corpus in run.corpora:
        for rung in run.rungs[1:]:
            yield from _rows(run, corpus, rung, run.token_shifts(corpus, rung)["shift"].values)


def _rows(run: Run, corpus: str, rung: str, shares: np.ndarray) -> Iterator[dict[str, Any]]:
    for layer, share in zip(run.layers, shares.T.astype(float), strict=True):
        yield {"corpus": corpus, "rung": rung, "layer": layer, **shift_summary(share)}
