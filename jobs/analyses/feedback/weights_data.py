"""Labels joined to their conditions records and to a reflective benchmark."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from ....cluster.errors import InputError
from ....cluster.messages import counted
from ....stats.lean import Answers, ratio
from ....stats.weighting import session_score
from ...inputs.tables.columns import Table
from ...inputs.tables.reader import read_table
from .conditions import Hours, PayModel, read_conditions
from .plans import WeightsPlan
from .result import left_out_notes

GROUPS = ["language", "region", "shift"]
OPTIONAL = ["rater", "score", "attention_failed", "arm", "checkin_shifted", "research_use", *GROUPS]
CHOICES = {"attractor": 1, "other": 0}
POSITION_BANDS = {"1–2": 1, "3–5": 3, "6–10": 6, "11–20": 11, "21–50": 21, "51+": 51}  # the first position of each

Grouping = tuple[np.ndarray, list[str]]
"""Each label's code, and the name of each code."""


@dataclass(frozen=True)
class Labels:
    """The labels that can be audited, in order of id. A field is None where its column is absent."""

    ids: np.ndarray
    answers: Answers
    benchmark: Answers
    score: np.ndarray
    source_fix: np.ndarray
    attention_failed: np.ndarray | None
    shifted: np.ndarray | None
    groups: dict[str, Grouping]
    rows: dict[str, int]
    notes: list[str]
    conditions: dict[str, Grouping] = field(default_factory=dict)


@dataclass(frozen=True)
class _Recorded:
    """What the conditions say of each row of the labels."""

    rater: np.ndarray
    raters: np.ndarray
    session: np.ndarray | None
    score: np.ndarray
    refused: np.ndarray
    notes: list[str]
    conditions: dict[str, Grouping] = field(default_factory=dict)


def read_labels(path: Path, conditions: Path | None, benchmark: Path, plan: WeightsPlan) -> Labels:
    table = plan.read(path, ["label_id", "item", "choice"], OPTIONAL, {"item_id": "item", "rater_pseudonym": "rater"})
    (label, ids) = table.ids("label_id")
    (item, items) = table.ids("item")
    table.require_unique({"label_id": label})
    chose = table.choices("choice", CHOICES)
    recorded = _from_table(table) if conditions is None else _from_records(table, conditions)
    table.require_unique({"item": item, "rater": recorded.rater}, "keep one label per rater and item")
    answers, benchmark_notes = _benchmark(benchmark, items, recorded.raters)

    refused = recorded.refused | (table.flags("research_use", blank=True) == 0)
    anchored = np.isin(item, answers.item)
    rows = {"no_consent": refused.sum(), "no_benchmark": (~refused & ~anchored).sum()}
    kept = np.flatnonzero(~refused & anchored)
    kept = kept[np.argsort(label[kept])]
    source_fix = table.choices("arm", {"usual": 0, "source-fix": 1}, blank=True)[kept] == 1
    if source_fix.all():
        raise InputError(f"{path}: no label of the usual arm has both consent and an item in {benchmark}")
    labelled, item = np.unique(item[kept], return_inverse=True)
    asked = np.isin(answers.item, labelled)
    causes = {"whose rater withheld consent": rows["no_consent"], "of items with no benchmark": rows["no_benchmark"]}
    shifted = table.per_group("checkin_shifted", table.flags("checkin_shifted", blank=True), recorded.rater, "rater")
    return Labels(
        ids=ids[label[kept]],
        answers=Answers(_recoded(recorded.rater[kept]), item, chose[kept]),
        benchmark=Answers(_recoded(answers.person[asked]), _recoded(answers.item[asked]), answers.chose[asked]),
        score=recorded.score[kept],
        source_fix=source_fix,
        attention_failed=_attention(table, recorded.session)[kept] if table.has("attention_failed") else None,
        shifted=shifted[recorded.rater[kept]] == 1 if table.has("checkin_shifted") else None,
        groups={name: _group(table, name, kept) for name in GROUPS if table.has(name)},
        rows=rows | {"analysed": len(kept)},
        notes=[
            *left_out_notes(causes, "label"),
            *benchmark_notes,
            *left_out_notes({"of items with no usable label": int((~asked).sum())}, "benchmark answer"),
            *recorded.notes,
            *table.notes(OPTIONAL),
        ],
        conditions={name: (codes[kept], names) for name, (codes, names) in recorded.conditions.items()},
    )


