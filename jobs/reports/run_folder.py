"""A run's results and report, made again only when they are damaged or what they were made from has changed."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import Any

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.messages import counted, warn
from ...cluster.receipts import checksums, damaged_files
from ...cluster.storage import digest, fingerprint, record
from .result import PartialResults, Result

WRITTEN = "job/results.json"
COLLECTION = "collection"  # the kind of a flip test's folder, which holds no job
WRITTEN_BY_0_1 = "job/report.json"  # where its simulations kept the two checksums


def require_job(folder: Folder) -> str:
    """The kind of job that the folder holds."""
    kind = folder.require_run()
    if kind == COLLECTION:
        raise InputError(f"{folder.store} holds a flip test; see its researcher's page, or `rungway collect export`")
    return kind


def write_run_result(
    folder: Folder, sources: Any, make: Callable[[], Result], *, afresh: bool = False, lacking: str | None = None
) -> dict[str, Any]:
    """`sources` is JSON that changes whenever the result could.

    A result that leaves out a rung, or is `lacking` something else, is written and then raised as PartialResults.
    """
    store = folder.store
    made_from = fingerprint([version("rungway"), sources])
    written = store.get_record(WRITTEN) or {"from": None, "files": {}}
    if not afresh and written["from"] == made_from and not any(damaged_files(store, written["files"])):
        values = json.loads(folder.read("results.json"))
    else:
        result = make()
        values = result.values
        files = _files(result)
        if written["files"] or store.holds(WRITTEN_BY_0_1):
            _keep_users_files(folder, {name: files[name] for name in files.keys() - written["files"].keys()})
        list(store.map(lambda name: store.put(name, files[name]), files))
        list(store.map(store.delete, written["files"].keys() - files.keys()))
        store.put(WRITTEN, record({"from": made_from, "files": checksums(files)}))
    if unfinished := values.get("unfinished"):
        problem = folder.not_finished(f"the report leaves out {counted(len(unfinished), 'unfinished rung')}")
        lacking = "\n".join([str(problem), *(f"{row['rung']}: {row['reason']}" for row in unfinished)])
    if lacking:
        raise PartialResults(lacking, values)
    return values


def _keep_users_files(folder: Folder, new_files: dict[str, bytes]) -> None:
    """A name that this run has not written before may be one that its user gave to a file."""
    for name in sorted(new_files.keys() - {"results.json", "report.html"}):
        if (theirs := folder.store.get(name)) not in (None, new_files[name]):
            path = PurePosixPath(name)
            kept = path.with_stem(f"{path.stem}-{digest(theirs)[:8]}")
            folder.store.put(str(kept), theirs)
            warn(f"rungway writes {name} now, so the file that had this name is kept as {kept}")


def _files(result: Result) -> dict[str, bytes]:
    saving = nullcontext({})
    if result.saves_figures:
        from .figures import saving_figures

        saving = saving_figures()
    with saving as figures:
        files = {name: text.encode(errors="replace") for name, text in result.files().items()}
    return files | {f"figures/{name}.pdf": data for name, data in figures.items()}


def withdraw(folder: Folder, names: Iterable[str]) -> None:
    """Delete results that no longer state what the folder holds."""
    written = folder.store.get_record(WRITTEN) or {"files": {}}
    for name in (*{*names, *written["files"]}, WRITTEN):
        folder.store.delete(name)


def results_damage(folder: Folder) -> Iterator[str]:
    """A sentence for each file of the results that is not as it was written."""
    store = folder.store
    if written := store.get_record(WRITTEN):
        yield from damaged_files(store, written["files"])
    elif drawn := store.get_record(WRITTEN_BY_0_1):
        yield from damaged_files(store, {"results.json": drawn[0], "report.html": drawn[1]})
    elif store.holds(WRITTEN):
        yield f"{WRITTEN} is damaged"
    elif store.holds("results.json"):
        yield f"{WRITTEN} is missing, so results.json cannot be checked"


def undamaged(folder: Folder) -> Folder:
    """The run folder, once every checksum in it has been rechecked."""
    for problem in folder.damage():
        raise folder.not_finished(problem)
    return folder
