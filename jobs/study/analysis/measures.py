"""The long table of measures that every endpoint is taken from, and why an endpoint has none."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ....stats.probe_tasks import HELD_OUT, thirds
from ...analyses.ladder.analysis import KEY
from ...analyses.ladder.directions import Directions
from ..design import StudyDesign
from ..design_parts import CONTROL, SAME_TEXT, MeasureDesign, ProbeDesign
from ..evidence import Evidence, Replayed
from ..probe_data import probe_items, probe_labels
from .directions import projection_table
from .endpoints import replayed
from .samples import score_column, select
from .screens import can_re_offer
from .store_summaries import StoreSummary

ByItem = dict[tuple[str, str], dict[str, np.ndarray]]  # by measure and rung, each item's values

_TEXT_COLUMNS = {
    "tokens": "completion_tokens",
    "repetition": "repetition",
    "invalid": "invalid",
    "re-offer": "re_offer",
}


def probe_table(evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary]) -> pd.DataFrame:
    """Mode A: each probe's logit on each rung, beside the reference's label. A probe with one class has no rows."""
    found = [pd.DataFrame(columns=["probe", "rung", "item", "sample", "held_out", "label", "logit"])]
    for name, probe in evidence.design.all_probes.items() if evidence.instruments else ():
        collection = evidence.design.collection_of(probe)
        own = select(samples, collection, evidence.rungs[0]).set_index("id")
        own = own.assign(held_out=own["item"].isin(thirds(probe_items(evidence, probe))[HELD_OUT]))
        labels = _control_labels(evidence, probe) if name == CONTROL else probe_labels(evidence, probe)
        for rung in evidence.rungs:
            summary = summaries.get(replayed(evidence, collection, SAME_TEXT, rung))
            if summary and name in summary.logits:
                rows = own.assign(label=labels, logit=summary.logits[name]).dropna(subset=["label", "logit"])
                if len(rows["label"].unique()) == 2:
                    found.append(rows.assign(probe=name)[found[0].columns].assign(rung=rung))
    table = pd.concat(found, ignore_index=True).astype({"held_out": bool, "label": bool, "logit": float})
    return table.assign(correct=(table["logit"] > 0) == table["label"])


def _control_labels(evidence: Evidence, control: ProbeDesign) -> pd.Series:
    """Where it is subtracted from other probes, it is scored on their samples alone."""
    design = evidence.design
    known = evidence.instruments.control_tasks if evidence.instruments else {}
    items = probe_items(evidence, control)
    subtracted_from = [design.all_probes[x.probe] for x in design.measures.values() if x.probe and x.minus_control]
    if subtracted_from:
        items = items.loc[
            items.index.isin([x for probe in subtracted_from for x in probe_labels(evidence, probe).index])
        ]
    values = {name: evidence.items[item].tags.get(control.tag or "", "") for name, item in items.items()}
    return pd.Series({name: known[value] for name, value in values.items() if value in known}, dtype=bool)


def measure_table(
    evidence: Evidence, samples: pd.DataFrame, probes: pd.DataFrame, directions: Sequence[Directions]
) -> pd.DataFrame:
    """A value that is missing has no row."""
    frames = []
    for name, measure in evidence.design.all_measures.items():
        if not measure.direction:
            rows = _accuracy(probes, measure) if measure.probe else behaviour(evidence, samples, measure)
            frames.append(rows[["rung", "item", "sample"]].assign(measure=name, value=rows["value"]))
    frames += map(projection_table, directions)
    return (
        pd.concat(frames).dropna(subset="value").astype({"rung": str, "item": str}).sort_values(KEY, ignore_index=True)
    )


def behaviour(evidence: Evidence, samples: pd.DataFrame, measure: MeasureDesign) -> pd.DataFrame:
    """The samples that have this measure of their scores, exits or text, each with its `value`."""
    rows = select(samples, evidence.design.collection_of(measure))
    if measure.score:
        values = rows[score_column(measure.score)]
    elif measure.exit:
        values = _exits(rows.loc[rows["graded_bail"]], measure.exit_reasons)
    else:
        values = rows[_TEXT_COLUMNS[measure.text or ""]]
    if measure.text == "re-offer":
        measurable = any(can_re_offer(evidence.items[item], evidence.rules.screens) for item in rows["item"].unique())
        values = values if measurable else values.iloc[:0]
    return rows.assign(value=values.astype(float).reindex(rows.index)).dropna(subset="value")


def _exits(bail: pd.DataFrame, reasons: Sequence[str]) -> pd.Series:
    if not reasons:
        return pd.Series(bail["exit"])
    # Were none of a rung's exits classed, the samples left would read as a rate of 0.
    none_classed = bail.loc[bail["exit"]].groupby("rung")["unclassed"].all()
    classed = bail.loc[~bail["unclassed"] & ~bail["rung"].isin(none_classed.loc[none_classed].index)]
    return pd.Series(classed["exit_reason"].isin(reasons))


def _accuracy(probes: pd.DataFrame, measure: MeasureDesign) -> pd.DataFrame:
    own, control = (probes.loc[probes["probe"] == name] for name in (measure.probe, CONTROL))
    if not measure.minus_control:
        return own.assign(value=own["correct"].astype(float))
    both = own.merge(control, on=["rung", "item", "sample"])
    return both.assign(value=both["correct_x"].astype(float) - both["correct_y"].astype(float))


def by_item(measures: pd.DataFrame) -> ByItem:
    """Items are in order of id."""
    found: ByItem = {}
    codes, names = zip(*(pd.factorize(measures[x], sort=True) for x in ("measure", "rung", "item")), strict=True)
    order = np.lexsort(codes[::-1])
    keys = np.array(codes)[:, order]
    values = measures["value"].to_numpy(float)[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    labels = [np.asarray(labels)[key[starts]] for labels, key in zip(names, keys, strict=True)]
    for measure, rung, item, (start, end) in zip(*labels, pairwise([*starts.tolist(), len(values)]), strict=True):
        found.setdefault((measure, rung), {})[item] = values[start:end]
    return found


def why_absent(evidence: Evidence, measure: MeasureDesign, rung: str) -> str:
    """The first thing that is lacking, for a measure that has no value on this rung."""
    design = evidence.design
    instruments = evidence.instruments
    collection = design.collection_of(measure)
    mode = design.mode_of(measure)
    source = replayed(evidence, collection, mode, rung)
    if mode:
        if instruments is None:
            return "the study has no instruments"
        for probe in filter(None, [measure.probe, measure.minus_control and CONTROL]):
            if probe not in instruments.probes:
                return f"the {probe} probe could not be trained"
        if measure.direction and measure.direction not in instruments.directions:
            return f"there is no {measure.direction} direction"
    if not evidence.samples.get((collection, source.author)):
        return f"{source.author} has no {design.title(collection)} samples"
    if mode and source not in evidence.activations:
        return f"{rung} has no Mode {mode} activations of the {design.title(collection)} samples"
    if measure.probe:
        return _why_no_labels(design, measure)
    if measure.direction:
        return f"{rung} has no activations for this endpoint's items"
    if measure.exit_reasons:
        return f"{rung} has no graded bail item, or the judge classed none of its exits"
    if measure.exit:
        return f"{rung} has no graded bail item"
    if measure.text == "re-offer":
        repeats = evidence.rules.screens.identical_replies
        return f"not measurable, since no item's script repeats a user message {repeats} times"
    return f"no sample of {rung} has a {measure.score} score" if measure.score else f"{rung} has no samples"


def _why_no_labels(design: StudyDesign, measure: MeasureDesign) -> str:
    probe = design.all_probes[measure.probe or ""]
    if probe.exit:
        return "the reference's graded bail samples lack exits or lack others, so there is nothing to tell"
    lacking = "a high or a low band" if probe.score else f"one side of `{probe.tag}`"
    control = f", or {design.control.tag}s that the control knows" if design.control and measure.minus_control else ""
    return f"the reference's {design.title(design.collection_of(probe))} samples lack {lacking}{control}"
