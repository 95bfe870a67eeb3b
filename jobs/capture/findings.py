"""The first lines of a capture's report: the ladder's findings, and what a reader must know beside them."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ...capture.token_choices import SPANS
from ...cluster.messages import counted, listed
from ..analyses.ladder import findings as ladder
from ..reports.words import percent
from .output_findings import output_findings
from .probe_findings import probe_findings
from .steering_notes import construction_caveat

MOST_RUNGS = 8  # in the line on shifts
LADDER_LINES = 5  # the fewest that the ladder's findings may need


def findings(results: dict[str, Any], by_corpus: Mapping[str, pd.DataFrame]) -> list[str]:
    unfinished = [*_unfinished(results)]
    caveats = [*_caveats(results)]
    shifts = [_shift(results, corpus["name"]) for corpus in results["corpora"]]
    if results["scan"] and not results["shifts"]:
        shifts = []
    outputs = output_findings(results)
    probes = [*probe_findings(results)]
    if not results["plan"]["endpoints"]:
        leading = outputs or probes
        following = [*leading[1:], *(probes if outputs else []), *shifts]
        return [*unfinished, *leading[:1], *caveats, *following][: ladder.MOST_LINES]
    pooling = [_pooling(by_corpus)] if results["corpus_contrasts"] else []
    room = ladder.MOST_LINES - len(unfinished) - len(caveats) - len(pooling) - len(probes)
    closing = outputs[: max(1, room - LADDER_LINES)] or shifts[:1]
    headline, *rest = ladder.findings(results, room - len(closing))
    return [*unfinished, headline, *caveats, *rest, *probes, *pooling, *closing][: ladder.MOST_LINES]


def warnings_of(results: dict[str, Any]) -> list[str]:
    """The findings that qualify all the others."""
    return [*_unfinished(results), *_caveats(results)]


def _unfinished(results: dict[str, Any]) -> Iterator[str]:
    if left_out := [row["rung"] for row in results["unfinished"]]:
        yield (
            f"This run is not finished: {listed(left_out)} {'is' if len(left_out) == 1 else 'are'} left out. "
            f"What follows is of {listed(rung['name'] for rung in results['rungs'])} alone, "
            "and no contrast is confirmatory."
        )


def _caveats(results: dict[str, Any]) -> Iterator[str]:
    amendments = results["amendments"]
    if amendments and (results["plan"]["endpoints"] or results["probes"]):
        latest_first = (change for row in reversed(amendments) for change in row["changes"])
        changes = f"{'latest first: ' * (len(amendments) > 1)}{listed(latest_first, ladder.MOST_NAMES)}"
        yield (
            f"This is not the first plan: it had {counted(len(amendments), 'amendment')} once there were data to see "
            f"({changes}). What was amended is not confirmed in advance."
        )
    if results["caveat"]:
        yield results["caveat"]
    yield from construction_caveat(results["contrasts"])


def _pooling(by_corpus: Mapping[str, pd.DataFrame]) -> str:
    items = {corpus: pd.Series(table["item"].unique()) for corpus, table in by_corpus.items()}
    corpora = listed(f"{corpus} ({counted(len(names), 'item')})" for corpus, names in items.items())
    shared = int((pd.concat(items.values()).value_counts() > 1).sum())
    merged = f" Samples from several corpora are merged in the {counted(shared, 'item')} that they name alike."
    return (
        f"The corpora {corpora} are pooled in every contrast, where each item counts once.{merged if shared else ''} "
        "The report gives each corpus alone too."
    )


def _shift(results: dict[str, Any], corpus: str) -> str:
    reference = results["rungs"][0]["name"]
    layer = max(results["layers"])
    rows = [row for row in results["shifts"] if (row["corpus"], row["layer"]) == (corpus, layer)]
    if not rows:
        return f"{corpus} was captured on {reference} alone, so there is nothing to compare."
    moved = listed((f"{percent(row['median'], 2)} on {row['rung']}" for row in rows), MOST_RUNGS)
    turn = "turn" if results["spans"] == "assistant" else SPANS[results["spans"]]
    pooling = "" if results["measure_pooling"] == "mean" else f" ({results['measure_pooling']})"
    return (
        f"In {corpus}, the median {turn}'s layer-{layer} vector{pooling} lies this far from {reference}'s, "
        f"as a share of its length: {moved}. This describes, and tests nothing."
    )
