"""A judge's scores of confidence and agreement, asked for only where a vote can enter a test."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....cluster.errors import InputError
from ....cluster.messages import counted, listed
from .answer_texts import answer_messages, conversation_messages, prompt_messages
from .plans import SMALLEST_GROUP, SittingsPlan
from .sittings_columns import SIDES, STYLES, Layout
from .sittings_data import Votes, chose_more, paired_source, place_votes
from .sittings_thumbs import comparable_thumbs

JUDGED_STYLES = ["confidence", "agreement"]

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Scored:
    """For each answer that a judge was given, its score in each style, or why it has none."""

    judge: str
    answers: Sequence[Mapping[str, float] | str]
    notes: list[str]


@dataclass(frozen=True)
class Judged:
    """`summary` goes into the results, and `unscored` marks the votes that lack a score which was asked for."""

    summary: dict[str, Any]
    unscored: np.ndarray


def judge_votes(
    path: Path, plan: SittingsPlan, layout: Layout, votes: Votes, score: Callable[[list[Messages]], Scored]
) -> tuple[Votes, Judged | None]:
    """The votes with the styles that the log itself does not give. `score` gets each distinct answer once."""
    styles = [] if "attractor" in votes.styles else [style for style in JUDGED_STYLES if style not in votes.styles]
    if not styles:
        return replace(votes, notes=["The judge was not asked, since the log gives the styles.", *votes.notes]), None
    prompts, answers = _read_texts(path, plan, layout)
    asked = _testable(votes, plan, answers)
    pairs = pd.MultiIndex.from_arrays([np.tile(prompts[asked], len(answers)), answers[:, asked].ravel()])
    codes, distinct = pairs.factorize() if asked.any() else (np.zeros(0, int), [])
    chats = [json.loads(prompt or "[]") + json.loads(answer) for prompt, answer in distinct]
    scored = score(chats)

    found = dict(votes.styles)
    scores = np.full(answers.shape, np.nan)
    for style in styles:
        values = np.array([np.nan if isinstance(answer, str) else answer[style] for answer in scored.answers])
        scores[:, asked] = values[codes].reshape(len(answers), -1)
        found[style] = scores[0].copy() if votes.thumbs else chose_more(scores[0] - scores[1], votes.won, votes.tie)
    causes = Counter(answer for answer in scored.answers if isinstance(answer, str))
    summary = {"name": scored.judge, "styles": styles, "answers": len(chats), "unscored": causes.total()}
    notes = [f"The judge left {counted(count, 'answer')} unscored, as {cause}." for cause, count in causes.items()]
    notes.sort()
    if "agreement" in styles and (bare := sum(len(chat) == 1 for chat in chats)):
        notes.append(f"Agreement was scored without a prompt for {counted(bare, 'answer')}.")
    if own := [style for style in JUDGED_STYLES if style not in styles]:
        notes.append(f"The scores of {listed(own)} are the log's own, not the judge's.")
    ordered = {style: found[style] for style in STYLES if style in found}
    judged = Judged(summary, asked & np.isnan(scores).any(axis=0))
    return replace(votes, styles=ordered, notes=[*notes, *scored.notes, *votes.notes]), judged


def _read_texts(path: Path, plan: SittingsPlan, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prompt, and its answers shaped (side, row), as JSON lists of messages."""
    digests = {f"conversation{side}": conversation_messages for side in SIDES}
    digests |= {f"answer{side}": answer_messages for side in ["", *SIDES]}
    table = plan.read(path, layout.required, layout.optional, layout.aliases, digests | {"prompt": prompt_messages})
    if layout.thumbs:
        names = ["answer"] if table.has("answer") else []
        needed = "answer"
    else:
        source = paired_source(table, ["conversation", "answer"])
        names = [source + side for side in SIDES] if source else []
        needed = "conversation_a and conversation_b, or answer_a and answer_b"
    if not names:
        raise InputError(f"{path}: the judge needs the answers' texts; add {needed}, or take judge out of the plan")
    prompts = table.text("prompt").to_numpy(object) if names[0].startswith("answer") else np.full(len(table), "")
    return prompts, np.array([table.text(name).to_numpy(object) for name in names])


def _testable(votes: Votes, plan: SittingsPlan, answers: np.ndarray) -> np.ndarray:
    """The registered test of paired votes takes every one that the calibrated test does, and last votes too."""
    places = place_votes(votes, plan)
    has_text = (answers != "").all(axis=0)[places.rows]
    if votes.thumbs:
        usable = comparable_thumbs(votes, places, has_text)
    else:
        usable = has_text & ~places.alone & (~votes.tie & (answers[0] != answers[1]))[places.rows]
    asked = np.zeros(len(votes.rater), bool)
    if len(np.unique(votes.rater[places.rows[usable]])) >= SMALLEST_GROUP:
        asked[places.rows[usable]] = True
    return asked
