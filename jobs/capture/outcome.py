"""What a capture run says of itself: sweep.json going in, and the results and report coming out."""

import json
from typing import TYPE_CHECKING, Any

from ...cluster.folder import Folder
from ..conclusions import Conclusion, concluded, receipt_prints
from ..ladder.plan import EndpointPlan, LadderPlan
from ..results import to_json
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
    def make() -> Conclusion:
        from .analysis import analyze  # a finished run's resume has no need of pandas, SciPy or matplotlib

        return analyze(folder)

    described = read_description(folder)
    units = (name for corpus in described["corpora"].values() for names in corpus["units"].values() for name in names)
    return concluded(folder, [described, [receipt_prints(folder, name) for name in units]], make, afresh=afresh)
