"""Watches which files a model opens and lists, from inside its process, through Python's audit events.

What it seeks beside itself is copied from its own folder just before it looks. Every input gets a fingerprint.
"""

import glob
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from ..contract import BadModel
from ..task import CellTask
from . import inputs
from .code import UserCode, write_files
from .globs import is_covered
from .inputs import ABSENT, FILE, GLOB, MOST_BYTES, MOST_FILES, too_large
from .installed import is_installed, is_library_import

MOST_MISSES = 1000  # a model may look for a new name in every replication
_READ_BY_C = (".arrow", ".feather", ".h5", ".hdf5", ".nc", ".orc", ".parquet", ".safetensors")  # with no audit event
_TEXT_TABLES = (".csv", ".json", ".jsonl", ".ndjson", ".tsv")
DATA_SUFFIXES = _READ_BY_C + _TEXT_TABLES
_TEXT_READERS = ("duckdb", "polars", "pyarrow.csv", "pyarrow.json")  # which read those from C too
_PATH_MODULES = (__name__, "genericpath", "pathlib")
_WRITING = os.O_WRONLY | os.O_RDWR


class InputChanged(BadModel):
    """A file is not what it was when other replications read it."""


class FileWatch:
    def __init__(self, task: CellTask, code: UserCode) -> None:
        self._task = task
        self._code = code
        self._origin = Path(task.folder) if task.folder and Path(task.folder).is_dir() else None
        self._seen: dict[str, str] = {}
        self._stats: dict[str, tuple[int, int] | None] = {}  # of absolute files, when last hashed or first opened
        self._written: set[str] = set()
        self._sought: set[str] = set()  # absolute paths that were absent, since the last report
        self._named: set[str] = set()  # absolute paths of text tables in its code or parameters
        self._modules = len(sys.modules)
        self._room = MOST_BYTES - sum(map(len, code.files.values()))
        self._shipped = set(code.files)
        self._misses = 0
        self._problem: str | None = None
        self._watching = False
        self._inside = threading.local()

    def install(self) -> None:
        """For the life of the process: an audit hook cannot be removed."""
        handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "glob.glob/2": lambda pattern, _, root, __: self._on_glob(root or ".", pattern),
            "pathlib.Path.glob": self._on_glob,
            "pathlib.Path.rglob": lambda root, pattern: self._on_glob(root, f"**/{pattern}"),
            "os.chdir": self._on_lookup,
            "os.mkdir": self._on_mkdir,
            "os.rename": lambda _, target, *__: self._on_write(target),
            "os.remove": lambda path, _: self._written.discard(_absolute(path) or ""),
            "os.rmdir": lambda path, _: self._written.discard(_absolute(path) or ""),
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                self._handle(handlers[event], *arguments)

        sys.addaudithook(hook)
        os.stat = self._announced(os.stat)  # `exists` and `is_file` raise no event
        os.lstat = self._announced(os.lstat)

    @contextmanager
    def watching(self, texts: Iterable[str]) -> Iterator[None]:
        """While the model runs. `texts` are strings of its code or parameters, which may name a file for C to read."""
        self._watching = True
        try:
            for text in texts:
                if text.endswith(_READ_BY_C):
                    self._handle(self._on_open, text, "r", os.O_RDONLY)
                elif text.startswith("/") and text.endswith(_TEXT_TABLES):
                    self._named.add(text)
            yield
            while self._named and any(reader in sys.modules for reader in _TEXT_READERS):
                self._handle(self._on_open, self._named.pop(), "r", os.O_RDONLY)
        finally:
            self._watching = False
            if self._problem:  # raised here, where the model cannot catch it
                raise BadModel(self._problem)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._watching = False
        yield
        self._watching = True

    def report(self, task: CellTask) -> dict[str, str | None]:
        """Every input so far. Raises if one has changed since it was first read, here or by another worker."""
        self._note_modules()
        self._note_absences()
        before = dict(self._seen)
        for path, stat in list(self._stats.items()):
            now = _stat(path)
            if now is None and FILE + path not in self._seen:  # a temporary file
                del self._stats[path]
            elif now != stat or FILE + path not in self._seen:
                self._seen[FILE + path] = inputs.fingerprint_of(FILE + path, Path(), None)
                self._stats[path] = now
                if now != stat:
                    before.setdefault(FILE + path, ABSENT)
        found = {key: None if self._is_own(key) else fingerprint for key, fingerprint in self._seen.items()}
        for key in inputs.merged([before, task.inputs, found])[1]:
            raise InputChanged(f"{inputs.described(key)} is not what it was when the run first read it")
        # What was shipped is there without being sought.
        return {key: fingerprint for key, fingerprint in task.inputs.items() if inputs.is_shipped(key)} | found

    def _announced(self, stat: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
        @wraps(stat)
        def announced(path: Any, **options: Any) -> os.stat_result:
            if options.get("dir_fd") is None:
                self._handle(self._on_stat, path)
            return stat(path, **options)

        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if stat in supported:
                supported.add(announced)
        return announced

    def _handle(self, handler: Callable[..., None], *arguments: Any) -> None:
        if not self._watching or getattr(self._inside, "handler", False):
            return
        self._inside.handler = True
        try:
            handler(*arguments)
        except (OSError, ValueError, TypeError):  # a path that the model's own call is about to refuse
            pass
        finally:
            self._inside.handler = False

    def _on_open(self, path: Any, _mode: Any, flags: int) -> None:
        if flags & _WRITING:
            self._on_write(path)
            return
        self._on_lookup(path)
        place = _absolute(path)
        if place is None or place in self._stats or not self._is_outside_data(place):
            return
        if Path(place).is_file():
            self._stats[place] = _stat(place)
        else:
            self._sought.add(place)

    def _on_stat(self, path: Any) -> None:
        """Only the model's own tests of an absolute path count, since libraries search many places."""
        self._on_lookup(path)
        caller = sys._getframe()
        while caller.f_back and caller.f_globals.get("__name__", "").startswith(_PATH_MODULES):
            caller = caller.f_back
        place = _absolute(path) if self._is_near(caller.f_code.co_filename) else None
        if place and not os.path.lexists(place) and self._is_outside_data(place):
            self._sought.add(place)

    def _on_write(self, path: Any) -> None:
        if place := _absolute(path):
            self._written.add(place)

    def _on_mkdir(self, path: Any, *_: Any) -> None:
        if not os.path.lexists(path):
            self._on_write(path)

    def _on_lookup(self, path: Any) -> None:
        place = _absolute(path)
        if place is None or not self._is_near(place) or os.path.lexists(place) or place in self._written:
            return
        name = os.path.relpath(place, self._code.folder)
        hidden = any(part.startswith(".") and part != ".." for part in Path(name).parts)
        if "__pycache__" in name or (hidden and not is_covered(name, self._task.patterns)) or is_library_import():
            return
        if self._origin and (self._origin / name).is_dir() and not name.startswith("../"):
            Path(place).mkdir(parents=True)
        else:
            self._fetch(FILE + name)

    def _on_listing(self, path: Any) -> None:
        caller = sys._getframe(3)
        is_glob = caller.f_globals.get("__name__") == "glob" or caller.f_code.co_name == "_scandir"
        if not is_glob and not caller.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
            self._on_glob("." if path is None else path, "*")

    def _on_glob(self, root: Any, pattern: Any) -> None:
        folder = _absolute(root)
        if folder is None or is_library_import():
            return
        place = os.path.normpath(Path(glob.escape(folder)) / os.fsdecode(pattern))
        parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in place.split("/")]
        place = "/".join([*parts, "*"] if parts[-1] == "**" else parts)
        if self._is_near(place):
            self._on_lookup(folder)
            self._fetch(GLOB + os.path.relpath(place, self._code.folder))
        elif GLOB + place not in self._seen and self._is_outside_data(place):
            self._seen[GLOB + place] = inputs.fingerprint_of(GLOB + place, Path(), None)

    def _fetch(self, key: str) -> None:
        """Bring what the key names from the model's own folder, where this node has that."""
        if key in self._seen:
            return
        if shipped := self._task.inputs.get(key):
            self._seen[key] = shipped
            return
        folder = self._origin or self._code.folder
        found = inputs.entries(key, folder, self._task.config)
        if inputs.path_of(key).startswith("../"):
            if found and self._origin:
                self._problem = (
                    f"it reads {inputs.path_of(key)}, which is outside the model's folder; "
                    "move that into the folder, or give an absolute path that every node has"
                )
            return
        missing = {name: path for name, path in found.items() if not os.path.lexists(self._code.folder / name)}
        self._room -= sum(path.stat().st_size for path in missing.values())
        self._shipped |= missing.keys()
        if self._room < 0 or len(self._shipped) > MOST_FILES:
            self._problem = too_large(inputs.path_of(key))
            return
        write_files(self._code.folder, inputs.contents(missing))
        self._misses += not found
        if found or self._misses <= MOST_MISSES:
            self._seen[key] = inputs.fingerprint_of(key, folder, self._task.config)

    def _note_modules(self) -> None:
        """Modules that are neither installed nor shipped, which Python may have read from their bytecode alone."""
        for module in list(sys.modules.values())[self._modules :]:
            path = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(path, str) and path.startswith("/") and self._is_outside_data(path):
                self._stats.setdefault(path, _stat(path))
        self._modules = len(sys.modules)

    def _note_absences(self) -> None:
        """A file that has appeared since it was sought is taken for the model's own work."""
        for path in sorted(self._sought):
            if FILE + path not in self._seen and self._misses < MOST_MISSES and not os.path.lexists(path):
                self._misses += 1
                self._seen[FILE + path] = ABSENT
                self._stats[path] = None
        self._sought.clear()

    def _is_near(self, place: str) -> bool:
        """In the private copy, or a few folders above it."""
        return place.startswith(f"{self._code.root}/")

    def _is_outside_data(self, place: str) -> bool:
        if self._is_near(place) or is_installed(place) or is_library_import():
            return False
        return not any(str(path) in self._written for path in (Path(place), *Path(place).parents))

    def _is_own(self, key: str) -> bool:
        """Whether the model has written to this absolute file, or to what this absolute pattern lists."""
        path = inputs.path_of(key)
        if inputs.is_shipped(key):
            return False
        return path in self._written if key.startswith(FILE) else any(Path(own).match(path) for own in self._written)


def _absolute(path: Any) -> str | None:
    """None for a file descriptor."""
    return None if isinstance(path, int) else os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def _stat(path: str) -> tuple[int, int] | None:
    try:
        stat = Path(path).stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
