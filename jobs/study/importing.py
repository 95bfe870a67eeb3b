"""Importing a dataset into a run folder, and its behavioural analysis."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.units import Output, Unit
from ..model_welfare.bundles import dataset_digest, read_bundles
from ..model_welfare.experiment import read_experiment
from ..model_welfare.verdicts import read_second_scores
from ..reports.result import Result
from ..reports.run_folder import write_run_result
from ..reports.terminal import finding_lines
from ..stages.identity_keys import KEYS
from ..stages.worker import StageWorker
from .dataset import KIND, NOTES, SECOND_SCORES, Dataset, assemble, identity, open_dataset, stored_files

WRITES = (KIND, "results.json", "report.html", "measures.csv", "plan.yaml", "transcripts")


def import_dataset(
    bundles: str | Path | Sequence[str | Path],
    *,
    experiment: str | Path,
    batteries: str | Path,
    out: str | Path,
    perplexity: str | Path | None = None,
) -> dict[str, Any]:
    """Check a release, store it in `out` with its results and report, and return the results.

    Each of `bundles` is a RecordBundle file or a folder of them.
    """
    job = Job(out, KIND, StageWorker, Needs(), Options(progress=False), WRITES, KEYS)
    paths = [bundles] if isinstance(bundles, str | Path) else bundles
    published = read_experiment(Path(experiment), Path(batteries), Path(perplexity) if perplexity else None)
    records, notes = read_bundles([Path(path) for path in paths], published.experiment)
    second, remarks = read_second_scores(records, published)
    notes += remarks
    dataset = assemble(published, records, dataset_digest(records), notes, second)
    unit = Unit(KIND, identity(published, dataset.digest), size=1, shard_size=1)
    job.check(unit.name, unit.identity)
    with job:
        job.keep(unit, lambda _: Output(stored_files(published, records)))
        files = {NOTES: notes, SECOND_SCORES: second} if second else {NOTES: notes}
        job.publish(KIND, {name: json.dumps(content).encode() for name, content in files.items()})
        return _results(job, dataset)


def report(folder: Folder) -> dict[str, Any]:
    return _results(folder, open_dataset(str(folder.store)), afresh=True)


def summary(results: dict[str, Any]) -> list[str]:
    return [f"Dataset digest: {results['dataset_digest']}", *finding_lines(results)]


def _results(folder: Folder, dataset: Dataset, *, afresh: bool = False) -> dict[str, Any]:
    def make() -> Result:
        from .analysis import study_result  # slow to import, and not needed while the results are current

        return study_result(dataset.evidence)

    sources = [identity(dataset, dataset.digest), dataset.notes, dataset.second_scores]
    return write_run_result(folder, sources, make, afresh=afresh)
