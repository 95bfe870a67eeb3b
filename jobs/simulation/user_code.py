"""Running a bundle of a user's code from a private copy, apart from this process's own modules."""

import contextlib
import importlib.util
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

_MAIN = "rungway_model"


class BadModel(Exception):
    """The model cannot be used at all, as opposed to failing in some replications."""


class UserCode:
    """Imported once. Its folder is the working directory inside `with code.active()`, and is gone outside it."""

    def __init__(self, files: Mapping[str, bytes], file: str, function: str) -> None:
        self._files, self._file, self._function = files, file, function
        self._roots = {_MAIN, *(name.split("/")[0].removesuffix(".py") for name in files if name.endswith(".py"))}
        self._roots -= sys.stdlib_module_names
        self._modules: dict[str, ModuleType] = {}
        self._folder = Path(tempfile.mkdtemp(prefix="rungway-model-")).resolve()
        self._folder.rmdir()

    @contextlib.contextmanager
    def active(self) -> Iterator[Callable[..., Any]]:
        self._folder.mkdir(mode=0o700)
        hidden = self._take_modules()
        sys.modules.update(self._modules)
        sys.path.insert(0, str(self._folder))
        try:
            for name, data in self._files.items():
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / name).write_bytes(data)
            with contextlib.chdir(self._folder):
                yield self._load()
        finally:
            sys.path.remove(str(self._folder))
            self._modules = self._take_modules()
            sys.modules.update(hidden)
            shutil.rmtree(self._folder, ignore_errors=True)

    def describe(self, error: BaseException) -> str:
        """An error and its last line in the user's code, in words that are the same on every worker."""
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if str(self._folder) in frame.filename]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        return re.sub(r" at 0x[0-9a-f]+", "", self._scrubbed(f"{type(error).__name__}: {str(error)[:2000]}{place}"))

    def traceback(self, error: BaseException) -> str:
        """From the first frame that is the user's own. Call it while the code is active, to get the lines' text."""
        start = error.__traceback__
        while start and str(self._folder) not in start.tb_frame.f_code.co_filename:
            start = start.tb_next
        return self._scrubbed("".join(traceback.format_exception(type(error), error, start)))

    def _scrubbed(self, text: str) -> str:
        return text.replace(f"{self._folder}/", "")

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in self._roots}

    def _load(self) -> Callable[..., Any]:
        if _MAIN not in sys.modules:
            spec: Any = importlib.util.spec_from_file_location(_MAIN, self._folder / self._file)
            sys.modules[_MAIN] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[_MAIN])
            except (Exception, SystemExit) as error:
                del sys.modules[_MAIN]
                raise BadModel(f"importing it raised {self.describe(error)}{advice(error)}") from error
        function = getattr(sys.modules[_MAIN], self._function, None)
        if not callable(function):
            own = [
                name for name, value in vars(sys.modules[_MAIN]).items() if getattr(value, "__module__", "") == _MAIN
            ]
            raise BadModel(f"it has no function '{self._function}'; it defines {', '.join(own) or 'nothing'}")
        return function


def advice(error: BaseException) -> str:
    """The fix for an error that may come of a file that was not shipped."""
    if isinstance(error, ImportError):
        return "; install the module, or list its file under `files` if it lies beside the model"
    return "; list each data file that the model reads under `files`" if isinstance(error, FileNotFoundError) else ""
