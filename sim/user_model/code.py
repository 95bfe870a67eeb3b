"""A private copy of a user's code, imported as a module."""

import ast
import importlib
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from ..contract import BadModel
from .installed import is_installed

FILES_ADVICE = "; list each data file that the model reads under `files`"
_MAIN = "rungway_model"
# Processes that the model starts, such as joblib's, find its functions by importing this.
_LOADER = """\
__file__ = {path!r}
with open(__file__, "rb") as __source:
    __code = compile(__source.read(), __file__, "exec")
del __source
exec(__code)
"""


class UserCode:
    def __init__(self, files: Mapping[str, bytes], model: str, root: Path) -> None:
        """`model` is FILE:FUNCTION, and `root` an empty folder."""
        self.files = files
        self.root = root
        self.folder = root / "up" / "up" / "model"  # deep enough that ../../data is seen to leave it
        self._file, _, self._function = model.rpartition(":")
        self._roots = {_MAIN, *(name.split("/")[0].removesuffix(".py") for name in files if name.endswith(".py"))}
        self._roots -= sys.stdlib_module_names

    @contextmanager
    def active(self) -> Iterator[None]:
        """Inside, the copy is the working directory, and its modules hide any of this process with their names."""
        loader = self.root / "loader"
        write_files(self.folder, self.files)
        write_files(loader, {f"{_MAIN}.py": _LOADER.format(path=str(self.folder / self._file)).encode()})
        hidden = self._take_modules()
        path = list(sys.path)
        sys.path[:0] = [str(loader), str(self.folder)]
        try:
            with chdir(self.folder):
                yield
        finally:
            sys.path[:] = path
            self._take_modules()
            sys.modules.update(hidden)

    def load(self) -> Callable[..., Any]:
        try:
            module = importlib.import_module(_MAIN)
        except (Exception, SystemExit) as error:
            raise BadModel(f"importing it raised {self.describe(error)}{advice(error)}") from error
        function = getattr(module, self._function, None)
        if not callable(function):
            own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == _MAIN]
            raise BadModel(f"it has no function '{self._function}'; it defines {', '.join(own) or 'nothing'}")
        return function

    def modules(self) -> dict[str, ModuleType]:
        """Those of the copy that have been imported."""
        return {name: module for name, module in list(sys.modules.items()) if name.partition(".")[0] in self._roots}

    def texts(self) -> list[str]:
        """The strings in its Python files, apart from what runs only as a script."""
        nodes = []
        for name, source in self.files.items():
            with suppress(SyntaxError, ValueError):
                statements = ast.parse(source).body if name.endswith(".py") else []
                nodes += (node for each in statements if not _is_script_block(each) for node in ast.walk(each))
        return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]

    def describe(self, error: BaseException) -> str:
        """An error and its last line in the user's code, in words that are the same on every worker."""
        lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        own = [f" ({file}, line {line})" for file, line in lines if str(self.folder) in file]
        place = own[-1] if own else ""
        return re.sub(r" at 0x[0-9a-f]+", "", self.scrubbed(f"{type(error).__name__}: {str(error)[:2000]}{place}"))

    def traceback(self, error: BaseException) -> str:
        """From the first frame that is the user's own. Call it while the code is active, to get the lines' text."""
        start = error.__traceback__
        while start and not self._is_own(start.tb_frame.f_code.co_filename):
            start = start.tb_next
        return self.scrubbed(traceback_text(error, start))

    def scrubbed(self, text: str) -> str:
        return text.replace(f"{self.folder}/", "")

    def _is_own(self, file: str) -> bool:
        """A function that was given as an object keeps the name of the file or notebook cell that it came from."""
        return str(self.folder) in file or not (is_installed(file) or file.startswith("<frozen"))

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.modules()}


def traceback_text(error: BaseException, start: TracebackType | None) -> str:
    try:
        return "".join(traceback.format_exception(type(error), error, start))
    except KeyError:  # Python's hint for a NameError lists the frame's locals, which those of a patsy formula refuse
        return "".join([*traceback.format_tb(start), f"{type(error).__name__}: {error}\n"])


def _is_script_block(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) == "__name__ == '__main__'"


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """A name that ends in a slash is a folder."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (folder / name).mkdir(exist_ok=True)
        else:
            (folder / name).write_bytes(data)


def advice(error: BaseException) -> str:
    """The fix for an error that may come of a file that was not shipped."""
    if isinstance(error, ImportError):
        return "; install the module, or list its file under `files` if it lies beside the model"
    return FILES_ADVICE if isinstance(error, FileNotFoundError) else ""
