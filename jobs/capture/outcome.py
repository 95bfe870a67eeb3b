"""What a capture run says of itself: sweep.json going in, and the results and report coming out."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import PROGRESS, Folder
from ...cluster.storage import StorageError
from ..conclusions import Conclusion, complete, concluded, receipt_prints, undamaged, withdraw
from ..ladder.plan import EndpointPlan, LadderPlan
from ..results import PartialResults, to_json
from .spec import measure_names

if TYPE_CHECKING:
    from .sweep import Sweep

SWEEP = "sweep.json"
SETUP = ("device", "kernels", "torch", "transformers")  # facts of a receipt that can change the rounding
FILES = ("results.json", "report.html", "measures.csv", "plan.yaml")


def description(sweep: "Sweep") -> dict[str, bytes]:
    """All that the analysis and `open_run` need to know of the config."""
    inputs, subject, spec = sweep.inputs, sweep.inputs.subject, sweep.inputs.spec
    rungs = [rung.name for rung in spec.rungs]
    measures = measure_names(spec.directions, spec.layers)
    exploratory = {name: EndpointPlan(measure=name, exploratory=True) for name in measures}
    described = {
        "model": subject.described(sweep.shape),
        "layers": spec.layers,
        "template_date": spec.template_date.isoformat(),
        "rungs": {rung.name: {"weights_digest": subject.weights(rung.source)} for rung in subject.rungs},
        "corpora": {
            corpus.name: {
                "digest": corpus.digest,
                **{key: sweep.staged[corpus].about[key] for key in ("conversations", "turns", "tokens", "skipped")},
                "units": {rung.name: [unit.name for unit in sweep.stores[corpus, rung]] for rung in subject.rungs},
            }
            for corpus in inputs.corpora
        },
        "directions": list(spec.directions),
        "measures": measures,
        "plan": (spec.analysis or LadderPlan(rungs=rungs, endpoints=exploratory)).model_dump(exclude_defaults=True),
    }
    return {SWEEP: to_json(described).encode()}


def read_description(folder: Folder, name: str = "sweep") -> dict[str, Any]:
    for problem in folder.published_damage(name):
        raise folder.not_finished(problem if folder.store.holds(f"{name}.json") else "no capture has begun")
    return json.loads(folder.read(f"{name}.json"))


def conclude(folder: Folder, *, afresh: bool = False) -> dict[str, Any]:
    """Where only some rungs are finished, this writes their results and raises PartialResults."""

    def make() -> Conclusion:
        from .analysis import analyze  # a finished run's resume has no need of pandas, SciPy or matplotlib

        return analyze(folder, unfinished)

    described = read_description(folder)
    prints: dict[str, list[list[str]]] = {}
    unfinished: dict[str, str] = {}
    for place, rung in enumerate(described["rungs"]):
        units = [name for corpus in described["corpora"].values() for name in corpus["units"][rung]]
        try:
            prints[rung] = [receipt_prints(folder, name) for name in units]
        except WorkFailed as error:
            if place == 0 or isinstance(error, StorageError):  # without the reference there is nothing to compare
                raise
            unfinished[rung] = _why_unfinished(folder, units)
    return complete(folder, concluded(folder, [described, prints], make, afresh=afresh))


def conclude_failed(out: str | Path) -> None:
    """After a run has failed, an earlier run's results must not stand for this one's."""
    try:
        conclude(undamaged(out))
    except (PartialResults, StorageError):
        raise
    except (InputError, WorkFailed):
        withdraw(Folder(out), FILES)


def _why_unfinished(folder: Folder, units: list[str]) -> str:
    latest = (folder.store.get_record(PROGRESS) or {"units": {}})["units"]
    errors = (latest.get(name, {}).get("error") for name in units)
    return next(filter(None, errors), "not all of its shards have been run")
