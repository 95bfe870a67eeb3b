"""The shipped examples."""

import os
import shutil
from pathlib import Path
from typing import Any

from ..cluster.errors import InputError
from ..cluster.messages import hint
from ..configs import EXAMPLES, example_names
from .kinds import run

_BORROWED = {"items": ["collect/bank.csv"]}  # the files that an example takes from another


def init(kind: str, folder: str | Path) -> list[Path]:
    """Copy an example and its data into `folder`, and return the new files. Nothing is ever overwritten."""
    kinds = example_names()
    if kind not in kinds:
        raise InputError(f"there is no example called '{kind}'; {hint(kind, kinds)}")
    sources = [path for path in (EXAMPLES / kind).rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    copies = {Path(folder) / source.relative_to(EXAMPLES / kind): source for source in sorted(sources)}
    copies |= {Path(folder, Path(name).name): EXAMPLES / name for name in _BORROWED.get(kind, ())}
    try:
        for copy in filter(os.path.lexists, copies):
            raise InputError(f"{copy} already exists; choose another folder")
        for parent in {copy.parent for copy in copies}:
            if os.path.lexists(parent) and not parent.is_dir():
                raise InputError(f"{parent} is not a folder; choose another")
        for copy, source in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another folder") from None
    return list(copies)


def demo(out: str | Path = "rungway-demo", *, progress: bool = True) -> dict[str, Any]:
    """Run the capture example where it is shipped, and return its results."""
    return run(EXAMPLES / "capture" / "config.yaml", out, progress=progress, in_process=False)
