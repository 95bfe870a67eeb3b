"""A study's SQLite database. A transaction is on disk by the time that it has ended."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

WAIT_SECONDS = 30  # for another connection to end its writing

_SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS log (at REAL NOT NULL, event TEXT NOT NULL, detail TEXT NOT NULL);
-- These two outlast a deletion, and nothing joins one to the other.
CREATE TABLE IF NOT EXISTS enrolled_ids (id_hash TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS assignments (arm TEXT NOT NULL, person INT NOT NULL, PRIMARY KEY (arm, person));
CREATE TABLE IF NOT EXISTS participants (
    pseudonym TEXT PRIMARY KEY,
    id_hash TEXT NOT NULL UNIQUE,
    code_hash TEXT NOT NULL UNIQUE,
    arm TEXT NOT NULL,
    person INT NOT NULL,
    enrolled_at REAL NOT NULL,
    stopped_at REAL,
    words_per_second REAL,
    suspicious INT NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pseudonym TEXT NOT NULL REFERENCES participants ON DELETE CASCADE,
    session INT NOT NULL,
    pressured INT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    keyed_first INT NOT NULL,
    ask_reason INT NOT NULL,
    position INT NOT NULL,
    shown_at REAL,
    shown_by TEXT,
    ended_at REAL,
    outcome TEXT,
    choice INT,
    text TEXT,
    seconds REAL,
    hours TEXT
);
CREATE INDEX IF NOT EXISTS steps_of_participant ON steps (pseudonym);
CREATE INDEX IF NOT EXISTS steps_left ON steps (pseudonym) WHERE outcome IS NULL;
"""


class Database:
    """For one thread."""

    def __init__(self, path: Path | str) -> None:
        self._connection = sqlite3.connect(path, timeout=WAIT_SECONDS, autocommit=True)
        self._connection.row_factory = sqlite3.Row
        pragmas = (
            "journal_mode = WAL",
            "synchronous = FULL",
            "fullfsync = ON",
            "foreign_keys = ON",
            "secure_delete = ON",
        )
        for pragma in pragmas:
            self._connection.execute(f"PRAGMA {pragma}")
        self._connection.executescript(_SCHEMA)
        self.execute = self._connection.execute
        self.executemany = self._connection.executemany
        self.close = self._connection.close

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.execute("ROLLBACK")

    def row(self, query: str, *values: Any) -> Any:
        """The first, or None."""
        return self.execute(query, values).fetchone()

    def fact(self, name: str) -> Any:
        found = self.row("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(found["value"]) if found else None

    def set_fact(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def log(self, event: str, detail: str = "") -> None:
        self.execute("INSERT INTO log VALUES (?, ?, ?)", (time.time(), event, detail))

    def erase_deleted(self) -> bool:
        """Empty the write-ahead log, which holds earlier copies of pages. While another reads, it cannot be done."""
        self.execute("PRAGMA busy_timeout = 0")
        is_busy = self.row("PRAGMA wal_checkpoint(TRUNCATE)")[0]
        self.execute(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")
        return not is_busy
