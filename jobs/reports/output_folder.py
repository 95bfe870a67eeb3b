"""The folder that an analysis writes. All of an earlier analysis's output is replaced, and nothing else is touched.

The report ends in a comment with the checksum of each file that was written with it.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError
from ...cluster.folder import STAMP
from ...cluster.storage import digest
from .result import Result

JOURNAL = ".rungway-replacing.json"  # a manifest of both old and new files, there only while they change places
MARK = b"\n<!-- Checksums of rungway's output: "
MARK_END = b" -->\n"
REPORT = "report.html"
SESSIONS = "sessions.csv"
NAMES = ("results.json", REPORT, "dataset-card.md", "weights.csv", SESSIONS)
_FIX = "choose another folder for --out"

Manifest = dict[str, list[str]]
"""For each file of an output, the checksums that it may have."""


def write_analysis(result: Result, out: str | Path | None, inputs: Sequence[Path]) -> dict[str, Any]:
    """The result's values, once its files are in `out`, if that is given."""
    if out is not None:
        replace_output(out, result.files(), inputs)
    return result.values


def replace_output(out: str | Path, texts: Mapping[str, str], inputs: Sequence[Path]) -> None:
    """Write each text under its name, one of NAMES; the report is one of them. A refusal changes nothing."""
    require_analysis_folder(out)
    folder = Path(out)
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    files[REPORT] += MARK + json.dumps(_manifest_of(files)).encode() + MARK_END
    try:
        earlier = _journal(folder) or _listed_in_report(folder)
        for name in sorted({*files, *earlier}):
            _require_replaceable(folder / name, earlier.get(name, []), files.get(name), inputs)
        _replace(folder, earlier, files)
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}; {_FIX}") from None


def require_analysis_folder(out: str | Path) -> None:
    if re.match(r"\w\w+:/", str(out)):
        raise InputError(f"{out}: an analysis writes to a folder on this machine; {_FIX}")
    if Path(out, STAMP).is_file() and Path(out, "job").is_dir():
        raise InputError(f"{Path(out)}: holds a run, whose results would be lost; {_FIX}")


def _require_replaceable(path: Path, own: Sequence[str], new: bytes | None, inputs: Sequence[Path]) -> None:
    if not os.path.lexists(path):
        return
    if path.resolve() in [source.resolve() for source in inputs]:
        raise InputError(f"{path}: this input would be overwritten; {_FIX}")
    old = path.read_bytes() if path.is_file() and not path.is_symlink() else None
    if path.name == SESSIONS and old is not None:  # people may be following it, so it may only grow
        if not new or not old or not set(old.splitlines()) <= set(new.splitlines()):
            raise InputError(f"{path}: holds another plan, or answers, which would be lost; {_FIX}")
    elif old is None or (old != new and digest(old) not in own):
        raise InputError(f"{path}: no analysis wrote this file as it now stands; move it away, or {_FIX}")


def _replace(folder: Path, earlier: Manifest, files: Mapping[str, bytes]) -> None:
    """Every file is on disk before any is put in place, so a full disk leaves the earlier output whole."""
    written = _manifest_of(files)
    either = {name: [*earlier.get(name, []), *written.get(name, [])] for name in {**earlier, **written}}
    folder.mkdir(parents=True, exist_ok=True)
    _put(folder, {JOURNAL: json.dumps(either).encode(), **files})
    for name in earlier.keys() - files.keys():
        (folder / name).unlink(missing_ok=True)
    (folder / JOURNAL).unlink()


def _put(folder: Path, files: Mapping[str, bytes]) -> None:
    staged = {name: folder / f".rungway-partial-{name}" for name in files}
    try:
        for name, path in staged.items():
            path.unlink(missing_ok=True)
            path.write_bytes(files[name])
        for name, path in staged.items():
            path.replace(folder / name)
    finally:
        for path in staged.values():
            path.unlink(missing_ok=True)


def _manifest_of(files: Mapping[str, bytes]) -> Manifest:
    return {name: [digest(data)] for name, data in files.items()}


def _parsed(data: bytes) -> Manifest:
    with suppress(ValueError, TypeError):
        listed = json.loads(data)
        return {name: list(listed[name]) for name in NAMES if name in listed}
    return {}


def _journal(folder: Path) -> Manifest:
    return _parsed((folder / JOURNAL).read_bytes()) if (folder / JOURNAL).is_file() else {}


def _listed_in_report(folder: Path) -> Manifest:
    report = (folder / REPORT).read_bytes() if (folder / REPORT).is_file() else b""
    page, _, comment = report.rpartition(MARK)
    listed = _parsed(comment.removesuffix(MARK_END))
    if listed.get(REPORT) != [digest(page)]:
        return {}
    return listed | {REPORT: [digest(report)]}
