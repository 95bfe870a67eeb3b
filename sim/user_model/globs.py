"""What a pattern matches in a model's folder. Wildcards skip dotfiles, run folders and the config itself."""

import fnmatch
import glob
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePath

_STAMP = "run.json"
_RUN_CONTENTS = (_STAMP, "job", "report.html", "results.json", "values")


def matches(folder: Path, pattern: str, config: str | None = None, *, deep: bool = False) -> list[Path]:
    """Files and folders. With `deep`, also all that those folders hold."""
    if (folder / pattern).exists():
        named = folder / pattern
        found = [named]
    else:
        named = folder.joinpath(*takewhile(lambda part: not glob.has_magic(part), PurePath(pattern).parts))
        dotted = [part for part in PurePath(pattern).parts if part.startswith(".")]
        found = [path for path in folder.glob(pattern) if not is_skipped(path, folder, named, dotted)]
    if deep:
        found += [path for match in found for path in match.rglob("*") if not is_skipped(path, folder, match)]
    unwanted = folder / config if config and folder / config != named else None
    return sorted({path for path in found if path != unwanted})


def is_skipped(path: Path, folder: Path, named: Path, dotted: Sequence[str] = ()) -> bool:
    """Whether a wildcard under `named` passes over this path. `dotted` are patterns that ask for a dot."""
    place = named
    for part in path.relative_to(named).parts:
        if part == "__pycache__" or (part in _RUN_CONTENTS and place == folder and _is_run(folder)):
            return True
        if part.startswith(".") and not any(fnmatch.fnmatchcase(part, pattern) for pattern in dotted):
            return True
        place = place / part
        if _is_run(place):
            return True
    return False


def is_covered(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern would match this file or a folder above it, if wildcards skipped nothing."""
    places = [name, *map(str, PurePath(name).parents[:-1])]
    return any(fnmatch.fnmatchcase(place, str(PurePath(pattern))) for place in places for pattern in patterns)


def _is_run(folder: Path) -> bool:
    return (folder / _STAMP).is_file() and (folder / "job").is_dir()
