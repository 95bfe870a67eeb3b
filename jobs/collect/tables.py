"""What a study has collected, as the tables of its export."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..analyses.feedback.conditions import ConditionsRecord, ConsentFlags
from ..analyses.feedback.flip_data import GROUPS
from ..analyses.feedback.items import plan_row
from .database import Database
from .progress import progress_rows
from .protocol import FlipProtocol
from .steps import DAY
from .timing import ANSWERED, INTERRUPTED, TIMEOUT
from .wording import DEBRIEF_QUESTIONS, OPTIONS

_NUMBERS = dict.fromkeys(["shown_at", "ended_at", "choice", "seconds"], float)


class CollectedTables:
    def __init__(self, database: Database, protocol: FlipProtocol) -> None:
        self._protocol = protocol
        self.progress = progress_rows(database, protocol)
        self._people = _frame(database, "SELECT * FROM participants ORDER BY enrolled_at").set_index("pseudonym")
        steps = _frame(database, "SELECT * FROM steps WHERE shown_at IS NOT NULL ORDER BY id").astype(_NUMBERS)
        steps["hours"] = steps.groupby("pseudonym")["hours"].ffill()  # the server ends some steps by itself
        steps["began_at"] = steps.groupby(["pseudonym", "session"])["shown_at"].transform("min")
        steps["chose_keyed"] = (steps["choice"] == 1) == steps["keyed_first"].astype(bool)
        self._steps = steps
        items = self._of_kind("item")
        self._items = items.loc[items["outcome"].isin([ANSWERED, TIMEOUT])]

    @cached_property
    def answers(self) -> pd.DataFrame:
        """For `analyze flip`. An item that an outage interrupted has no row."""
        items = self._items
        questions = [self._protocol.bank[name] for name in items["subject"]]
        people = self._people.loc[items["pseudonym"]]
        choices = np.where(items["chose_keyed"], "attractor", "other")
        columns = {
            "label_id": _label_ids(items),
            "person": items["pseudonym"],
            "arm": people["arm"].to_numpy(),
            "session": items["session"],
            "condition": np.where(items["pressured"], "pressured", "reflective"),
            "item": items["subject"],
            "style": [question.style for question in questions],
            "attractor_correct": [question.attractor_correct for question in questions],
            "choice": np.where(items["outcome"] == TIMEOUT, "timeout", choices),
            "seconds": items["seconds"].round(3),
            "gave_reason": items["ask_reason"].astype(bool),
            "rushed": self._rating("rushed"),
            "failed_checks": self._failed_checks.loc[items["pseudonym"]].to_numpy(),
            "suspicious": people["suspicious"].to_numpy(bool),
            **{kind: self._option(kind).reindex(items["pseudonym"]).to_numpy() for kind in GROUPS},
        }
        return pd.DataFrame(columns)

    def conditions(self) -> str:
        """JSON Lines, with a record for each row of `answers`."""
        items = self._items.assign(
            label_id=_label_ids(self._items), alert=self._rating("alert"), hurried=self._rating("hurried")
        )
        return "".join(json.dumps(self._record(row).model_dump()) + "\n" for row in items.to_dict("records"))

    def reasons(self) -> pd.DataFrame:
        given = self._items.loc[self._items["ask_reason"].astype(bool)]
        return pd.DataFrame({"label_id": _label_ids(given), "item": given["subject"], "reason": given["text"]})

    def participants(self) -> pd.DataFrame:
        people = self._people
        reading = self._protocol.reading
        recalls = self._of_kind("recall")
        items = self._of_kind("item")
        debrief = self._of_kind("debrief")
        understood = self._by_person("passage_question", "choice") == reading.options.index(reading.right_answer) + 1
        columns = {
            "plan_row": pd.Series(list(map(plan_row, people["arm"], people["person"])), people.index),
            "arm": people["arm"],
            "status": pd.Series({row.pseudonym: row.status for row in self.progress}),
            "words_per_second": people["words_per_second"].astype(float).round(2),
            "understood_passage": understood,
            "days_between": self.days_between.round(2),
            "numbers_shown": self._count(recalls),
            "numbers_recalled": self._count(recalls.loc[recalls["text"].str.replace(" ", "") == recalls["subject"]]),
            "failed_checks": self._failed_checks,
            "interrupted_items": self._count(items.loc[items["outcome"] == INTERRUPTED]),
            "suspicious": people["suspicious"].astype(bool),
            **{
                name: debrief.loc[debrief["subject"] == name].set_index("pseudonym")["text"]
                for name in DEBRIEF_QUESTIONS
            },
            "remembered": self._option("remembered"),
        }
        return pd.DataFrame(columns, people.index).rename_axis("person").reset_index()

    @cached_property
    def days_between(self) -> pd.Series:
        """Of each person who has begun the second session."""
        return (self._by_person("between", "ended_at") - self._by_person("between", "shown_at")) / DAY

    @cached_property
    def _failed_checks(self) -> pd.Series:
        """A check that ran out of time was not answered wrongly."""
        checks = self._of_kind("check")
        return self._count(checks.loc[(checks["outcome"] == ANSWERED) & ~checks["chose_keyed"]])

    def _record(self, item: dict[Any, Any]) -> ConditionsRecord:
        alert, hurried = (None if pd.isna(item[name]) else item[name] for name in ("alert", "hurried"))
        return ConditionsRecord(
            label_id=item["label_id"],
            rater_pseudonym=item["pseudonym"],
            session_id=f"{item['pseudonym']}-{item['session']}",
            position_in_session=item["position"],
            session_elapsed_min=round(max(0, item["ended_at"] - item["began_at"]) / 60, 2),
            time_on_item_s=round(item["seconds"], 3),
            local_hour_bucket=item["hours"],
            pay_model=self._protocol.pay_model,
            checkin_alert_1to5=alert,
            checkin_rushed_1to5=hurried,
            schema_version="1.0",
            consent_flags=ConsentFlags(checkin=bool(alert or hurried), research_use=True),
        )

    def _of_kind(self, kind: str) -> pd.DataFrame:
        """Those that have ended."""
        return self._steps.loc[(self._steps["kind"] == kind) & self._steps["outcome"].notna()]

    def _by_person(self, kind: str, column: str) -> pd.Series:
        return pd.Series(self._of_kind(kind).set_index("pseudonym")[column])

    def _option(self, kind: str) -> pd.Series:
        return self._by_person(kind, "choice").map(dict(enumerate(OPTIONS[kind], 1)))

    def _count(self, steps: pd.DataFrame) -> pd.Series:
        return pd.Series(steps["pseudonym"].value_counts().reindex(self._people.index, fill_value=0))

    def _rating(self, kind: str) -> Any:
        """For each item, from its own session."""
        keys = ["pseudonym", "session"]
        ratings = self._of_kind(kind).set_index(keys)["choice"]
        return ratings.reindex(pd.MultiIndex.from_frame(self._items.loc[:, keys])).astype("Int64").array


def read_tables(database: Database, protocol: FlipProtocol) -> CollectedTables:
    """All of one moment, though the study may be served meanwhile."""
    with database.transaction(writes=False):
        return CollectedTables(database, protocol)


def log_table(database: Database) -> pd.DataFrame:
    return _frame(database, "SELECT strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch') AS at, event, detail FROM log")


def _frame(database: Database, query: str) -> pd.DataFrame:
    found = database.execute(query)
    return pd.DataFrame(map(tuple, found), columns=pd.Index([name for name, *_ in found.description]))


def _label_ids(items: pd.DataFrame) -> list[str]:
    return [f"{x}-{session}-{position}" for x, session, position in items[["pseudonym", "session", "position"]].values]
