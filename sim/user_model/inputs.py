"""The files that a model reads without the config's listing them, and their fingerprints."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..task import Inputs
from .globs import matches

FILE = "file:"
GLOB = "glob:"
ABSENT = "absent"
MOST_BYTES = 64_000_000
MOST_FILES = 1000


def path_of(key: str) -> str:
    return key.partition(":")[2]


def is_shipped(key: str) -> bool:
    """What lies in the model's folder travels to the workers. An absolute path is read where it is."""
    return not path_of(key).startswith("/")


def entries(key: str, folder: Path, config: str | None) -> dict[str, Path]:
    """What a relative key names in a folder, by its path from there. A folder's name ends in a slash."""
    path = path_of(key)
    if key.startswith(FILE):
        return {path: folder / path} if (folder / path).is_file() else {}
    found = {match.relative_to(folder).as_posix(): match for match in matches(folder, path, config) if match != folder}
    files = {name: match for name, match in found.items() if match.is_file()}
    return files | {f"{name}/": match for name, match in found.items() if match.is_dir()}


def contents(found: Mapping[str, Path]) -> dict[str, bytes]:
    return {name: b"" if name.endswith("/") else path.read_bytes() for name, path in found.items()}


def fingerprint_of(key: str, folder: Path, config: str | None) -> str:
    """An absolute pattern is known by the names that it matches, and all else by its contents too."""
    path = path_of(key)
    if is_shipped(key):
        found = entries(key, folder, config)
        return _digest({name: _checksum(match) for name, match in found.items()}) if found else ABSENT
    if key.startswith(FILE):
        return _checksum(Path(path))
    return _digest([os.fspath(match) for match in matches(Path("/"), path.lstrip("/"))])


def merged(records: Iterable[Inputs]) -> tuple[dict[str, str | None], list[str]]:
    """All their keys, and those on which they disagree."""
    known: dict[str, str | None] = {}
    disputed = set()
    for record in records:
        for key, fingerprint in record.items():
            if known.setdefault(key, fingerprint) != fingerprint:
                disputed.add(key)
            if fingerprint is None:
                known[key] = None
    return known, sorted(key for key in disputed if known[key] is not None)


def described(key: str) -> str:
    return f"the file {path_of(key)}" if key.startswith(FILE) else f"the files that match {path_of(key)}"


def _checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # also a folder
        return ABSENT


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def too_large(name: str) -> str:
    return (
        f"with {name}, the model passes {MOST_FILES:,} files or {MOST_BYTES:,} bytes; "
        "read large data from an absolute path that every node has"
    )
