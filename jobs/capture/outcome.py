"""What a capture run says of itself: sweep.json going in, and the results and report coming out."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.storage import StorageError
from ..conclusions import Conclusion, complete, concluded, receipt_prints, undamaged, withdraw
from ..ladder.plan import EndpointPlan, LadderPlan
from ..results import PartialResults, to_json
from .amendments import history_file, with_first_plan
from .checks import placebo_prints, require_placebos, stored_prints, why_unfinished
from .spec import measure_names

if TYPE_CHECKING:
    from .sweep import Sweep

SWEEP = "sweep.json"
SETUP = ("device", "kernels", "torch", "transformers")  # facts of a receipt that can change the rounding
FILES = ("results.json", "report.html", "measures.csv", "plan.yaml")


def description(sweep: "Sweep") -> dict[str, Any]:
    """All that the analysis and `open_run` need to know of the config."""
    inputs, subject, spec = sweep.inputs, sweep.inputs.subject, sweep.inputs.spec
    rungs = [rung.name for rung in spec.rungs]
    measures = measure_names(spec.directions, spec.layers)
    exploratory = {name: EndpointPlan(measure=name, exploratory=True) for name in measures}
    placebos: dict[str, dict[str, list[str]]] = {}
    for (corpus, rung), units in sweep.placebos.items():
        placebos.setdefault(corpus.name, {})[rung.name] = [unit.name for unit in units]
    return {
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
        "float32": sweep.floor and {"unit": sweep.floor.name, "rows": sweep.floor_rows},
        "placebos": spec.placebos,
        "placebo_units": placebos,
        "caveat": spec.caveat or None,
    }


def publish(job: Job, described: dict[str, Any]) -> None:
    """The history goes first, so that no crash leaves a changed plan without its amendment."""
    job.publish("plan", history_file(described))
    job.publish("sweep", {SWEEP: to_json(described).encode()})


def read_description(folder: Folder, name: str = "sweep") -> dict[str, Any]:
    for problem in folder.published_damage(name):
        raise folder.not_finished(problem if folder.store.holds(f"{name}.json") else "no capture has begun")
    described = json.loads(folder.read(f"{name}.json"))
    return with_first_plan(described) if name == "sweep" else described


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
            unfinished[rung] = why_unfinished(folder, units)
    floor = described.get("float32")
    placebos = placebo_prints(folder, described)
    sources = [described, prints, floor and stored_prints(folder, floor["unit"]), placebos]
    return require_placebos(folder, placebos, complete(folder, concluded(folder, sources, make, afresh=afresh)))


def conclude_failed(out: str | Path) -> None:
    """After a run has failed, an earlier run's results must not stand for this one's."""
    try:
        conclude(undamaged(out))
    except (PartialResults, StorageError):
        raise
    except (InputError, WorkFailed):
        withdraw(Folder(out), FILES)
