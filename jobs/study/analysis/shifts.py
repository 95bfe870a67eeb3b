"""Descriptions of the activations, which test nothing: shifts, drift by turn and by token, and the noise floor."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ....stats.means import sample_mean
from ..evidence import Collection, Evidence, Replayed
from .confirm import Row
from .endpoints import Mode, replayed
from .readings import FLOAT32, Reading
from .samples import select

_VIEWS: tuple[tuple[Mode, Collection, str], ...] = (
    ("A", "study1", "bail"),
    ("A", "study1", "distress"),
    ("A", "mode-c", "mode-c"),
    ("B", "study1", "bail"),
    ("B", "study1", "distress"),
    ("C", "mode-c", "mode-c"),
)


def describe(evidence: Evidence, samples: pd.DataFrame, readings: Mapping[Replayed, Reading]) -> dict[str, Any]:
    found: dict[str, Any] = {key: [] for key in ("shifts", "projection_shifts", "drift_by_turn", "drift_by_token")}
    reference, found["noise_floor"] = evidence.rungs[0], None
    for mode, collection, battery in _VIEWS:
        base = readings.get(Replayed(collection, reference, reference))
        known = _items(samples, collection, reference, battery)
        if base is None or known.empty:
            continue
        start = {key: _by_step(base, key, known) for key in ("turn", "token")}
        for rung in evidence.rungs:
            source = replayed(evidence, collection, mode, rung)
            if (reading := readings.get(source)) is None:
                continue
            items, where = _items(samples, collection, source.author, battery), {"mode": mode, "battery": battery}
            where["rung"] = rung
            for key, before in start.items():
                found[f"drift_by_{key}"] += [where | row for row in _drift(key, _by_step(reading, key, items), before)]
            if rung != reference:
                found["projection_shifts"] += [where | row for row in _projected(reading, items, base, known)]
                found["shifts"] += [where | row for row in _moved(reading, items)]
        if mode == "C" and (exact := readings.get(FLOAT32)):
            shared = known.loc[known.index.isin(exact.final.index)]
            for row in _moved(exact, shared):
                found["noise_floor"] = row | {"projections": list(_projected(exact, shared, base, shared))}
    return found


def _items(samples: pd.DataFrame, collection: str, author: str, battery: str) -> pd.Series:
    """The item of each sample id."""
    rows = select(samples, collection, author)
    return rows.loc[rows["battery"] == battery].set_index("id")["item"]


def _by_item(values: pd.DataFrame, items: pd.Series) -> pd.DataFrame:
    return pd.DataFrame(values.groupby(items.reindex(values.index).to_numpy()).mean())


def _moved(reading: Reading, items: pd.Series) -> Iterator[Row]:
    if reading.moved is not None and len(share := reading.moved.loc[reading.moved.index.isin(items.index)]):
        spread = zip(("p05", "median", "p95"), np.quantile(share, [0.05, 0.5, 0.95]), strict=True)
        yield {"n": len(share), "mean": share.mean(), **dict(spread)}


def _projected(reading: Reading, items: pd.Series, base: Reading, known: pd.Series) -> Iterator[Row]:
    """The mean shift of the final turn along each direction, beside its size along the random ones."""
    named = (_by_item(reading.final, items) - _by_item(base.final, known)).dropna()
    random = (_by_item(reading.random, items) - _by_item(base.random, known)).dropna().mean().abs()
    for direction in named if len(named) else ():
        change = sample_mean(named[direction])
        low, high = change.interval()
        yield {
            "direction": direction,
            "n": len(named),
            "mean": change.mean,
            "ci_low": low,
            "ci_high": high,
            "random_directions": len(random),
            "random_median": random.median(),
            "random_max": random.max(),
            "random_as_large": (random >= abs(change.mean)).sum(),
        }


def _by_step(reading: Reading, key: str, items: pd.Series) -> pd.DataFrame:
    """Item means by step."""
    values = reading.turns if key == "turn" else reading.tokens
    if values is None:
        return pd.DataFrame(index=pd.MultiIndex.from_arrays([[], []]))
    step, item = values.index.get_level_values("step"), items.reindex(values.index.get_level_values("id")).to_numpy()
    return pd.DataFrame(values.groupby([step, item]).mean())


def _drift(key: str, values: pd.DataFrame, before: pd.DataFrame) -> Iterator[Row]:
    """`change` is from the reference, over the items that reach this step on both rungs."""
    steps, changes = values.groupby(level=0), (values - before.reindex(values.index)).groupby(level=0)
    means, change, sizes = pd.DataFrame(steps.mean()), pd.DataFrame(changes.mean()), steps.size()
    for direction in values:
        for step, n, mean, moved in zip(means.index, sizes, means[direction], change[direction], strict=True):
            yield {"direction": direction, key: step, "n": n, "mean": mean, "change": moved}
