"""The calls that every kind of job answers.

A kind's driver module provides:

    plan(config: Path) -> dict                         strict JSON, with a "summary" of lines for a terminal
    run(config: Path, out: str | Path, options: Options) -> dict       what results.json holds
    report(out: str | Path) -> dict                                    the same, rebuilt from what is stored
    portable(config: Path) -> (dict, dict)             the config for another machine, and the files that it names
    summary(results: dict) -> list[str]                                the findings, for a terminal
    after_failure(out: str | Path)                                     if a failed run can leave stale results
    WRITES                                             the top-level names that it uses in a run folder
    STAGES                                             what `until` may name, if the kind has stages
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ..cluster.errors import InputError, WorkFailed
from ..cluster.folder import Folder
from ..cluster.lock import Lock
from ..cluster.options import Options
from ..cluster.scratch import sweep
from ..cluster.storage import StorageError
from .specs import hint, read_yaml

KINDS = ("capture", "simulation", "study")


def plan(config: str | Path) -> dict[str, Any]:
    """Check all that can be checked without weights or workers, and say how large the job is."""
    return configured(Path(config)).plan(Path(config))


def run(config: str | Path, out: str | Path, **options: Any) -> dict[str, Any]:
    """Run or resume a job in `out`, write its results and report there, and return the results.

    The options are the command's: `workers`, `address`, `gpus`, `gpu_type`, `wait`, `stall` and `until`; and
    `progress`.
    """
    driver, chosen = configured(Path(config)), Options(**options)
    if chosen.until is not None and chosen.until not in (stages := getattr(driver, "STAGES", ())):
        fix = hint(chosen.until, stages) if stages else "only a study has stages"
        raise InputError(f"--until {chosen.until}: not a stage of {config}; {fix}")
    sweep()
    try:
        return driver.run(Path(config), out, chosen)
    except WorkFailed as failure:
        if hasattr(driver, "after_failure") and not isinstance(failure, StorageError):
            with suppress(InputError, WorkFailed), _locked(out) as kind:  # the first error is the one to tell
                if _driver(kind) is driver:
                    driver.after_failure(out)
        raise


def report(out: str | Path) -> dict[str, Any]:
    """Rebuild results.json and report.html from what is stored, and return the results.

    A capture or study with unfinished rungs is reported without them, and PartialResults is raised.
    """
    with _locked(out) as kind:
        return _driver(kind).report(out)


def summary(out: str | Path, results: dict[str, Any]) -> list[str]:
    """A run's findings, as lines for a terminal."""
    return _driver(Folder(out).require_run()).summary(results)


def configured(config: Path) -> ModuleType:
    kind = read_yaml(config).get("kind")
    if kind not in KINDS:
        problem = "this key is required" if kind is None else f"'{kind}' is not a kind of job"
        raise InputError(f"{config}: kind: {problem}; {hint(kind, KINDS)}")
    return _driver(kind)


@contextmanager
def _locked(out: str | Path) -> Iterator[str]:
    """Hold a run folder, as a run does. Yields its kind."""
    folder = Folder(out)
    kind = folder.require_run()
    try:
        lock = Lock(folder.store)
    except StorageError as error:
        raise InputError(f"{error}; mend that, or report on a copy of the folder") from None
    try:
        yield kind
    finally:
        lock.release()


def _driver(kind: str) -> ModuleType:
    return import_module(f".{kind}.driver", __package__)
