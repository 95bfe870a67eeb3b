"""`kind: simulation`, as jobs/kinds.py calls it."""

import math
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.options import Options
from ...cluster.terminal import warn
from ..conclusions import Conclusion, concluded
from ..identities import KEYS
from ..reports.words import counted
from ..results import to_json
from ..specs import read_yaml
from . import findings, paper
from .engine import WRITES as WRITES
from .engine import Answered, checked, read_experiments, run_experiments
from .experiment import load_experiment
from .results import results_of
from .trial import try_cells


def plan(config: Path) -> dict[str, Any]:
    """A user's model is tried on the way. With a stopping rule or a search, the sizes are upper bounds."""
    ledger, _ = checked(load_experiment(config))
    if ledger.unfinished_trial and ledger.unfinished_trial.stuck:
        raise WorkFailed(f"{config}: the model seems to be stuck: {ledger.unfinished_trial}")
    experiment, spec = ledger.experiment, ledger.experiment.spec
    visits = min(spec.search.last + 1, 2 + 3 * math.ceil(math.log2(spec.search.last))) if spec.search else 1
    cells, shards = visits * len(spec.cells), visits * ledger.shards()
    seconds = visits * sum(map(ledger.seconds, spec.cells))
    bound = "At most " if spec.search or spec.target_mcse else ""
    size = f"{counted(cells, 'cell')} of {counted(spec.replications, 'replication')}, in {counted(shards, 'shard')}"
    lines = [
        f"Model: {experiment.model}" + (f", shipped as {', '.join(experiment.shipped)}" if experiment.files else ""),
        bound + size,
        f"{bound or 'About '}{timedelta(seconds=min(math.ceil(seconds), 1e13))} on one core",
    ]
    if ledger.unfinished_trial:
        lines[-1] = f"The time is unknown: {ledger.unfinished_trial}"
        seconds = None
    sizes = {"cells": cells, "replications": cells * spec.replications, "shards": shards, "cpu_seconds": seconds}
    return {
        "kind": "simulation",
        "model": experiment.model,
        "files": list(experiment.shipped),
        **sizes,
        "summary": lines,
    }


def run(config: Path, out: str | Path, options: Options) -> dict[str, Any]:
    return run_experiments([load_experiment(config)], out, options, _conclude)


def regenerate_paper(
    out: str | Path = "rungway-paper", *, workers: int | None = None, address: str | None = None, progress: bool = True
) -> dict[str, Any]:
    """Run the shipped configs of the feedback paper, and set each of its simulated figures beside this run's."""
    return run_experiments(paper.experiments(), out, Options(workers, address, progress), _write)


def portable(config: Path) -> tuple[dict[str, Any], dict[str, Path | bytes]]:
    """A user's model is tried, to learn which files it seeks beside itself."""
    experiment = load_experiment(config)
    if not experiment.files:
        return read_yaml(config) | {"model": experiment.model}, {}
    inputs = {}
    with suppress(InputError):  # its packages or data may be on the cluster alone, where it is tried again
        inputs = try_cells(experiment, experiment.spec.tried).inputs
    shipped = replace(experiment, inputs=inputs).shipped
    files = {f"code/{name}.keep" if name.endswith("/") else f"code/{name}": data for name, data in shipped.items()}
    return read_yaml(config) | {"model": f"code/{experiment.model}"}, dict(files)


def report(out: str | Path) -> dict[str, Any]:
    folder = Folder(out, KEYS)
    return _write(folder, read_experiments(folder), afresh=True)


def summary(results: dict[str, Any]) -> list[str]:
    return paper.summary(results) if "figures" in results else findings.summary(results)


def _write(folder: Folder, answered: Answered, *, afresh: bool = False) -> dict[str, Any]:
    is_paper = bool(answered[0][0].prefix)
    results = paper.results(answered) if is_paper else results_of(*answered[0])
    text, place = to_json(results), str(folder.store)

    def drawn() -> Conclusion:
        from .report import paper_page, simulation_page  # drawing takes longer than the rest of a finished resume

        page = paper_page(results) if is_paper else simulation_page(results, place)
        return results, {"report.html": page, "results.json": text}

    concluded(folder, [text, place], drawn, afresh=afresh)
    return results


def _conclude(folder: Folder, answered: Answered) -> dict[str, Any]:
    """Failed replications go to standard error, where `--json` leaves them visible."""
    results = _write(folder, answered)
    failing = [cell for cell in results["cells"] if cell["failed"]]
    ruined = [cell for cell in failing if cell["failed"] == cell["replications"]]
    lines = [findings.failure(cell, str(folder.store)) for cell in (ruined or failing)[:3]]
    if ruined:
        raise WorkFailed("\n".join([f"every replication failed in {counted(len(ruined), 'cell')}", *lines]))
    for line in lines:
        warn(line)
    return results
