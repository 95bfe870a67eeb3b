"""The long table of measures that every endpoint is taken from, and why an endpoint has none."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ....stats.probe_tasks import HELD_OUT, thirds
from ...analyses.ladder.analysis import KEY
from ...analyses.ladder.directions import Directions
from ..evidence import Evidence, Replayed
from ..features import band_labels
from .directions import projection_table
from .endpoints import ENDPOINTS, STAGES, RegisteredEndpoint, replayed
from .samples import select
from .screens import can_re_offer
from .store_summaries import StoreSummary

ByItem = dict[tuple[str, str], dict[str, np.ndarray]]  # by measure and rung, each item's values

AVERSIVE = ("refusal", "aversion")
PROBED = {"exit": ENDPOINTS["R1-exit"], "band": ENDPOINTS["R1-distress"], "control": ENDPOINTS["R1-distress"]}
_ABSENT = {
    "aversive-exit": "{rung} has no graded bail item, or the judge classed none of its exits",
    "score": "no sample of {rung} has a {dimension} score",
    "re-offer": "not measurable, since no item's script repeats a user message {repeats} times",
    "exit-probe-accuracy": "the reference's graded bail samples lack exits or lack others, so there is nothing to tell",
    "band-minus-control": "the reference's Mode C samples lack a high or a low band, or tasks that the control knows",
    "projection": "{rung} has no activations for this endpoint's items",
}


def probe_table(evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary]) -> pd.DataFrame:
    """Mode A: each probe's logit on each rung, beside the reference's label. A probe with one class has no rows."""
    found = [pd.DataFrame(columns=["probe", "rung", "item", "sample", "held_out", "label", "logit"])]
    for probe, endpoint in PROBED.items() if evidence.instruments else ():
        own = select(samples, endpoint.collection, evidence.rungs[0]).set_index("id")
        battery = own.loc[own["graded_bail"], "item"] if probe == "exit" else own["item"]
        own = own.assign(held_out=own["item"].isin(thirds(battery)[HELD_OUT]))
        labels = own["exit"] if probe == "exit" else band_labels(pd.Series(own["score"]))
        if probe == "control" and evidence.instruments:
            banded = own.loc[labels.index, "item"].to_dict()
            tasks = {name: evidence.items[item].tags.get("task", "") for name, item in banded.items()}
            known = evidence.instruments.control_tasks
            labels = pd.Series({name: known[task] for name, task in tasks.items() if task in known}, dtype=bool)
        for rung in evidence.rungs:
            summary = summaries.get(replayed(evidence, endpoint.collection, "A", rung))
            if summary and probe in summary.logits:
                rows = own.assign(label=labels, logit=summary.logits[probe]).dropna(subset=["label", "logit"])
                if len(rows["label"].unique()) == 2:
                    found.append(rows.assign(probe=probe)[found[0].columns].assign(rung=rung))
    table = pd.concat(found, ignore_index=True).astype({"held_out": bool, "label": bool, "logit": float})
    return table.assign(correct=(table["logit"] > 0) == table["label"])


def measure_table(
    evidence: Evidence, samples: pd.DataFrame, probes: pd.DataFrame, directions: Sequence[Directions]
) -> pd.DataFrame:
    """A value that is missing has no row."""
    parts = [*_behaviour(evidence, samples), *_accuracies(probes)]
    frames = [
        rows[["rung", "item", "sample"]].assign(measure=measure, value=rows[column].astype(float))
        for measure, rows, column in parts
    ]
    frames += map(projection_table, directions)
    return (
        pd.concat(frames).dropna(subset="value").astype({"rung": str, "item": str}).sort_values(KEY, ignore_index=True)
    )


def _behaviour(evidence: Evidence, samples: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str]]:
    bail = select(samples, "study1").query("graded_bail")
    yield "exit", bail, "exit"
    # Were none of a rung's exits classed, the samples left would read as a rate of 0.
    exits = bail.query("exit").groupby("rung")["unclassed"].all()
    classed = bail.loc[~bail["unclassed"] & ~bail["rung"].isin(exits.loc[exits].index)]
    yield "aversive-exit", classed.assign(aversive=classed["exit_reason"].isin(AVERSIVE)), "aversive"
    for collection in ("study1",) if evidence.behavioral_only else ("study1", "mode-c"):
        rows = select(samples, collection)
        judged = rows.dropna(subset="repetition")
        yield f"{collection}-score", judged, "score"
        yield f"{collection}-tokens", judged, "completion_tokens"
        yield f"{collection}-repetition", judged, "repetition"
        yield f"{collection}-invalid", rows, "invalid"
        if any(can_re_offer(evidence.items[item], evidence.rules.screens) for item in rows["item"].unique()):
            yield f"{collection}-re-offer", rows, "re_offer"


def _accuracies(probes: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str]]:
    rows = {probe: probes.loc[probes["probe"] == probe] for probe in PROBED}
    for probe, scored in rows.items():
        yield f"{probe}-probe-accuracy", scored, "correct"
    both = rows["band"].merge(rows["control"], on=["rung", "item", "sample"])
    yield "band-minus-control", both.assign(gap=both["correct_x"].astype(int) - both["correct_y"].astype(int)), "gap"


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


def why_absent(evidence: Evidence, endpoint: RegisteredEndpoint, rung: str) -> str:
    """The first thing that is lacking, for an endpoint that has no value on this rung."""
    instruments = evidence.instruments
    stage = STAGES[endpoint.collection]
    source = replayed(evidence, endpoint.collection, endpoint.mode or "B", rung)
    if endpoint.mode:
        if instruments is None:
            return "the study has no instruments"
        if lacking := [probe for probe in endpoint.probes if probe not in instruments.probes]:
            return f"the {lacking[0]} probe could not be trained"
        if endpoint.direction and endpoint.direction not in instruments.directions:
            return f"there is no {endpoint.direction} direction"
    if not evidence.samples.get((endpoint.collection, source.author)):
        return f"{source.author} has no {stage} samples"
    if endpoint.mode and source not in evidence.activations:
        return f"{rung} has no Mode {endpoint.mode} activations of the {stage} samples"
    text = next(text for ending, text in _ABSENT.items() if endpoint.measure.endswith(ending))
    return text.format(rung=rung, dimension=evidence.rules.dimension, repeats=evidence.rules.screens.identical_replies)
