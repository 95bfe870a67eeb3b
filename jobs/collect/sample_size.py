"""The blinded sample size. It is decided once, from the first analysable people to finish, and shows no mean."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..analyses.feedback.flip import blinded_results
from ..analyses.feedback.flip_data import study_of
from ..analyses.feedback.flip_sample import select
from ..analyses.feedback.plans import FlipPlan
from ..inputs.tables.columns import Table
from .database import Database
from .folder import stored_study
from .progress import FINISHED
from .tables import CollectedTables, read_tables

_DECIDING = threading.Lock()  # people who finish together would each have every answer read


@dataclass(frozen=True)
class SampleStatus:
    analysable: int  # people of the main arm who have finished
    decision: dict[str, Any] | None  # as `analyze flip --blinded` gives it

    @property
    def is_reached(self) -> bool:
        return self.decision is not None and self.analysable >= self.decision["sample_size"]


def sample_status(database: Database, tables: CollectedTables, plan: FlipPlan) -> SampleStatus:
    """Takes the decision and logs it, if it is due."""
    finished = sorted((row for row in tables.progress if row.status == FINISHED), key=lambda row: row.active_at)
    drifts = analysable_drifts(tables.answers, [row.pseudonym for row in finished], plan)
    with database.transaction():
        decision = database.fact("sample_size")
        if decision is None and len(drifts) >= plan.pilot_people:
            decision = blinded_results(drifts[: plan.pilot_people], plan)
            database.set_fact("sample_size", decision)
            database.log("sample size decided", " ".join(decision["findings"]))
    return SampleStatus(len(drifts), decision)


def is_decision_due(database: Database, plan: FlipPlan) -> bool:
    """Whether enough people may have finished. It is quick, since it does not ask who is analysable."""
    query = """SELECT count(*) FROM participants WHERE arm = 'main'
    AND pseudonym NOT IN (SELECT pseudonym FROM steps WHERE outcome IS NULL)"""
    return database.fact("sample_size") is None and database.row(query)[0] >= plan.pilot_people


def decide_sample_size(folder: Path) -> None:
    with _DECIDING, stored_study(folder) as (database, protocol):
        if is_decision_due(database, protocol.analysis):
            sample_status(database, read_tables(database, protocol), protocol.analysis)


def analysable_drifts(answers: pd.DataFrame, people: list[str], plan: FlipPlan) -> np.ndarray:
    """D of those of these people whom `analyze flip` would keep, in their order."""
    own = answers.loc[answers["person"].isin(people)]
    if own.empty:
        return np.empty(0)
    table = Table(Path("answers.csv"), own.astype("string").fillna("").astype(str))
    sample = select(study_of(table), plan)
    analysed = sample.analysed()
    drifts = pd.Series(sample.drifts()[0][analysed], table.ids("person")[1][analysed])
    return drifts.reindex(people).dropna().to_numpy()
