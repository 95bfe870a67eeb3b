"""A user's model file with the modules beside it that it imports, and any data that the config lists."""

import ast
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ...cluster.errors import InputError
from ...sim.user_model.globs import matches
from ...sim.user_model.inputs import MOST_BYTES, MOST_FILES, too_large


def config_name(config: Path, folder: Path) -> str:
    """The config's path from the model's folder."""
    return os.path.relpath(config.parent.resolve() / config.name, folder.resolve())


def model_files(config: Path, model: Path, patterns: Sequence[str]) -> dict[str, bytes]:
    """The contents of each file, by its path from the model's folder. Nothing is imported or run."""
    if not model.is_file():
        raise InputError(f"{config}: model: there is no file {model}; the path starts from the config's folder")
    waiting = [model, *(path for pattern in patterns for path in _listed(config, model.parent, pattern))]
    files: dict[str, bytes] = {}
    room = MOST_BYTES
    while waiting:
        path = waiting.pop()
        if (name := path.relative_to(model.parent).as_posix()) in files:
            continue
        try:
            room -= path.stat().st_size
            if room < 0 or len(files) >= MOST_FILES:
                raise InputError(f"{config}: {too_large(name)}")
            files[name] = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if path.suffix == ".py":
            waiting += _imported(path, files[name], model.parent)
    return dict(sorted(files.items()))


def data_files(folder: Path, skips: Callable[[str], bool]) -> dict[str, bytes]:
    """As much of a folder, other than Python, as could be shipped, from the top down."""
    files = {}
    room = MOST_BYTES
    for name in islice(_names_below(folder, skips), MOST_FILES):
        path = folder / name
        with suppress(OSError):
            if path.suffix not in (".py", ".pyc", ".so") and path.is_file() and path.stat().st_size <= room:
                files[name] = path.read_bytes()
                room -= len(files[name])
    return files


def _names_below(folder: Path, skips: Callable[[str], bool]) -> Iterator[str]:
    waiting = deque([folder])
    while waiting:
        with suppress(OSError):  # it is a file, or cannot be listed
            for path in sorted(waiting.popleft().iterdir()):
                if not skips(name := path.relative_to(folder).as_posix()):
                    waiting.append(path)
                    yield name


def _listed(config: Path, folder: Path, pattern: str) -> list[Path]:
    inside = pattern and not Path(pattern).is_absolute() and ".." not in Path(pattern).parts and Path(pattern).parts
    try:
        found = matches(folder, pattern, config_name(config, folder), deep=True) if inside else []
    except ValueError as error:
        raise InputError(f"{config}: files: '{pattern}': {error}") from None
    if not any(path.is_file() for path in found):
        raise InputError(
            f"{config}: files: '{pattern}' matches no file in {folder}; give a path inside that folder. "
            "Wildcards skip dotfiles, run folders and the config"
        )
    return [path for path in found if path.is_file()]


def _imported(path: Path, source: bytes, folder: Path) -> Iterator[Path]:
    """The files under `folder` that a module's import statements name, wherever in it they stand."""
    try:
        tree = ast.parse(source, path)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path}, line {getattr(error, 'lineno', None) or 1}: not valid Python: {error.args[0]}"
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = path.relative_to(folder).parts[: -node.level] if node.level else ()
            names = [[*package, *(node.module.split(".") if node.module else ()), alias.name] for alias in node.names]
        else:
            continue
        for parts in (name[:depth] for name in names for depth in range(1, len(name) + 1)):
            place = folder.joinpath(*parts)
            for module in filter(Path.is_file, [place / "__init__.py", place.with_name(f"{place.name}.py")]):
                if parts[0] in sys.stdlib_module_names:
                    raise InputError(f"{module} hides Python's own module '{parts[0]}'; rename it")
                yield module
