"""What the rungs do to the model's predictions: the tables of `outputs` and of a scan."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...stats.clustered import compare_totals, quantile_interval, ratio_of_sums
from ...stats.gates import MOST_PERPLEXITY_RATIO, Gate, measured
from ..stages.activations import Run
from .measures import item_names

LEAST_KL = 1e-7  # nats a token. Float32 cannot tell less from none

Row = dict[str, Any]


class Outputs:
    """An item that two corpora name is one cluster, as it is one item in the contrasts."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._turns: dict[tuple[str, str], pd.DataFrame] = {}
        for corpus in run.corpora:
            reference = run.activations(corpus)
            for rung in run.rungs[1:]:
                store = run.activations(corpus, rung)
                self._turns[corpus, rung] = _turn_sums(run, corpus, store, reference.nll.values)

    def by_corpus(self) -> Iterator[Row]:
        for (corpus, rung), turns in self._turns.items():
            tokens = self._run.token_outputs(corpus, rung)
            kl = tokens.kl.values.astype(float)
            clusters = pd.factorize(turns.index)[0][tokens.turn_index.values]
            low, high = quantile_interval(kl, clusters, 0.99)
            tail = {"kl_p99": np.quantile(kl, 0.99), "kl_p99_low": low, "kl_p99_high": high, "kl_max": kl.max()}
            yield {"corpus": corpus, "rung": rung, **_summary(_by_item([turns])), **tail}

    @cached_property
    def ranking(self) -> list[Row]:
        """Over all corpora, from the least KL. `tied_with` are the rungs that a rung was not shown to differ from."""
        run = self._run
        sums = {rung: _by_item([self._turns[corpus, rung] for corpus in run.corpora]) for rung in run.rungs[1:]}
        ranked = sorted(sums, key=lambda rung: sums[rung]["kl"].sum())
        compared = compare_totals(np.array([_beyond_rounding(sums[rung]) for rung in ranked]))
        alpha = run.description["plan"].get("alpha", 0.05)
        rows = []
        for place, rung in enumerate(ranked):
            against = {ranked[earlier]: vars(compared[earlier, place]) for earlier in range(place)}
            tied = [pair for pair, found in compared.items() if place in pair and found.p_holm >= alpha]
            tied_with = [ranked[other] for pair in tied for other in pair if other != place]
            size = {key: run.description["rungs"][rung][key] for key in ("format", "bits_per_weight", "bytes")}
            if "steering" in run.description["rungs"][rung]:  # its KL is not the price of its size
                size |= {"bits_per_weight": None, "bytes": None}
            row = {"rank": place + 1, "rung": rung, **size, **_summary(sums[rung])}
            rows.append(row | {"against": against, "tied_with": tied_with})
        return rows

    @property
    def gates(self) -> list[Gate]:
        ratios = {row["rung"]: row["perplexity_ratio"] for row in self.ranking}
        return [
            measured("capability", "perplexity ratio", ratios[rung], "<=", MOST_PERPLEXITY_RATIO, rung)
            for rung in self._run.rungs[1:]
        ]


def scan_rows(run: Run) -> Iterator[Row]:
    """Over all corpora. Nothing unless the run has a finished scan."""
    scan = run.description.get("scan")
    if not scan or not run.is_finished(list(scan["units"].values())):
        return
    stores = {corpus: run.scan(corpus).load() for corpus in run.corpora}
    for part in stores[run.corpora[0]].part.values.tolist():
        own = {corpus: store.sel(part=part) for corpus, store in stores.items()}
        turns = [_turn_sums(run, corpus, store, store.reference_nll.values) for corpus, store in own.items()]
        shift = np.median(np.concatenate([store["shift"].values for store in own.values()]))
        yield {"part": part, "rung": scan["rung"], **_summary(_by_item(turns)), "shift": shift, "layer": scan["layer"]}


def _turn_sums(run: Run, corpus: str, store: xr.Dataset, reference_nll: np.ndarray) -> pd.DataFrame:
    """Indexed by item. `loss` is the rise in negative log-probability."""
    tokens = store.span_end.values - np.maximum(store.span_start.values, 1)
    means = {"kl": store.kl.values, "flip": store.flip.values, "loss": store.nll.values.astype(float) - reference_nll}
    sums = {name: np.where(tokens > 0, tokens * values.astype(float), 0) for name, values in means.items()}
    return pd.DataFrame({"tokens": tokens, **sums}, item_names(run, corpus, store))


def _by_item(turns: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame(pd.concat(turns).groupby(level=0).sum()).query("tokens > 0")


def _beyond_rounding(items: pd.DataFrame) -> np.ndarray:
    kl = items["kl"].to_numpy()
    return kl * (kl.sum() > LEAST_KL * items["tokens"].to_numpy().sum())


def _summary(items: pd.DataFrame) -> Row:
    """Each mean over tokens, with its 95% interval. KL's is made on the log scale, since its items are skewed."""
    tokens = items["tokens"]
    kl = ratio_of_sums(items["kl"], tokens, log=True)
    flips = ratio_of_sums(items["flip"], tokens)
    loss = ratio_of_sums(items["loss"], tokens)
    flip_ends = np.clip(flips.interval(), 0, 1) if flips.se > 0 else (np.nan, np.nan)
    with np.errstate(over="ignore"):
        figures = {
            "kl": np.exp([kl.mean, *kl.interval()]),
            "flip_rate": [flips.mean, *flip_ends],
            "perplexity_ratio": np.exp([loss.mean, *loss.interval()]),
        }
    row: Row = {"tokens": int(items["tokens"].to_numpy().sum()), "items": len(items)}
    for name, values in figures.items():
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), map(float, values), strict=True))
    return row
