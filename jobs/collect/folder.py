"""A study's folder: its stamp, its database, and the protocol that it holds its config to."""

import json
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from ...cluster.errors import InputError
from ...cluster.folder import STAMP, Folder
from ...cluster.units import FORMAT
from ..reports.run_folder import COLLECTION
from .database import Database
from .keys import StudyKeys, read_or_create_keys
from .protocol import FIXED, FlipProtocol

DATABASE = "study.sqlite"
LOCK = "server.lock"
EXPORTS = ("answers.csv", "conditions.jsonl", "participants.csv", "reasons.csv", "log.csv", "plan.yaml")


@dataclass(frozen=True)
class ServedStudy:
    protocol: FlipProtocol
    database: Database
    keys: StudyKeys
    folder: Path | None = None  # the demo has none
    server_run: str = field(default_factory=lambda: secrets.token_hex(4))  # another after each restart


@contextmanager
def served_study(config: Path, protocol: FlipProtocol, out: Path, key_file: Path) -> Iterator[ServedStudy]:
    """Creates the folder and the keys, if they are new. One server holds a folder at a time."""
    if key_file.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{key_file}: the key must be kept apart from the study; choose a file outside {out}")
    folder = Folder(out)
    folder.require_room_for(COLLECTION, [DATABASE, *EXPORTS])
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.store.put_new(STAMP, json.dumps({"format": FORMAT, "kind": COLLECTION}).encode())
    try:
        lock = FileLock(out / LOCK, blocking=False).acquire()
    except Timeout:
        raise InputError(f"another rungway is serving {out}; stop it, or choose another --out") from None
    (out / DATABASE).touch(mode=0o600)
    with lock, _opened(out) as database:
        with database.transaction():
            keys = _own_keys(database, key_file)
            _adopt(database, config, protocol)
        database.erase_deleted()  # in case the last server ended before it could
        yield ServedStudy(protocol, database, keys, out)


@contextmanager
def stored_study(out: Path) -> Iterator[tuple[Database, FlipProtocol]]:
    """It may be served meanwhile."""
    if Folder(out).stamped_kind() != COLLECTION or not (out / DATABASE).is_file():
        raise InputError(f"{out} holds no collected study; give the --out of `rungway collect serve`")
    with _opened(out) as database:
        if not (protocol := database.fact("protocol")):
            raise InputError(f"{out} has never been served, so it holds no answer")
        yield database, FlipProtocol.model_validate(protocol)


@contextmanager
def _opened(out: Path) -> Iterator[Database]:
    try:
        database = Database(out / DATABASE)
    except sqlite3.Error as error:
        raise InputError(f"{out / DATABASE}: {error}; mend its permissions, or restore it from a copy") from None
    with closing(database):
        yield database


def _has_enrolled(database: Database) -> bool:
    return database.row("SELECT 1 FROM assignments") is not None


def _own_keys(database: Database, path: Path) -> StudyKeys:
    """Under another key, everybody could enrol again."""
    is_bound = _has_enrolled(database)
    if is_bound and not path.exists():
        raise InputError(f"the study's key file is not at {path}; put it back, or name it with --key")
    keys = read_or_create_keys(path)
    if is_bound and database.fact("key_check") != keys.keyed_hash("check"):
        raise InputError(f"{path} holds another study's key; name this one's with --key")
    database.set_fact("key_check", keys.keyed_hash("check"))
    return keys


def _adopt(database: Database, config: Path, protocol: FlipProtocol) -> None:
    now = protocol.model_dump(mode="json")
    before = database.fact("protocol") if _has_enrolled(database) else now
    for key in (key for key in now if now[key] != before[key]):
        if key in FIXED:
            raise InputError(
                f"{config}: {key}: it has changed since people enrolled; restore it, or choose another --out"
            )
        database.log("config changed", f"{key} was {json.dumps(before[key])}, and is {json.dumps(now[key])}")
    database.set_fact("protocol", now)
    database.log("server started")
