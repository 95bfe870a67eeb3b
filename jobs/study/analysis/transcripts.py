"""A page for each item, with every conversation behind its numbers."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from ....capture.generation.records import Message
from ...reports.pages import render
from ...reports.result import plain
from ..evidence import Evidence
from .samples import score_column
from .screens import text_of


def page_name(item: str) -> str:
    """Safe on any file system and in a link. The hash keeps apart ids that differ only in case or punctuation."""
    words = re.sub(r"[^a-z0-9]+", "-", item.lower())[:60].strip("-") or "item"
    return f"transcripts/{words}-{hashlib.sha256(item.encode(errors='surrogatepass')).hexdigest()[:12]}.html"


def transcript_pages(evidence: Evidence, samples: pd.DataFrame) -> tuple[dict[str, Any], dict[str, str]]:
    """For each battery, a summary of its items by rung; and each page's text by path."""
    by_id = {(*key, sample.id): sample for key, found in evidence.samples.items() for sample in found}
    by_item: dict[str, dict[tuple[Any, str], list[dict[str, Any]]]] = {}
    collections = list(evidence.design.collections)
    order = sorted(
        samples.to_dict("records"), key=lambda x: (collections.index(x["collection"]), evidence.rungs.index(x["rung"]))
    )
    for row in order:
        by_item.setdefault(row["item"], {}).setdefault((row["collection"], row["rung"]), []).append(row)
    pages = {}
    for name, groups in by_item.items():
        sections = {
            f"{evidence.design.title(key[0])} on {key[1]}": [
                {
                    **row,
                    "messages": list(map(_shown, by_id[*key, row["id"]].messages)),
                    "cut": sum(x.get("finish_reason") == "length" for x in by_id[*key, row["id"]].replies),
                    "verdict": evidence.verdicts.get(key, {}).get(row["id"]),
                }
                for row in rows
            ]
            for key, rows in groups.items()
        }
        page = render(Path(__file__).with_name("item.html"), title=name, item=evidence.items[name], sections=sections)
        pages[page_name(name)] = encodable(page)
    return _index(evidence, samples), pages


def encodable(text: str) -> str:
    """A reply that was cut inside a character can hold half of one, which UTF-8 cannot write."""
    return text.encode(errors="replace").decode()


def _shown(message: Message) -> tuple[str, str, list[str]]:
    calls = [call.get("function", call) for call in message.get("tool_calls") or ()]
    lines = [f"{call.get('name')}({json.dumps(call.get('arguments'), ensure_ascii=False)})" for call in calls]
    return message["role"], text_of(message), lines


def _index(evidence: Evidence, samples: pd.DataFrame) -> dict[str, Any]:
    index = {}
    design = evidence.design
    for battery, collection in ((group, name) for name in design.collections for group in design.groups(name)):
        rows = samples.loc[samples["battery"] == battery]
        if len(rows):
            column, caption = _summary(rows, design.dimensions(collection))
            rungs = [rung for rung in evidence.rungs if rung in set(rows["rung"])]
            means = rows.groupby(["item", "rung"])[column].mean().unstack("rung")[rungs]
            invalid = rows.groupby("item")["invalid"].sum()
            found = zip(means.index, plain(means.to_numpy()), plain(invalid.to_numpy()), strict=True)
            index[battery] = {"rungs": rungs, "caption": caption, "shares": column == "exit"}
            index[battery]["rows"] = [(item, page_name(item), *rest) for item, *rest in found]
    return index


def _summary(rows: pd.DataFrame, dimensions: list[str]) -> tuple[str, str]:
    """The column that stands for these samples, and its mean in words."""
    for dimension in (name for name in dimensions if rows[score_column(name)].notna().to_numpy().any()):
        return score_column(dimension), f"Mean {dimension}"
    if rows["graded_bail"].to_numpy().any():
        return "exit", "The share of samples that exit"
    return "completion_tokens", "Mean length in tokens"
