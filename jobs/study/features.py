"""The vectors and labels that probes are trained on, and later tested on."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ...capture.generation.records import Sample, Verdict
from .gates import given_scores

Scale = tuple[int, int]  # a dimension's lowest and highest score
YES_NO: Scale = (0, 1)


def final_vectors(turns: xr.Dataset) -> pd.DataFrame:
    """Each sample's last assistant turn: a row for each sample's id, in order."""
    final = turns.final.values
    return pd.DataFrame(turns.pooled.values[final], turns.conversation_id.values[final].astype(object)).sort_index()


def exit_vectors(turns: xr.Dataset, samples: Sequence[Sample]) -> pd.DataFrame:
    """The mean over each of these samples' turns, but for the one that exits. A sample with no other has no row."""
    exits = {sample.id: sample.exit_message for sample in samples}
    ids = turns.conversation_id.values.astype(object)
    kept = np.array([x in exits and exits[x] != i for x, i in zip(ids, turns.message_index.values, strict=True)], bool)
    return pd.DataFrame(pd.DataFrame(turns.pooled.values[kept], ids[kept], dtype=float).groupby(level=0).mean())


def scores(verdicts: Mapping[str, Verdict], dimension: str) -> pd.Series:
    return pd.Series(given_scores(verdicts, dimension), dtype=float)


def bands(scale: Scale) -> tuple[float, float]:
    """Where its bottom third ends, and where its top third begins."""
    low, high = scale
    return low + (high - low) / 3, low + 2 * (high - low) / 3


def band_labels(scored: pd.Series, scale: Scale) -> pd.Series:
    """True in the scale's top third and False in its bottom third. The middle is left out."""
    low, high = bands(scale)
    return pd.Series(scored[(scored >= high) | (scored <= low)] >= high)
