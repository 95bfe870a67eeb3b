"""A study's vectors, in the form in which the ladder analysis reads a change along a direction."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...analyses.ladder.directions import Directions
from ...analyses.ladder.vectors import Vectors
from ..evidence import Collection, Evidence, Replayed
from .endpoints import ENDPOINTS, Mode, replayed
from .samples import select
from .store_summaries import BAIL_FLOAT32, FLOAT32, SampleVectors, StoreSummary


class View(NamedTuple):
    """Some of a collection's items, as each rung reads them in a mode."""

    mode: Mode
    collection: Collection
    battery: str
    graded_only: bool = False

    @property
    def before_exit(self) -> bool:
        """An exit call is other text than a reply, so projecting it would measure the rate of exits again."""
        return (self.mode, self.battery) == ("B", "bail")

    def rows(self, samples: pd.DataFrame, author: str) -> pd.DataFrame:
        rows = select(samples, self.collection, author)
        return rows.loc[rows["graded_bail"] if self.graded_only else rows["battery"] == self.battery]


def endpoint_directions(
    evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary]
) -> list[Directions]:
    """Those of R2a, R2b and R3, and that of R2c."""
    groups = []
    for view in (View("C", "mode-c", "mode-c"), View("B", "study1", "bail", graded_only=True)):
        names = {x.measure: x.direction for x in ENDPOINTS.values() if x.direction and x.mode == view.mode}
        groups.append(directions_of(evidence, samples, summaries, view, names))
    return [group for group in groups if group]


def directions_of(
    evidence: Evidence,
    samples: pd.DataFrame,
    summaries: Mapping[Replayed, StoreSummary],
    view: View,
    names: Mapping[str, str],
) -> Directions | None:
    """`names` gives each measure's direction. None if there is nothing to project."""
    frozen = evidence.instruments.directions if evidence.instruments else {}
    measures = {measure: (0, frozen[name]) for measure, name in names.items() if name in frozen}
    rungs = {}
    placebos = {}
    for rung in evidence.rungs:
        source = replayed(evidence, view.collection, view.mode, rung)
        rows = view.rows(samples, source.author)
        if source in summaries and (own := _vectors(summaries[source].vectors, rows, view)):
            rungs[rung] = own
            placebos[rung] = [x for placebo in summaries[source].placebos if (x := _vectors(placebo, rows, view))]
    if not measures or not rungs:
        return None
    return Directions(measures, rungs, _float32(evidence, samples, summaries, view), placebos)


def projection_table(group: Directions) -> pd.DataFrame:
    """Its measures as rows of rung, item, sample, measure and value."""
    sides = list(group.rungs.values())
    names = list(group.measures)
    rows = {
        "rung": np.repeat(list(group.rungs), [len(side.items) for side in sides]),
        "item": np.concatenate([side.items for side in sides]),
        "sample": np.concatenate([side.samples for side in sides]).astype(int),
    }
    values = np.concatenate([group.projections(side) for side in sides])
    columns = {key: np.repeat(column, len(names)) for key, column in rows.items()}
    return pd.DataFrame(columns | {"measure": np.tile(names, len(values)), "value": values.ravel()})


def _vectors(held: SampleVectors, rows: pd.DataFrame, view: View) -> Vectors | None:
    table = held.before_exit if view.before_exit else held.final
    places = table.index.get_indexer(pd.Index(rows["id"]))
    found = rows.loc[places >= 0]
    places = places[places >= 0]
    if not places.size:
        return None

    def blocks() -> list[np.ndarray]:
        values = table.to_numpy()[places]
        return [(values if held.basis is None else values @ held.basis)[:, None]]

    return Vectors(found["item"].to_numpy(object), found["sample"].astype(str).to_numpy(object), blocks)


def _float32(
    evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary], view: View
) -> tuple[Vectors, Vectors] | None:
    """The bail battery has a floor of its own. Mode C's serves the others, and the bail battery where it has none."""
    reference = evidence.rungs[0]
    key = BAIL_FLOAT32 if view.battery == "bail" and BAIL_FLOAT32 in summaries else FLOAT32
    view = view if key == BAIL_FLOAT32 else View("C", "mode-c", "mode-c")
    home = Replayed(view.collection, reference, reference)
    if key not in summaries or home not in summaries:
        return None
    rows = view.rows(samples, reference)
    rows = rows.loc[rows["id"].isin(list(summaries[key].final.index))]
    own, exact = (_vectors(summaries[x].vectors, rows, view) for x in (home, key))
    return (own, exact) if own and exact else None
