"""Importing a dataset into a run folder, and its behavioural analysis."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.options import Options
from ...cluster.placement import Needs
from ...cluster.units import Output, Unit
from ..conclusions import Conclusion, concluded
from ..identities import KEYS
from .bundles import dataset_digest, read_bundles
from .design import read_design
from .reader import KIND, NOTES, SECOND_SCORES, Dataset, assemble, identity, open_dataset, stored_files
from .verdicts import read_second_scores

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
    job = Job(out, KIND, _no_worker, Needs(), Options(progress=False), WRITES, KEYS)
    paths = [bundles] if isinstance(bundles, str | Path) else bundles
    design = read_design(Path(experiment), Path(batteries), Path(perplexity) if perplexity else None)
    records, notes = read_bundles([Path(path) for path in paths], design.experiment)
    second, remarks = read_second_scores(records, design)
    notes += remarks
    dataset = assemble(design, records, dataset_digest(records), notes, second)
    unit = Unit(KIND, identity(design, dataset.digest), size=1, shard_size=1)
    job.check(unit.name, unit.identity)
    with job:
        job.keep(unit, lambda _: Output(stored_files(design, records)))
        files = {NOTES: notes, SECOND_SCORES: second} if second else {NOTES: notes}
        job.publish(KIND, {name: json.dumps(content).encode() for name, content in files.items()})
        return _results(job, dataset)


def report(out: str | Path) -> dict[str, Any]:
    return _results(Folder(out), open_dataset(out), afresh=True)


def summary(results: dict[str, Any]) -> list[str]:
    return [f"Dataset digest: {results['dataset_digest']}", *results["findings"], *results["notes"]]


def _results(folder: Folder, dataset: Dataset, *, afresh: bool = False) -> dict[str, Any]:
    def make() -> Conclusion:
        from ..study.analysis import conclude  # slow to import, and not needed while the results are current

        return conclude(dataset.evidence)

    sources = [identity(dataset, dataset.digest), dataset.notes, dataset.second_scores]
    return concluded(folder, sources, make, afresh=afresh)


def _no_worker() -> NoReturn:
    raise AssertionError("an import runs on the driver alone")
