"""A capture run's result, of as many rungs as are finished."""

from typing import Any

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.storage import StorageError
from ..reports.result import PartialResults, Result
from ..reports.run_folder import undamaged, withdraw, write_run_result
from ..stages.checks import stored_placebos
from ..stages.stored import read_metadata, receipt_prints, stored_prints, why_unfinished
from .amendments import with_first_plan

RESULT_FILES = ("results.json", "report.html", "measures.csv", "plan.yaml", "probes.csv")


def finish_capture(folder: Folder, *, afresh: bool = False) -> dict[str, Any]:
    """Where only some rungs are finished, this writes their results and raises PartialResults."""

    def make() -> Result:
        from .analysis import capture_result  # a finished run's resume has no need of pandas, SciPy or matplotlib

        return capture_result(folder, metadata, unfinished)

    metadata = with_first_plan(read_metadata(folder, "sweep"))
    prints: dict[str, list[list[str]]] = {}
    unfinished: dict[str, str] = {}
    for place, rung in enumerate(metadata["rungs"]):
        units = [name for corpus in metadata["corpora"].values() for name in corpus["units"][rung]]
        units += [name for by_rung in metadata.get("replies", {}).get("units", {}).values() for name in by_rung[rung]]
        try:
            prints[rung] = [receipt_prints(folder, name) for name in units]
        except WorkFailed as error:
            if place == 0 or isinstance(error, StorageError):  # without the reference there is nothing to compare
                raise
            unfinished[rung] = why_unfinished(folder, units)
    floor = metadata.get("float32")
    placebos, lacking = stored_placebos(folder, metadata)
    scans = {unit: stored_prints(folder, unit) for unit in (metadata.get("scan") or {"units": {}})["units"].values()}
    if missing := [unit for unit, found in scans.items() if found is None]:
        lacking = lacking or f"{folder.not_finished('the report lacks the scan')}\n{why_unfinished(folder, missing)}"
    sources = [metadata, prints, floor and stored_prints(folder, floor["unit"]), placebos, scans]
    return write_run_result(folder, sources, make, afresh=afresh, lacking=lacking)


def finish_failed(job: Job) -> None:
    """After a run has failed, an earlier run's results must not stand for this one's."""
    job.confirm_lock()
    try:
        finish_capture(undamaged(job))
    except (PartialResults, StorageError):
        raise
    except (InputError, WorkFailed):
        withdraw(job, RESULT_FILES)
