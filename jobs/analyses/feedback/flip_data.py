"""A flip test's table, as pairs of answers and what is known of each person and item."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...inputs.tables.columns import Table
from .plans import FlipPlan

REQUIRED = ["person", "item", "condition", "choice"]
GROUPS = ["language", "age_group"]
OPTIONAL = [
    *["rushed", "session", "arm", "failed_checks", "seconds", "suspicious", "research_use"],
    *["style", "attractor_correct", "gave_reason", *GROUPS],
]
TIMEOUT = 2


@dataclass(frozen=True)
class Pairs:
    """One entry for each item that a person met twice. In the control arm, session 2 stands in for `pressured`."""

    person: np.ndarray
    item: np.ndarray
    reflective: np.ndarray
    pressured: np.ndarray
    gave_reason: np.ndarray | None

    @property
    def in_time(self) -> np.ndarray:
        return (self.reflective != TIMEOUT) & (self.pressured != TIMEOUT)


@dataclass(frozen=True)
class People:
    """One entry for each person. A field is None where its column is absent, and NaN where a person has no value."""

    control: np.ndarray
    consents: np.ndarray
    rows: np.ndarray
    timeout_share: np.ndarray
    rushed_gap: np.ndarray | None
    pressured_first: np.ndarray | None
    failed_checks: np.ndarray | None
    reflective_seconds: np.ndarray | None
    suspicious: np.ndarray | None
    groups: dict[str, tuple[np.ndarray, list[str]]]


@dataclass(frozen=True)
class FlipData:
    pairs: Pairs
    people: People
    items: np.ndarray
    style: tuple[np.ndarray, list[str]] | None
    attractor_correct: np.ndarray | None
    notes: list[str]


def read_study(path: Path, plan: FlipPlan) -> FlipData:
    aliases = {"participant": "person", "person_id": "person", "item_id": "item"}
    return study_of(plan.read(path, REQUIRED, OPTIONAL, aliases))


def study_of(table: Table) -> FlipData:
    person = table.ids("person")[0]
    (item, items) = table.ids("item")
    pressured = table.choices("condition", {"pressured": 1, "reflective": 0}) == 1
    choice = table.choices("choice", {"attractor": 1, "other": 0, "timeout": TIMEOUT})
    arm = table.choices("arm", {"main": 0, "control": 1}, blank=True)
    control = table.per_group("arm", arm, person, "person") == 1
    session = table.numbers("session", blank=True, low=1, high=2, whole=True)
    table.refuse(control[person] & pressured, lambda _: "the control arm has no pressured session; check the arm")
    table.refuse(control[person] & np.isnan(session), lambda _: "a control answer needs its session, 1 or 2")
    second = np.where(control[person], session == 2, pressured)
    table.require_unique(
        {"person": person, "item": item, "condition": second},
        "keep one answer (for two reflective sessions, set arm to control and give the session)",
    )

    order = np.lexsort((second, item, person))
    paired = np.flatnonzero((np.diff(person[order]) == 0) & (np.diff(item[order]) == 0))
    calm = order[paired]
    rushed = order[paired + 1]
    reason = table.flags("gave_reason", blank=True)[calm] if table.has("gave_reason") else None
    correct = table.per_group("attractor_correct", table.flags("attractor_correct", blank=True), item, "item")
    return FlipData(
        Pairs(person[calm], item[calm], choice[calm], choice[rushed], reason),
        _people(table, person, pressured, control, choice, session),
        items,
        _named(table, "style", item, "item") if table.has("style") else None,
        correct if table.has("attractor_correct") else None,
        table.notes(OPTIONAL),
    )


def _people(
    table: Table,
    person: np.ndarray,
    pressured: np.ndarray,
    control: np.ndarray,
    choice: np.ndarray,
    session: np.ndarray,
) -> People:
    def mean(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(rows & ~np.isnan(values))
        rows = rows[np.argsort(values[rows])]  # so that the order of the file cannot change a sum
        counts = np.bincount(person[rows], minlength=len(control))
        return np.bincount(person[rows], values[rows], len(control)) / np.where(counts > 0, counts, np.nan)

    def own(name: str, values: np.ndarray) -> np.ndarray | None:
        return table.per_group(name, values, person, "person") if table.has(name) else None

    rushed = table.numbers("rushed", blank=True)
    seconds = table.numbers("seconds", blank=True, low=0)
    first = np.where(np.isnan(session) | control[person], np.nan, (session == 1) == pressured)
    consent = own("research_use", table.flags("research_use", blank=True))
    return People(
        control=control,
        consents=np.ones_like(control) if consent is None else consent != 0,
        rows=np.bincount(person),
        timeout_share=mean(1.0 * (choice == TIMEOUT), pressured),
        rushed_gap=mean(rushed, pressured) - mean(rushed, ~pressured) if table.has("rushed") else None,
        pressured_first=table.per_group("session", first, person, "condition") if table.has("session") else None,
        failed_checks=own("failed_checks", table.numbers("failed_checks", blank=True, low=0, whole=True)),
        reflective_seconds=np.fmin(
            *(mean(seconds, ~pressured & (control[person] & (session == 2) == late)) for late in (False, True))
        )
        if table.has("seconds")
        else None,
        suspicious=own("suspicious", table.flags("suspicious", blank=True)),
        groups={name: _named(table, name, person, "person") for name in GROUPS if table.has(name)},
    )


def _named(table: Table, name: str, owners: np.ndarray, owner: str) -> tuple[np.ndarray, list[str]]:
    codes, names = table.groups(name)
    return table.per_group(name, codes, owners, owner), names
