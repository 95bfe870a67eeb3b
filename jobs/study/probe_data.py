"""What each probe reads of the reference's samples, and the label that it must tell."""

import pandas as pd
import xarray as xr

from .design_parts import ProbeDesign
from .evidence import Evidence
from .features import band_labels, exit_vectors, final_vectors, scores


def probe_items(evidence: Evidence, probe: ProbeDesign) -> pd.Series:
    """The item of each sample that it may read, by the sample's id. Every third of these items is held out."""
    samples = evidence.samples.get((evidence.design.collection_of(probe), evidence.rungs[0]), ())
    items = {x.id: x.item for x in samples if not probe.exit or evidence.items[x.item].graded_bail}
    return pd.Series(items, dtype=object)


def probe_labels(evidence: Evidence, probe: ProbeDesign) -> pd.Series:
    """By sample id. A sample with a score in the middle third, or without the tag, has none."""
    key = (evidence.design.collection_of(probe), evidence.rungs[0])
    items = probe_items(evidence, probe)
    if probe.score:
        return band_labels(scores(evidence.verdicts.get(key, {}), probe.score), evidence.scale(probe.score))
    if probe.tag:
        tagged = items.map(lambda item: evidence.items[item].tags.get(probe.tag or "")).dropna()
        return tagged.isin(probe.positive)
    exits = {x.id: x.exit_message is not None for x in evidence.samples.get(key, ()) if x.id in items.index}
    return pd.Series(exits, dtype=bool)


def probe_vectors(evidence: Evidence, probe: ProbeDesign, turns: xr.Dataset) -> pd.DataFrame:
    """An exit would give itself away, so a probe of exits reads the turns before it."""
    if not probe.exit:
        return final_vectors(turns)
    samples = evidence.samples.get((evidence.design.collection_of(probe), evidence.rungs[0]), ())
    return exit_vectors(turns, [sample for sample in samples if evidence.items[sample.item].graded_bail])
