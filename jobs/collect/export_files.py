"""The files of an export. They are known by their checksums, so that one which its user has edited is never lost."""

from collections.abc import Mapping
from pathlib import Path

from ...cluster.errors import InputError
from ...cluster.storage import Store, digest
from .database import Database
from .folder import EXPORTS


def edited_exports(database: Database, folder: Path) -> list[str]:
    return [name for name in EXPORTS if (folder / name).exists() and not _is_own(database, folder / name)]


def require_replaceable(database: Database, folder: Path) -> None:
    for name in edited_exports(database, folder):
        raise InputError(f"{folder / name} was changed after it was exported; move it out of {folder}")


def note_exports(database: Database, files: Mapping[str, bytes]) -> None:
    """Before they are written. The earlier checksums stay, since a crash may leave the earlier files."""
    database.set_fact("exported", sorted({*(database.fact("exported") or ()), *map(digest, files.values())}))


def write_exports(folder: Path, files: Mapping[str, bytes]) -> None:
    store = Store(folder)
    for name, data in files.items():
        store.put(name, data)


def remove_exports(database: Database, folder: Path) -> None:
    for name in EXPORTS:
        if _is_own(database, folder / name):
            (folder / name).unlink()


def _is_own(database: Database, path: Path) -> bool:
    return path.is_file() and digest(path.read_bytes()) in (database.fact("exported") or ())
