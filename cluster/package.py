"""rungway's own folders, which in a checkout lie among others, and whether its requirements are installed."""

import platform
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
WORKER_FOLDERS = ("capture", "cluster", "jobs", "sim", "stats")  # the code that every node must agree on
FOLDERS = (*WORKER_FOLDERS, "configs", "scripts")


def mismatches(requirements: Iterable[str]) -> Iterator[str]:
    """A library that is missing is let pass, since a simulation, for one, needs no torch."""
    if sys.version_info < (3, 12):  # noqa: UP036 - the cluster's Python is not ours to choose
        yield f"Python {platform.python_version()}, and rungway needs 3.12 or later"
    for requirement, found in _installed(requirements):
        if found and not requirement.specifier.contains(found, prereleases=True):
            yield f"{requirement.name} {found}, and rungway needs {requirement.specifier}"


def missing(requirements: Iterable[str]) -> list[str]:
    return [requirement.name for requirement, found in _installed(requirements) if not found]


def _installed(requirements: Iterable[str]) -> Iterator[tuple[Requirement, str | None]]:
    """Each requirement but those of extras, with the version that is here."""
    for requirement in map(Requirement, requirements):
        if requirement.marker is None:
            try:
                yield requirement, version(requirement.name)
            except PackageNotFoundError:
                yield requirement, None
