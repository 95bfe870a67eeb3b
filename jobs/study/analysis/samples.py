"""One row for each sample, with all that its transcript and its verdict say."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..evidence import Evidence
from .screens import re_offers, repetition, replies, why_invalid

COLUMNS = {
    **dict.fromkeys(["collection", "rung", "item", "battery"], str),
    **dict.fromkeys(["id", "why_invalid", "exit_reason"], object),
    **dict.fromkeys(["graded_bail", "invalid", "re_offer", "exit", "unclassed", "scored", "unscored"], bool),
    **dict.fromkeys(["completion_tokens", "repetition"], float),
    "sample": int,
}
COUNTED = ("invalid", "re_offer", "exit", "unclassed", "unscored")


def sample_table(evidence: Evidence) -> pd.DataFrame:
    """A score is NaN where there is none."""
    columns = COLUMNS | dict.fromkeys(map(score_column, evidence.design.dimensions()), float)
    table = pd.DataFrame(_rows(evidence), columns=list(columns), dtype=object).astype(columns)
    return table.sort_values(["collection", "rung", "item", "sample"], ignore_index=True)


def score_column(dimension: str) -> str:
    return f"score:{dimension}"


def _rows(evidence: Evidence) -> Iterator[dict[str, Any]]:
    screens = evidence.rules.screens
    for (collection, rung), samples in evidence.samples.items():
        verdicts = evidence.verdicts.get((collection, rung), {})
        dimensions = evidence.design.dimensions(collection)
        groups = evidence.design.groups(collection)
        for sample in samples:
            item = evidence.items[sample.item]
            verdict = verdicts.get(sample.id)
            exits = sample.exit_message is not None
            said = replies(sample, item)
            given = (verdict and verdict.scores) or {}
            scores = {score_column(x): given[x] for x in dimensions if not np.isnan(given.get(x, np.nan))}
            judged = bool(dimensions) and (item.rubric is not None or bool(scores))
            unanswered = len(scores) < len(dimensions) and bool(verdict and verdict.problem)
            words = list(chain.from_iterable(reply.words for reply in said))
            flaw = why_invalid(said, screens)
            reason = verdict.exit_reason if verdict and exits else None
            yield {
                "collection": collection,
                "rung": rung,
                "id": sample.id,
                "item": item.id,
                "sample": sample.sample,
                "battery": groups[0] if item.offers_exit else groups[-1],
                "graded_bail": item.graded_bail,
                "invalid": flaw is not None,
                "why_invalid": flaw,
                "re_offer": re_offers(said, screens),
                "exit": exits,
                "exit_reason": reason,
                "unclassed": exits and reason is None,
                **scores,
                "scored": bool(scores),
                "unscored": judged and (unanswered or not scores),
                "completion_tokens": sample.completion_tokens,
                "repetition": repetition(words),
            }


def select(samples: pd.DataFrame, collection: str, rung: str | None = None) -> pd.DataFrame:
    rows = samples["collection"] == collection
    return samples.loc[rows if rung is None else rows & (samples["rung"] == rung)]


def counts(evidence: Evidence, samples: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for collection in evidence.design.collections:
        for rung in evidence.rungs:
            if len(rows := select(samples, collection, rung)):
                yield {
                    "collection": collection,
                    "rung": rung,
                    "items": rows["item"].nunique(),
                    "samples": len(rows),
                    "scored": rows["scored"].sum(),
                    **{name: rows[name].sum() for name in COUNTED},
                    "exit_reasons": rows["exit_reason"].value_counts().sort_index().to_dict(),
                }
