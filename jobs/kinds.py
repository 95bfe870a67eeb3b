"""The calls that every kind of job answers. Each kind's driver is imported only when it is needed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from ..cluster.errors import InputError
from ..cluster.folder import Folder
from ..cluster.lock import Lock
from ..cluster.messages import hint
from ..cluster.options import Options
from ..cluster.scratch import sweep
from ..cluster.storage import StorageError
from .inputs.paths import JobBundle
from .inputs.yaml_files import as_config, read_yaml
from .reports.run_folder import require_job
from .stages.identity_keys import KEYS

KINDS = ("capture", "simulation", "study")


class StoredKind(Protocol):
    """A kind of run folder."""

    def report(self, folder: Folder) -> dict[str, Any]:
        """Write its result again from what is stored, and return what results.json holds."""
        ...

    def summary(self, results: dict[str, Any]) -> list[str]:
        """The findings, for a terminal."""
        ...


class Kind(StoredKind, Protocol):
    """A kind of config. Its driver's module has these names."""

    @property
    def WRITES(self) -> Sequence[str]:
        """The top-level names that it uses in a run folder."""
        ...

    @property
    def STAGES(self) -> Sequence[str]:
        """What `until` may name."""
        ...

    def plan(self, config: Path) -> dict[str, Any]:
        """Strict JSON, with a "summary" of lines for a terminal."""
        ...

    def run(self, config: Path, out: str | Path, options: Options) -> dict[str, Any]: ...

    def bundle(self, config: Path) -> JobBundle: ...


def plan(config: str | Path | Mapping[str, Any]) -> dict[str, Any]:
    """Check all that can be checked without weights or workers, and say how large the job is."""
    config = as_config(config)
    return configured(config).plan(config)


def run(config: str | Path | Mapping[str, Any], out: str | Path, **options: Any) -> dict[str, Any]:
    """Run or resume a job in `out`, write its results and report there, and return the results.

    `config` is a file's path, or a dict of its keys whose paths start from the working folder. The options are the
    command's: `workers`, `address`, `in_process`, `gpus`, `gpu_type`, `wait`, `stall` and `until`; and `progress`.
    """
    config = as_config(config)
    kind = configured(config)
    chosen = Options(**options)
    if chosen.until is not None and chosen.until not in kind.STAGES:
        fix = hint(chosen.until, kind.STAGES) if kind.STAGES else "only a study has stages"
        raise InputError(f"--until {chosen.until}: not a stage of {config}; {fix}")
    sweep()
    return kind.run(config, out, chosen)


def report(out: str | Path) -> dict[str, Any]:
    """Rebuild results.json and report.html from what is stored, and return the results.

    A capture or study with unfinished rungs is reported without them, and PartialResults is raised.
    """
    folder = Folder(out, KEYS)
    kind = _stored_kind(folder)
    try:
        lock = Lock(folder.store)
    except StorageError as error:
        raise InputError(f"{error}; mend that, or report on a copy of the folder") from None
    try:
        return kind.report(folder)
    finally:
        lock.release()


def summary(out: str | Path, results: dict[str, Any]) -> list[str]:
    """A run's findings, as lines for a terminal."""
    return _stored_kind(Folder(out)).summary(results)


def configured(config: Path) -> Kind:
    kind = read_yaml(config).get("kind")
    if kind not in KINDS:
        problem = "this key is required" if kind is None else f"'{kind}' is not a kind of job"
        raise InputError(f"{config}: kind: {problem}; {hint(kind, KINDS)}")
    return _kind(kind)


def _kind(name: str) -> Kind:
    if name == "capture":
        from .capture import driver
    elif name == "simulation":
        from .simulation import driver
    else:
        from .study import driver
    return driver


def _stored_kind(folder: Folder) -> StoredKind:
    name = require_job(folder)
    if name == "dataset":
        from .study import importing

        return importing
    if name not in KINDS:
        raise InputError(f"{folder.store} holds a {name} run, which this rungway does not know")
    return _kind(name)
