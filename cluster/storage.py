"""The one handle through which the driver and the workers reach a run folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import obstore.exceptions
from obstore.store import LocalStore, ObjectStore

from .errors import InputError


class Entry(NamedTuple):
    key: str
    size: int
    modified: float


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(value: Any) -> str:
    """The digest of a JSON value, whatever the order of its keys."""
    return digest(json.dumps(value, sort_keys=True).encode())


class Store:
    """An object store. A write is atomic, and durable once it returns."""

    def __init__(self, location: str | Path) -> None:
        if "://" in str(location):
            raise InputError(f"{location}: a run is stored in a folder; give a path")
        self.path = Path(location).expanduser().absolute()

    def __str__(self) -> str:
        return str(self.path)

    @property
    def objects(self) -> ObjectStore:
        """The library's own handle, which zarr reads through."""
        return LocalStore(self.path)

    def require_writable(self) -> None:
        """Refuse a location that cannot be written, without writing to it."""
        nearest = next(folder for folder in (self.path, *self.path.parents) if os.path.lexists(folder))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"cannot write to {self}: {nearest} is not a writable folder; choose another --out")

    def get(self, key: str) -> bytes | None:
        try:
            return bytes(self.objects.get(key).bytes()) if self.path.is_dir() else None
        except FileNotFoundError:
            return None

    def put(self, key: str, data: bytes) -> None:
        with self._durably(key):
            self.objects.put(key, data, use_multipart=False)

    def put_new(self, key: str, data: bytes) -> bool:
        """Write only if the key is absent, and say whether it was."""
        with self._durably(key), suppress(obstore.exceptions.AlreadyExistsError):
            self.objects.put(key, data, mode="create")
            return True
        return False

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.objects.delete(key)

    def list(self, prefix: str) -> Iterator[Entry]:
        for batch in self.objects.list(prefix, chunk_size=2000) if (self.path / prefix).is_dir() else ():
            for found in batch:
                yield Entry(found["path"], found["size"], found["last_modified"].timestamp())

    def holds(self, name: str) -> bool:
        """Whether there is an object, or there are objects, under this name."""
        return (self.path / name).exists()

    def get_record(self, key: str) -> Any | None:
        """A value stored as `record(value)`, or None if it is absent or damaged."""
        try:
            sealed = json.loads(self.get(key) or b"")
            return sealed["record"] if fingerprint(sealed["record"]) == sealed["sha256"] else None
        except (ValueError, LookupError, TypeError):
            return None

    @contextmanager
    def _durably(self, key: str) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            yield
        except obstore.exceptions.GenericError as error:
            raise OSError(f"cannot write {self.path / key}: {str(error).splitlines()[0]}") from None
        for written in (self.path / key, (self.path / key).parent):  # obstore renames without syncing
            descriptor = os.open(written, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def record(value: Any) -> bytes:
    """A JSON value with its own checksum, for bookkeeping that no receipt covers."""
    plain = json.loads(json.dumps(value))
    return json.dumps({"record": plain, "sha256": fingerprint(plain)}).encode()
