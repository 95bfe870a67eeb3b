"""The one handle through which the driver and the workers reach a run folder."""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import obstore.exceptions
from obstore.store import LocalStore, ObjectStore

from . import s3
from .errors import InputError, WorkFailed
from .progress import progress

FEW_FILES = 32  # which would not repay starting threads
CONNECTIONS = 32
S3_PAGE = 1000


log = logging.getLogger(__name__)


class Entry(NamedTuple):
    key: str
    size: int
    modified: float


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(value: Any) -> str:
    """The digest of a JSON value, whatever the order of its keys."""
    return digest(json.dumps(value, sort_keys=True).encode())


class StorageError(WorkFailed):
    """Storage refused an operation, or stayed out of reach."""


class Store:
    """A folder or an S3 prefix. A write is atomic, and durable once it returns."""

    def __init__(self, location: str | Path) -> None:
        self.folder = None if re.match(r"\w\w+:/", str(location)) else Path(location).expanduser().absolute()
        self._location = str(self.folder or "s3://" + "/".join(filter(None, s3.parse(str(location)))))
        self.retry_timeout = 0.0  # seconds to keep trying through an outage

    def __str__(self) -> str:
        return self._location

    @property
    def objects(self) -> ObjectStore:
        """The library's own handle, which zarr reads through."""
        return LocalStore(self.folder) if self.folder else s3.open_bucket(self._location)

    def require_writable(self) -> None:
        """Refuse a location that cannot be used, without writing to it."""
        if not self.folder:
            try:
                self.holds("job")
            except StorageError as error:
                raise InputError(f"{error}; check the bucket's name, AWS_ENDPOINT_URL and the credentials") from None
            return
        nearest = next(folder for folder in (self.folder, *self.folder.parents) if os.path.lexists(folder))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"cannot write to {self}: {nearest} is not a writable folder; choose another --out")

    def get(self, key: str) -> bytes | None:
        def read() -> bytes | None:
            with suppress(FileNotFoundError):
                return bytes(self.objects.get(key).bytes())

        return self._retrying(f"read {key}", read) if self._may_hold("") else None

    def checksum(self, key: str) -> str | None:
        """The digest of what a key holds. A local file is not copied into memory for it."""
        with suppress(OSError):
            if self.folder:
                with (self.folder / key).open("rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()
        data = self.get(key)
        return None if data is None else digest(data)

    def version(self, key: str) -> str | None:
        """What changes whenever a key is written: S3's ETag, or a local file's inode, time and size."""

        def look() -> str | None:
            with suppress(FileNotFoundError):
                return self.objects.head(key)["e_tag"]

        return self._retrying(f"look for {key}", look)

    def put(self, key: str, data: bytes) -> None:
        self._write(key, data, "overwrite")

    def put_new(self, key: str, data: bytes) -> bool:
        """Write only if the key is absent, and say whether it now holds this data."""
        return self._write(key, data, "create") or self.get(key) == data

    def delete(self, key: str) -> None:
        def remove() -> None:
            with suppress(FileNotFoundError):
                self.objects.delete(key)

        self._retrying(f"delete {key}", remove)

    def delete_all(self, prefix: str) -> None:
        if self.folder:
            shutil.rmtree(self.folder / prefix, ignore_errors=True)
            with suppress(OSError):  # the folders above it, as far as they are empty
                for parent in Path(prefix).parents[:-1]:
                    (self.folder / parent).rmdir()
        else:
            list(self.map(self.delete, [entry.key for entry in self.list(prefix)]))

    def remove_temporary_files(self, key: str) -> None:
        """Remove what writers that were killed left of a finished file: obstore stages it as KEY#1, KEY#2, ..."""
        with suppress(OSError):
            for number in count(1) if self.folder else ():
                Path(f"{self}/{key}#{number}").unlink()

    def list(self, prefix: str) -> Iterator[Entry]:
        if self.folder:
            batches = self.objects.list(prefix, chunk_size=1000) if self._may_hold(prefix) else iter(())
            pages = iter(lambda: self._retrying(f"list {prefix}", lambda: next(batches, [])), [])
        else:
            pages = self._pages(prefix)
        for found in chain.from_iterable(pages):
            yield Entry(found["path"], found["size"], found["last_modified"].timestamp())

    def holds(self, name: str) -> bool:
        """Whether there is an object, or there are objects, under this name."""
        return bool(self._mode(name)) if self.folder else any(self.list(name)) or self.get(name) is not None

    def map[T, R](self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`read` each item in order; on S3, many at a time."""
        return map(read, items) if self.folder else _in_threads(read, items)

    def write_each[R](self, write: Callable[[str], R], keys: Collection[str]) -> Sequence[R]:
        """Many files are written at a time on a disk too, where their syncs then share one wait."""
        return [*(_in_threads(write, keys) if self.folder and len(keys) > FEW_FILES else self.map(write, keys))]

    def get_record(self, key: str) -> Any | None:
        """A value stored as `record(value)`, or None if it is absent or damaged."""
        data = self.get(key)
        try:
            sealed = json.loads(data or b"")
            return sealed["record"] if fingerprint(sealed["record"]) == sealed["sha256"] else None
        except (ValueError, LookupError, TypeError):
            return None

    def _may_hold(self, prefix: str) -> bool:
        return not self.folder or stat.S_ISDIR(self._mode(prefix))

    def _mode(self, name: str) -> int:
        """Of a local file, or 0 if there is none. `Path.exists` would take a disk's fault for its absence."""

        def look() -> int:
            with suppress(FileNotFoundError, NotADirectoryError):
                return Path(f"{self}/{name}").stat().st_mode
            return 0

        return self._retrying(f"look for {name}", look)

    def _pages(self, prefix: str) -> Iterator[Sequence[Any]]:
        """Each page is a request of its own, which S3's sorted keys allow, so that one can be tried again."""

        def after(key: str | None) -> Sequence[Any]:
            listing = partial(self.objects.list, prefix, offset=key, chunk_size=S3_PAGE)
            return self._retrying(f"list {prefix}", lambda: next(listing(), []))

        yield (page := after(None))
        while len(page) == S3_PAGE:
            yield (page := after(page[-1]["path"]))

    def _write(self, key: str, data: bytes, mode: Literal["create", "overwrite"]) -> bool:
        def write() -> bool:
            created = False
            if self.folder and not self.folder.is_dir():
                self.folder.mkdir(parents=True, exist_ok=True)
            with suppress(obstore.exceptions.AlreadyExistsError):
                created = bool(self.objects.put(key, data, mode=mode, use_multipart=False))
            for written in (self.folder / key, (self.folder / key).parent) if self.folder else ():
                descriptor = os.open(written, os.O_RDONLY)  # obstore renames without syncing
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
            return created

        return self._retrying(f"write {key}", write)

    def _retrying[R](self, action: str, operation: Callable[[], R]) -> R:
        start = time.monotonic()
        pause = 0.25
        while True:
            try:
                return operation()
            except (obstore.exceptions.BaseError, OSError) as error:
                cause = " ".join(s3.redacted(str(error).partition("\n\nDebug source")[0]).split())
                may_pass = _may_pass(cause) if self.folder else s3.may_pass(error, cause)
                if time.monotonic() - start >= self.retry_timeout or not may_pass:
                    raise StorageError(f"cannot {action} in {self}: {cause}") from None
            pause = min(2 * pause, 10)
            log.warning("Retrying in %g s to %s: %s", pause, action, cause, extra={"run": str(self)})
            progress.debug("waiting for storage")
            time.sleep(pause)


def _in_threads[T, R](call: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    waiting = iter(items)
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        while batch := [*islice(waiting, 8 * CONNECTIONS)]:
            yield from threads.map(call, batch)


def _may_pass(cause: str) -> bool:
    """Of local errors, only I/O errors and stale NFS handles do."""
    return bool(re.search(rf"(os error|Errno) ({errno.EIO}|{errno.ESTALE})\b", cause))


def record(value: Any) -> bytes:
    """A JSON value with its own checksum, for bookkeeping that no receipt covers."""
    plain = json.loads(json.dumps(value))
    return json.dumps({"record": plain, "sha256": fingerprint(plain)}).encode()
