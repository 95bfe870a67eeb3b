"""Where each participant stands. It reads no choice."""

import time
from dataclasses import dataclass
from sqlite3 import Row

from .database import Database
from .protocol import FlipProtocol
from .steps import DAY, opens_at
from .timing import INTERRUPTED

IDLE_SECONDS = 3600  # without an answer, after which a session counts as left
OVERDUE_DAYS = 7  # after the second session has opened

FINISHED = "finished"
DROPPED_OUT = ("left session 1", "overdue for session 2", "left session 2", "stopped")
STATUSES = ("in session 1", "waiting for session 2", "due for session 2", "in session 2", FINISHED, *DROPPED_OUT)

_QUERY = f"""
SELECT participants.*, step.session, step.pressured, step.kind, step.shown_at, own.*
FROM participants
JOIN (
    SELECT pseudonym, count(*) AS steps, count(outcome) AS done, max(ended_at) AS ended_at,
        count(*) FILTER (WHERE outcome = '{INTERRUPTED}' AND kind = 'item') AS interrupted,
        min(id) FILTER (WHERE outcome IS NULL) AS current
    FROM steps GROUP BY pseudonym
) AS own USING (pseudonym)
LEFT JOIN steps AS step ON step.id = own.current
ORDER BY enrolled_at
"""


@dataclass(frozen=True)
class ParticipantProgress:
    pseudonym: str
    arm: str
    status: str
    condition: str | None  # of the session that they are in
    done: int
    steps: int
    interrupted: int
    active_at: float


def progress_rows(database: Database, protocol: FlipProtocol) -> list[ParticipantProgress]:
    now = time.time()
    return [_progress(row, protocol, now) for row in database.execute(_QUERY)]


def _progress(row: Row, protocol: FlipProtocol, now: float) -> ParticipantProgress:
    active_at = row["ended_at"] or row["enrolled_at"]
    condition = None
    if row["kind"] not in (None, "between"):
        condition = "pressured" if row["pressured"] else "reflective"
    status = _status(row, now - active_at, now - opens_at(protocol, active_at))
    return ParticipantProgress(
        row["pseudonym"], row["arm"], status, condition, row["done"], row["steps"], row["interrupted"], active_at
    )


def _status(row: Row, idle_seconds: float, open_seconds: float) -> str:
    if row["kind"] is None:
        return FINISHED
    if row["stopped_at"]:
        return "stopped"
    if row["kind"] != "between":
        return f"{'left' if idle_seconds > IDLE_SECONDS else 'in'} session {row['session']}"
    if open_seconds < 0:
        return "waiting for session 2"
    return "overdue for session 2" if open_seconds > OVERDUE_DAYS * DAY else "due for session 2"