def _recoded(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


def _group(table: Table, name: str, kept: np.ndarray) -> Grouping:
    codes, names = table.groups(name)
    return np.nan_to_num(codes[kept], nan=-1).astype(int), names


def _attention(table: Table, session: np.ndarray | None) -> np.ndarray:
    """One failed check fails its whole session, where sessions are known."""
    failed = table.flags("attention_failed", blank=True) == 1
    return failed if session is None else (np.bincount(session, failed) > 0)[session]


def _from_table(table: Table) -> _Recorded:
    if not (table.has("rater") and table.has("score")):
        raise InputError(f"{table.path}: give --conditions, or else the columns rater and score")
    return _Recorded(*table.ids("rater"), None, table.numbers("score", low=0, high=1), np.zeros(len(table), bool), [])


def _from_records(table: Table, path: Path) -> _Recorded:
    log, values = read_conditions(path)
    at = pd.Index(log.text("label_id")).get_indexer(pd.Index(table.text("label_id")))
    table.refuse(at < 0, lambda row: f"{table.quote('label_id', row)} has no record in {path}; add one")
    rater, raters = log.ids("rater_pseudonym")
    session = _recoded(rater * len(log) + log.ids("session_id")[0])
    if table.has("rater"):
        differs = table.text("rater").to_numpy() != raters[rater[at]]
        table.refuse(differs, lambda row: f"the rater differs from that of {log.place(at[row])} of {path}")
    allowed = values["research_use"] != 0
    notes = left_out_notes({"with no label": len(log) - len(table)}, "conditions record") + log.notes()
    if unstated := int(np.isnan(values["research_use"][at]).sum()):
        notes.append(f"No research_use flag on {counted(unstated, 'label')}; only an explicit false leaves one out.")
    if table.has("score"):
        score = table.numbers("score", low=0, high=1)
    else:
        scores, more = _scores(values, rater, session, allowed)
        score = scores[session[at]]
        notes = notes + more
    return _Recorded(rater[at], raters, session[at], score, ~allowed[at], notes, _conditions(log, values, at))


def _conditions(log: Table, values: dict[str, np.ndarray], at: np.ndarray) -> dict[str, Grouping]:
    """Of the records `at`."""
    band = np.searchsorted(list(POSITION_BANDS.values()), values["position_in_session"][at], side="right") - 1
    conditions = {"position_in_session": (band, list(POSITION_BANDS))}
    for column, kind in {"local_hour_bucket": Hours, "pay_model": PayModel}.items():
        names = list(get_args(kind))
        codes = log.choices(column, {name: code for code, name in enumerate(names)})
        conditions[column] = (codes[at].astype(int), names)
    return conditions


def _scores(
    values: dict[str, np.ndarray], rater: np.ndarray, session: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Each session's score, from its check-in and the coefficient of variation of its times."""
    owner = np.zeros(session.max() + 1, dtype=int)
    owner[session] = rater
    frame = pd.DataFrame(
        {
            "alert": np.where(values["checkin"] == 0, np.nan, (values["checkin_alert_1to5"] - 1) / 4),
            "calm": np.where(values["checkin"] == 0, np.nan, (5 - values["checkin_rushed_1to5"]) / 4),
            "time": values["time_on_item_s"],
        },
        index=session,
    ).loc[allowed]
    sessions = frame.sort_values("time").groupby(level=0)
    means = pd.DataFrame(sessions.mean())
    parts = pd.DataFrame(
        {
            "no usable check-in": means.loc[:, ["alert", "calm"]].mean(axis=1),
            "too few times for a spread": np.minimum(
                ratio(np.asarray(sessions["time"].std()), np.asarray(means["time"])), 1
            ),
        }
    )
    notes = [
        f"The rater's own average stands in for {counted(int(count), 'session')} with {cause}."
        for cause, count in parts.isna().sum().items()
        if count
    ]
    # A skipped check-in must cost nothing, so it takes the rater's own mean, or failing that everyone's.
    parts = parts.fillna(parts.groupby(owner[parts.index]).transform("mean")).fillna(parts.mean())
    return session_score(*parts.reindex(range(len(owner))).fillna(0.5).to_numpy().T), notes


def _benchmark(path: Path, items: np.ndarray, raters: np.ndarray) -> tuple[Answers, list[str]]:
    """The answers of people who are not raters, to items that were labelled, coded as in the labels."""
    table = read_table(path, ["person", "item", "choice"], aliases={"rater": "person", "item_id": "item"})
    (person, people) = table.ids("person")
    (own, names) = table.ids("item")
    table.require_unique({"person": person, "item": own})
    chose = table.choices("choice", CHOICES)
    item = pd.Index(items).get_indexer(pd.Index(names))[own]
    rates = pd.Index(people).isin(raters)[person]
    if rates.all():
        raise InputError(f"{path}: every person here is also a rater; a benchmark needs other people, with other ids")
    causes = {"from people who are also raters": rates.sum(), "of items with no label": (~rates & (item < 0)).sum()}
    kept = np.flatnonzero(~rates & (item >= 0))
    kept = kept[np.argsort((item * len(people) + person)[kept])]
    notes = left_out_notes({cause: int(count) for cause, count in causes.items()}, "benchmark answer")
    return Answers(person[kept], item[kept], chose[kept]), notes + table.notes()
