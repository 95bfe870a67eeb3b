"""`kind: simulation`, as jobs/kinds.py calls it."""

import math
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.messages import counted, warn
from ...cluster.options import Options
from ...sim.task import replay_command
from ..inputs.paths import JobBundle
from ..inputs.yaml_files import read_yaml
from ..reports.result import Result, to_json
from ..reports.run_folder import write_run_result
from . import findings, tables
from .comparisons import compared, kept_values
from .experiment import Experiment, load_experiment
from .pipeline import WRITES as WRITES
from .pipeline import Answered, checked, read_experiments, run_experiments
from .problem_kinds import Replay, problem_lines
from .result import results_of
from .trial import try_cells

STAGES = ()


def plan(config: Path) -> dict[str, Any]:
    """A user's model is tried on the way. With a stopping rule or a search, the sizes are upper bounds."""
    cache, _ = checked(load_experiment(config))
    if cache.unfinished_trial and cache.unfinished_trial.stuck:
        raise WorkFailed(f"{config}: the model seems to be stuck: {cache.unfinished_trial}")
    experiment = cache.experiment
    spec = cache.experiment.spec
    cells, shards, seconds = cache.most_work()
    bound = "At most " if spec.search or spec.target_mcse else ""
    size = f"{counted(cells, 'cell')} of {counted(spec.replications, 'replication')}, in {counted(shards, 'shard')}"
    lines = [
        f"Model: {experiment.model}" + (f", shipped as {', '.join(experiment.shipped)}" if experiment.files else ""),
        bound + size,
        f"{bound or 'About '}{timedelta(seconds=min(math.ceil(seconds), 1e13))} on one core",
    ]
    if cache.unfinished_trial:
        lines[-1] = f"The time is unknown: {cache.unfinished_trial}"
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
    return run_experiments([load_experiment(config)], out, options, finish)


def regenerate_paper(
    out: str | Path = "rungway-paper", *, workers: int | None = None, address: str | None = None, progress: bool = True
) -> dict[str, Any]:
    """Run the shipped configs of the feedback paper, and set each of its simulated figures beside this run's."""
    from . import paper  # it needs SciPy

    return run_experiments(paper.experiments(), out, Options(workers, address, progress), _write_paper)


def bundle(config: Path) -> JobBundle:
    """A user's model is tried, to learn which files it seeks beside itself."""
    experiment = load_experiment(config)
    if not experiment.files:
        return JobBundle(config.parent, read_yaml(config) | {"model": experiment.model})
    inputs = {}
    with suppress(InputError):  # its packages or data may be on the cluster alone, where it is tried again
        inputs = try_cells(experiment, experiment.spec.tried).inputs
    shipped = replace(experiment, inputs=inputs).shipped
    files = {f"code/{name}.keep" if name.endswith("/") else f"code/{name}": data for name, data in shipped.items()}
    return JobBundle(config.parent, read_yaml(config) | {"model": f"code/{experiment.model}"}, dict(files))


def report(folder: Folder) -> dict[str, Any]:
    answered = read_experiments(folder)
    if answered[0][0].prefix:
        return _write_paper(folder, answered, afresh=True)
    return _write(folder, *answered[0], afresh=True)


def summary(results: dict[str, Any]) -> list[str]:
    if "figures" not in results:
        return findings.summary(results)
    from . import paper

    return paper.summary(results)


def finish(folder: Folder, answered: Answered) -> dict[str, Any]:
    results = _write(folder, *answered[0])
    tell_problems(results, partial(replay_command, folder.store))
    return results


def tell_problems(results: dict[str, Any], replay: Replay) -> None:
    """They go to standard error, where `--json` leaves them visible."""
    failing = [cell for cell in results["cells"] if cell["failed"]]
    ruined = [cell for cell in failing if cell["failed"] == cell["replications"]]
    lines = [findings.failure(cell, replay) for cell in (ruined or failing)[:3]]
    if ruined:
        raise WorkFailed("\n".join([f"every replication failed in {counted(len(ruined), 'cell')}", *lines]))
    for line in [*lines, *problem_lines(results, replay)]:
        warn(line)


def _write(folder: Folder, experiment: Experiment, answers: list[Any], *, afresh: bool = False) -> dict[str, Any]:
    sums = results_of(experiment, answers)
    place = str(folder.store)

    def make() -> Result:
        from .report import simulation_page  # drawing takes longer than the rest of a finished resume

        results = compared(sums, experiment.spec, folder)
        draw = partial(simulation_page, results, place, partial(kept_values, folder))
        return Result(
            results,
            draw,
            tables.csv_files(results),
            saves_figures=len(results["cells"]) > 1 or "performance" in results,
        )

    asked = experiment.spec.model_dump(include={"performance", "quantiles"})
    return write_run_result(folder, [to_json(sums), asked, place], make, afresh=afresh)


def _write_paper(folder: Folder, answered: Answered, *, afresh: bool = False) -> dict[str, Any]:
    from . import paper

    results = paper.results(answered)

    def draw() -> str:
        from .paper_report import paper_page

        return paper_page(results)

    sources = [to_json(results), str(folder.store)]
    write_run_result(folder, sources, lambda: Result(results, draw, saves_figures=True), afresh=afresh)
    return results
