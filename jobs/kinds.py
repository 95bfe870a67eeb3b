"""The calls that every kind of job answers.

A kind's driver module provides:

    plan(config: Path) -> dict                         strict JSON, with a "summary" of lines for a terminal
    run(config: Path, out: str | Path, options: Options) -> dict       what results.json holds
    report(out: str | Path) -> dict                                    the same, rebuilt from what is stored
    portable(config: Path) -> (dict, dict)             the config for another machine, and the files that it names
    summary(results: dict) -> list[str]                                the findings, for a terminal
    STAGES                                             what `until` may name, if the kind has stages
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ..cluster.errors import InputError
from ..cluster.folder import Folder
from ..cluster.options import Options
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
    return driver.run(Path(config), out, chosen)


def report(out: str | Path) -> dict[str, Any]:
    """Rebuild results.json and report.html from what is stored, and return the results."""
    return _driver(Folder(out).require_run()).report(out)


def summary(out: str | Path, results: dict[str, Any]) -> list[str]:
    """A run's findings, as lines for a terminal."""
    return _driver(Folder(out).require_run()).summary(results)


def configured(config: Path) -> ModuleType:
    kind = read_yaml(config).get("kind")
    if kind not in KINDS:
        problem = "this key is required" if kind is None else f"'{kind}' is not a kind of job"
        raise InputError(f"{config}: kind: {problem}; {hint(kind, KINDS)}")
    return _driver(kind)


def _driver(kind: str) -> ModuleType:
    return import_module(f".{kind}.driver", __package__)
