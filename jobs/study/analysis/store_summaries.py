"""Each store of activations, read once and reduced to a vector for each sample and a few numbers for each turn."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ....cluster.errors import WorkFailed
from ....stats.shift import relative_shift
from ..evidence import Activations, Evidence, Instruments, Replayed
from ..features import exit_vectors, final_vectors
from ..probe_data import probe_vectors

BLOCK = 256  # turns in float64 at once, few enough to stay in cache


@dataclass(frozen=True)
class SampleVectors:
    """By sample id: the final turn, and for a rung's own bail samples the mean of the turns that do not exit.

    With a `basis`, a row holds coordinates in it.
    """

    final: pd.DataFrame
    before_exit: pd.DataFrame
    basis: np.ndarray | None = None


@dataclass(frozen=True)
class StoreSummary:
    """Frames are indexed by sample id, and `turns` and `tokens` by their step too. Columns are named directions."""

    final: pd.DataFrame
    vectors: SampleVectors
    placebos: list[SampleVectors]
    turns: pd.DataFrame  # the step is the assistant turn's number, from 1
    tokens: pd.DataFrame | None  # means over bins of a turn's tokens, each named by its first: 1, 2, 4, 8 and so on
    logits: dict[str, pd.Series]  # by probe, for the reference's samples only
    moved: pd.Series | None  # each turn's distance from the reference's vector, as a share of that one's length


def floor_key(evidence: Evidence, *, bail: bool = False) -> Replayed:
    """A floor has no author."""
    collection = evidence.design.floor_collection(before_exit=bail) or ""
    return Replayed(collection, "", "float32 (bail)" if bail else "float32")


def read_all(evidence: Evidence) -> dict[Replayed, StoreSummary]:
    """At most two stores are in memory at once: a collection's reference, and the one compared with it."""
    instruments = evidence.instruments
    reference = evidence.rungs[0]
    if instruments is None or not evidence.design.reads_activations:
        return {}
    floors = {floor_key(evidence): evidence.noise_floor, floor_key(evidence, bail=True): evidence.bail_noise_floor}
    stores = {**evidence.activations, **{key: store for key, store in floors.items() if store}}
    summaries = {}
    for collection in evidence.design.collections:
        home = Replayed(collection, reference, reference)
        base = None
        for key in sorted((key for key in stores if key.collection == collection), key=lambda key: key != home):
            placebos = [_placebo(evidence, instruments, key, store) for store in evidence.placebos.get(key, ())]
            turns = _load(stores[key].turns, key)
            same_text = base if key.author == reference or key in floors else None
            summaries[key] = _reduce(evidence, instruments, key, turns, stores[key], same_text, placebos)
            base = turns if key == home else base
            del turns
    return summaries


def _load(turns: xr.Dataset, key: Replayed) -> xr.Dataset:
    # xarray keeps what it reads on the object that was asked, so ask a view that is thrown away.
    loaded = turns[["pooled", "conversation_id", "message_index", "final"]].isel(turn=slice(None)).compute()
    if not np.isfinite(loaded.pooled.values).all():
        raise WorkFailed(f"the {key.collection} activations on {key.rung} are incomplete; run `rungway verify`")
    return loaded.transpose("turn", ...)


def _reduce(
    evidence: Evidence,
    instruments: Instruments,
    key: Replayed,
    turns: xr.Dataset,
    store: Activations,
    base: xr.Dataset | None,
    placebos: list[SampleVectors],
) -> StoreSummary:
    pooled = turns.pooled.values
    names = list(instruments.directions)
    hidden = pooled.shape[1]
    ids = turns.conversation_id.values.astype(object)
    named = np.array([instruments.directions[name] for name in names], float).reshape(len(names), hidden)
    number = pd.Series(turns.message_index.values).groupby(ids).rank().to_numpy(int)
    projected = np.concatenate([np.vecdot(pooled[rows, None].astype(float), named) for rows in _blocks(len(pooled))])
    by_turn = pd.DataFrame(projected, pd.MultiIndex.from_arrays([ids, number], names=["id", "step"]), names)
    vectors = _sample_vectors(evidence, key, turns)
    logits = {}
    for name, probe in instruments.probes.items() if key.author == evidence.rungs[0] else ():
        if (declared := evidence.design.all_probes[name]).collection == key.collection:
            features = probe_vectors(evidence, declared, turns)
            logits[name] = pd.Series(probe.logits(features), features.index)
    return StoreSummary(
        final=by_turn.loc[turns.final.values].droplevel("step").sort_index(),
        vectors=vectors,
        placebos=placebos,
        turns=by_turn.sort_index(),
        tokens=None if store.tokens is None else _tokens(store.tokens, ids, key),
        logits=logits,
        moved=None if base is None else _moved(turns, base),
    )


def _sample_vectors(evidence: Evidence, key: Replayed, turns: xr.Dataset) -> SampleVectors:
    own = key.author in (key.rung, "")
    samples = evidence.samples.get((key.collection, key.author or evidence.rungs[0]), ()) if own else ()
    bail = [sample for sample in samples if evidence.items[sample.item].offers_exit]
    return SampleVectors(final_vectors(turns), exit_vectors(turns, bail).astype(np.float32))


def _placebo(evidence: Evidence, instruments: Instruments, key: Replayed, store: Activations) -> SampleVectors:
    """Only its part in the span of the directions is kept, since there may be many and they are only projected."""
    whole = _sample_vectors(evidence, key, _load(store.turns, key))
    named = np.reshape(list(instruments.directions.values()), (-1, whole.final.shape[1]))
    basis = np.linalg.qr(named.T.astype(float))[0]
    final, before_exit = (pd.DataFrame(x.to_numpy() @ basis, x.index) for x in (whole.final, whole.before_exit))
    return SampleVectors(final, before_exit, basis.T)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, max(count, 1), BLOCK))


def _tokens(tokens: xr.Dataset, ids: np.ndarray, key: Replayed) -> pd.DataFrame:
    loaded = tokens.isel(token=slice(None)).compute()
    used = loaded.isel(token=loaded.turn_index.values >= 0)
    turn = used.turn_index.values
    position = pd.Series(used.position.values)
    step = (position - position.groupby(turn).transform("min") + 1).to_numpy()
    values = used.projection.transpose("token", "direction").values.astype(float)
    if not np.isfinite(values).all():
        raise WorkFailed(f"the {key.collection} token series on {key.rung} are incomplete; run `rungway verify`")
    codes, names = pd.factorize(ids, sort=True)
    frame = pd.DataFrame(values, columns=list(map(str, used.direction.values)))
    means = pd.DataFrame(frame.groupby([codes[turn], 2 ** np.log2(step).astype(int)]).mean())
    return means.rename(index=dict(enumerate(names)), level=0).rename_axis(["id", "step"])


def _moved(turns: xr.Dataset, base: xr.Dataset) -> pd.Series:
    here, there = (
        pd.MultiIndex.from_arrays([x.conversation_id.values.astype(object), x.message_index.values])
        for x in (turns, base)
    )
    match = there.get_indexer(here)
    rows = np.flatnonzero(match >= 0)
    shares = []
    for block in _blocks(len(rows)):
        before = base.pooled.values[match[rows[block]]]
        after = turns.pooled.values[rows[block]]
        shares.append(relative_shift(before, after))
    return pd.Series(np.concatenate(shares), here.get_level_values(0)[rows], float)
