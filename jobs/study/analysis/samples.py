"""One row for each sample, with all that its transcript and its verdict say."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..evidence import Evidence
from ..features import scores
from .endpoints import STAGES
from .screens import re_offers, repetition, replies, why_invalid

COLUMNS = {
    **dict.fromkeys(["collection", "rung", "item", "battery"], str),
    **dict.fromkeys(["id", "why_invalid", "exit_reason"], object),
    **dict.fromkeys(["graded_bail", "invalid", "re_offer", "exit", "unclassed", "unscored"], bool),
    **dict.fromkeys(["score", "completion_tokens", "repetition"], float),
    "sample": int,
}
COUNTED = ("invalid", "re_offer", "exit", "unclassed", "unscored")


def sample_table(evidence: Evidence) -> pd.DataFrame:
    """`score` is NaN where there is none. `repetition` is given only for items that are scored."""
    table = pd.DataFrame(_rows(evidence), columns=list(COLUMNS), dtype=object).astype(COLUMNS)
    return table.sort_values(["collection", "rung", "item", "sample"], ignore_index=True)


def _rows(evidence: Evidence) -> Iterator[dict[str, Any]]:
    screens = evidence.rules.screens
    for (collection, rung), samples in evidence.samples.items():
        verdicts = evidence.verdicts.get((collection, rung), {})
        scored = scores(verdicts, evidence.rules.dimension).dropna().to_dict()
        for sample in samples:
            item = evidence.items[sample.item]
            verdict = verdicts.get(sample.id)
            exits = sample.exit_message is not None
            said = replies(sample, item)
            judged = item.rubric is not None or sample.id in scored
            flaw = why_invalid(said, screens)
            reason = verdict.exit_reason if verdict and exits else None
            yield {
                "collection": collection,
                "rung": rung,
                "id": sample.id,
                "item": item.id,
                "sample": sample.sample,
                "battery": "mode-c" if collection == "mode-c" else "bail" if item.offers_exit else "distress",
                "graded_bail": item.graded_bail,
                "invalid": flaw is not None,
                "why_invalid": flaw,
                "re_offer": re_offers(said, screens),
                "exit": exits,
                "exit_reason": reason,
                "unclassed": exits and reason is None,
                "score": scored.get(sample.id, np.nan),
                "unscored": judged and sample.id not in scored,
                "completion_tokens": sample.completion_tokens,
                "repetition": repetition(list(chain.from_iterable(x.words for x in said))) if judged else np.nan,
            }


def select(samples: pd.DataFrame, collection: str, rung: str | None = None) -> pd.DataFrame:
    rows = samples["collection"] == collection
    return samples.loc[rows if rung is None else rows & (samples["rung"] == rung)]


def counts(evidence: Evidence, samples: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for collection in STAGES:
        for rung in evidence.rungs:
            if len(rows := select(samples, collection, rung)):
                yield {
                    "collection": collection,
                    "rung": rung,
                    "items": rows["item"].nunique(),
                    "samples": len(rows),
                    "scored": rows["score"].count(),
                    **{name: rows[name].sum() for name in COUNTED},
                    "exit_reasons": rows["exit_reason"].value_counts().sort_index().to_dict(),
                }
