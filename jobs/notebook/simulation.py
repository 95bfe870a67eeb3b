"""`simulate` turns its arguments into a simulation's config, and runs that simulation's own pipeline."""

import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.options import Options
from ...cluster.scratch import scratch_folder
from ..inputs.specs import load_spec
from ..inputs.yaml_files import DictConfig
from ..simulation import driver
from ..simulation.cells import Grid, described
from ..simulation.comparisons import compared
from ..simulation.experiment import Experiment, load_experiment
from ..simulation.pipeline import Answered, run_experiments
from ..simulation.result import results_of
from . import functions
from .simulation_result import SimulationResult, replay_call

NAME = "simulate"
OPTIONS = [option.name for option in fields(Options) if option.name != "until"]


def simulate(model: Callable[..., Any] | str, *, out: str | Path | None = None, **keys: Any) -> SimulationResult:
    """Replicate `model(rng, **parameters)` in each cell, and return the results as tables.

    `model` is a function, a built-in's name or FILE.py:FUNCTION. The other arguments are the keys of a simulation's
    config, such as `replications`, `grid`, `seed` and `performance`; `cases` may be a DataFrame. `workers` is the
    most processes to use. With `out` it is a run that can be resumed, and `address` names a Ray cluster for it.
    """
    options, processes = _options({name: keys.pop(name) for name in OPTIONS if name in keys}, out, callable(model))
    experiment = _experiment(model, keys)
    function = model if callable(model) else None

    def finish(folder: Folder, answered: Answered) -> SimulationResult:
        if out is not None:
            return SimulationResult(driver.finish(folder, answered), experiment, function, folder, stays=True)
        results = compared(results_of(*answered[0]), experiment.spec, folder)
        result = SimulationResult(results, experiment, function, folder, stays=False)
        _raise_if_ruined(result)
        driver.tell_problems(results, replay_call)
        return result

    if out is not None:
        return run_experiments([experiment], out, options, finish, processes)
    with scratch_folder() as folder:
        return run_experiments([experiment], folder, options, finish, processes)


def _raise_if_ruined(result: SimulationResult) -> None:
    """With the traceback, since neither a result nor a folder is left to replay from."""
    for cell in (cell for cell in result.results["cells"] if cell["failed"] == cell["replications"]):
        try:
            result.replay(cell["name"], 0)
        except WorkFailed as failure:
            raise WorkFailed(f"every replication failed with {described(cell['parameters'])}; {failure}") from None


def _options(given: dict[str, Any], out: str | Path | None, is_function: bool) -> tuple[Options, int | None]:
    """A function runs without Ray, in up to `workers` processes, unless an option asks for it."""
    options = Options(**given)
    if options.address and out is None:
        raise InputError(f"{NAME}: address: it needs `out`, a folder that the workers can write to")
    if not is_function or options.in_process is False or set(options.for_actors) - {"--workers"}:
        return options, None
    return replace(options, workers=None, in_process=True), options.workers


def _experiment(model: Any, keys: dict[str, Any]) -> Experiment:
    if "kind" in keys:
        raise InputError(f"{NAME}: kind: the call runs a simulation; for any other job, give `run` a dict")
    keys = {key: value for key, value in keys.items() if value is not None}
    if hasattr(cases := keys.get("cases"), "columns"):
        keys["cases"] = _rows(cases, keys.get("parameters"))
    if isinstance(model, str | os.PathLike):
        return load_experiment(DictConfig.holding({"kind": "simulation", "model": model, **keys}, NAME))
    if not callable(model):
        raise InputError(f"{NAME}: model: give the function itself, not a {type(model).__name__} that it returned")
    if "files" in keys:
        raise InputError(f"{NAME}: files: read the data before the call and let the function use it, and remove this")
    name = getattr(model, "__name__", "")
    name = name if name.isidentifier() and name not in functions.TAKEN_NAMES else "model"
    config = DictConfig.holding({"kind": "simulation", "model": f"{functions.FILE}:{name}", **keys}, NAME)
    spec = load_spec(config, Grid)
    try:
        files, digests = functions.packed(model, name)
    except (pickle.PickleError, TypeError, ValueError, RuntimeError, AttributeError, NameError) as error:
        raise InputError(
            f"{NAME}: model: it refers to something that cannot be sent to a worker ({error}); "
            "make that inside the function"
        ) from None
    return Experiment(spec, config, files, function=digests)


def _rows(cases: Any, parameters: Any) -> list[Mapping[str, Any]]:
    """An empty entry leaves that parameter to `parameters`, or to the function's default."""
    cases = cases.reset_index([name for name in cases.index.names if name is not None and name not in cases.columns])
    if cases.columns.has_duplicates:
        raise InputError(f"{NAME}: cases: two columns have one name; keep one")
    for name, usual in parameters.items() if isinstance(parameters, Mapping) else ():
        if type(usual) is int and name in cases and cases[name].hasnans:  # pandas has made floats of whole numbers
            cases[name] = cases[name].convert_dtypes()
    present = cases.notna().to_dict("records")
    return [
        {name: value for name, value in row.items() if has[name]}
        for row, has in zip(cases.to_dict("records"), present, strict=True)
    ]
