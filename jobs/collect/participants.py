"""Enrolling, finding and deleting participants. A participant is a row of the table of that name."""

import asyncio
import secrets
import time
from sqlite3 import Row

import numpy as np

from .database import Database
from .export_files import edited_exports, remove_exports
from .folder import ServedStudy
from .keys import code_hash
from .schedule import schedule

ARMS = ("main", "control")


def by_code(study: ServedStudy, code: str) -> Row | None:
    return study.database.row("SELECT * FROM participants WHERE code_hash = ?", code_hash(code))


def by_platform_id(study: ServedStudy, platform_id: str) -> Row | None:
    return study.database.row("SELECT * FROM participants WHERE id_hash = ?", study.keys.id_hash(platform_id))


def by_pseudonym(study: ServedStudy, pseudonym: str) -> Row | None:
    return study.database.row("SELECT * FROM participants WHERE pseudonym = ?", pseudonym)


def has_enrolled(study: ServedStudy, platform_id: str) -> bool:
    """Even if they have since deleted their records."""
    return bool(study.database.row("SELECT 1 FROM enrolled_ids WHERE id_hash = ?", study.keys.id_hash(platform_id)))


def free_places(study: ServedStudy) -> dict[str, int]:
    """By arm. A deletion frees a place."""
    taken = dict(study.database.execute("SELECT arm, count(*) FROM participants GROUP BY arm").fetchall())
    return {arm: max(0, study.protocol.places(arm) - taken.get(arm, 0)) for arm in ARMS}


def enrol(study: ServedStudy, platform_id: str, code: str) -> None:
    """Call it in a transaction, for a new id and with a place free."""
    database = study.database
    arm = _next_arm(study)
    person = database.row("SELECT count(*) FROM assignments WHERE arm = ?", arm)[0]
    pseudonym = f"p{secrets.token_hex(6)}"  # a spreadsheet would take some strings of hex digits for numbers
    id_hash = study.keys.id_hash(platform_id)
    database.execute("INSERT INTO enrolled_ids VALUES (?)", (id_hash,))
    database.execute("INSERT INTO assignments VALUES (?, ?)", (arm, person))
    database.execute(
        "INSERT INTO participants (pseudonym, id_hash, code_hash, arm, person, enrolled_at) VALUES (?, ?, ?, ?, ?, ?)",
        (pseudonym, id_hash, code_hash(code), arm, person, time.time()),
    )
    database.executemany(
        """INSERT INTO steps (pseudonym, session, pressured, kind, subject, keyed_first, ask_reason, position)
        VALUES (:pseudonym, :session, :pressured, :kind, :subject, :keyed_first, :ask_reason, :position)""",
        (
            {"pseudonym": pseudonym, "session": session, "pressured": pressured, **vars(step)}
            for session, pressured, step in schedule(study.protocol, arm, person)
        ),
    )


def stop(study: ServedStudy, pseudonym: str) -> None:
    query = "UPDATE participants SET stopped_at = ? WHERE pseudonym = ? AND stopped_at IS NULL"
    study.database.execute(query, (time.time(), pseudonym))


def delete(study: ServedStudy, pseudonym: str, by: str) -> None:
    """In the server's loop. The log names the pseudonym, so that copies of an export can be mended."""
    database = study.database
    with database.transaction():
        database.execute("DELETE FROM participants WHERE pseudonym = ?", (pseudonym,))
        database.log(f"deleted by the {by}", pseudonym)
        if study.folder:
            remove_exports(database, study.folder)
            for name in edited_exports(database, study.folder):
                database.log("edited export kept", f"{name} may still hold records of {pseudonym}")
    _erase_when_free(database)


def issue_code(study: ServedStudy, pseudonym: str) -> str:
    """The old one stops working."""
    code = study.keys.return_code(secrets.token_hex())
    with study.database.transaction():
        query = "UPDATE participants SET code_hash = ? WHERE pseudonym = ?"
        study.database.execute(query, (code_hash(code), pseudonym))
        study.database.log("return code issued", pseudonym)
    return code


def flag(study: ServedStudy, pseudonym: str, suspicious: bool) -> None:
    with study.database.transaction():
        study.database.execute("UPDATE participants SET suspicious = ? WHERE pseudonym = ?", (suspicious, pseudonym))
        study.database.log("flagged" if suspicious else "flag removed", pseudonym)


def _erase_when_free(database: Database) -> None:
    if not database.erase_deleted():
        asyncio.get_running_loop().call_later(1, _erase_when_free, database)


def _next_arm(study: ServedStudy) -> str:
    """One of the free places, at random, so that an arm does not go with joining early or late."""
    free = free_places(study)
    number = study.database.row("SELECT count(*) FROM assignments")[0]
    place = np.random.default_rng([study.protocol.seed, 5, number]).integers(sum(free.values()))
    return "control" if place < free["control"] else "main"
