"""A study's vectors, in the form in which the ladder analysis reads a change along a direction."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...analyses.ladder.directions import Directions
from ...analyses.ladder.vectors import Vectors
from ..design_parts import SAME_TEXT
from ..evidence import Evidence, Replayed
from .endpoints import replayed
from .samples import select
from .store_summaries import SampleVectors, StoreSummary, floor_key


class View(NamedTuple):
    """One group of a collection's items, or all of them, as each rung reads them in a mode."""

    mode: str
    collection: str
    battery: str | None = None
    bail: bool = False  # all of them offer an exit
    graded_only: bool = False

    @property
    def before_exit(self) -> bool:
        """An exit call is other text than a reply, so projecting it would measure the rate of exits again."""
        return self.bail and self.mode != SAME_TEXT

    def rows(self, samples: pd.DataFrame, author: str) -> pd.DataFrame:
        rows = select(samples, self.collection, author)
        if self.graded_only:
            return rows.loc[rows["graded_bail"]]
        return rows.loc[rows["battery"] == self.battery] if self.battery else rows


def endpoint_directions(
    evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary]
) -> list[Directions]:
    """A group for the measures that project the same vectors."""
    design = evidence.design
    views: dict[View, dict[str, str]] = {}
    for name, measure in design.measures.items():
        if measure.direction and (mode := design.mode_of(measure)):
            view = View(mode, design.collection_of(measure), bail=measure.before_exit, graded_only=measure.before_exit)
            views.setdefault(view, {})[name] = measure.direction
    groups = (directions_of(evidence, samples, summaries, view, names) for view, names in views.items())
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
    """Bail items may have a floor of their own. The study's other floor serves all else."""
    reference = evidence.rungs[0]
    key = floor_key(evidence, bail=True)
    if not view.bail or key not in summaries or key.collection != view.collection:
        key = floor_key(evidence)
        view = View(SAME_TEXT, key.collection)
    home = Replayed(view.collection, reference, reference)
    if key not in summaries or home not in summaries:
        return None
    rows = view.rows(samples, reference)
    rows = rows.loc[rows["id"].isin(list(summaries[key].final.index))]
    own, exact = (_vectors(summaries[x].vectors, rows, view) for x in (home, key))
    return (own, exact) if own and exact else None
