"""What a submitted job runs: the `rungway` command, once the cluster's libraries are seen to fit the shipped code."""

import platform
import shutil
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path

from packaging.requirements import Requirement


def mismatches(requirements: Iterable[str]) -> Iterator[str]:
    """A library that is missing is let pass, since a simulation, for one, needs no torch."""
    if sys.version_info < (3, 11):  # noqa: UP036 - the cluster's Python is not ours to choose
        yield f"Python {platform.python_version()}, and rungway needs 3.11 or later"
    for requirement in map(Requirement, requirements):
        try:
            found = version(requirement.name)
        except PackageNotFoundError:
            continue
        if requirement.marker is None and not requirement.specifier.contains(found, prereleases=True):
            yield f"{requirement.name} {found}, and rungway needs {requirement.specifier}"


def launch() -> None:
    if not (problems := list(mismatches(requires("rungway") or ()))):
        try:
            from contextlib import chdir

            from ..cluster.connection import restore_home
            from ..cluster.scratch import scratch_folder
            from ..cluster.submission import ARCHIVE
            from .cli import main

            restore_home()
            with scratch_folder() as folder, chdir(folder):
                shutil.unpack_archive(Path(__file__).parents[1] / ARCHIVE)
                main(prog_name="rungway")
        except ModuleNotFoundError as error:
            problems = [f"no {error.name}"]
    print(f"Error: the cluster has {'; '.join(problems)}. Install what rungway needs on every node", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    launch()
