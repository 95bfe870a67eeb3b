"""What a capture run says of itself: sweep.json going in, and the results and report coming out."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...cluster.folder import Folder
from ...cluster.receipts import checksums, damaged_files
from ...cluster.storage import fingerprint, record
from ..ladder.plan import EndpointPlan, LadderPlan
from ..results import to_json
from .spec import measure_names

if TYPE_CHECKING:
    from .sweep import Sweep

SWEEP = "sweep.json"
FILES = ("results.json", "report.html", "measures.csv", "plan.yaml")
WRITTEN = "job/results.json"


def description(sweep: "Sweep") -> dict[str, bytes]:
    """All that the analysis and `open_run` need to know of the config."""
    inputs, spec = sweep.inputs, sweep.inputs.spec
    rungs = [rung.name for rung in spec.rungs]
    measures = measure_names(spec.directions, spec.layers)
    exploratory = {name: EndpointPlan(measure=name, exploratory=True) for name in measures}
    described = {
        "model": {
            "name": inputs.source.repository or Path(inputs.source.folder).name,
            "commit": inputs.source.commit,
            **sweep.shape,
        },
        "layers": spec.layers,
        "template_date": spec.template_date.isoformat(),
        "rungs": {rung.name: {"weights_digest": inputs.weights(rung.source)} for rung in inputs.rungs},
        "corpora": {
            corpus.name: {
                "digest": inputs.digest(corpus.path),
                **{key: sweep.staged[corpus].about[key] for key in ("conversations", "turns", "tokens", "skipped")},
                "units": {rung.name: [unit.name for unit in sweep.stores[corpus, rung]] for rung in inputs.rungs},
            }
            for corpus in inputs.corpora
        },
        "directions": list(spec.directions),
        "measures": measures,
        "plan": (spec.analysis or LadderPlan(rungs=rungs, endpoints=exploratory)).model_dump(exclude_defaults=True),
    }
    return {SWEEP: to_json(described).encode()}


def read_description(folder: Folder) -> dict[str, Any]:
    for problem in folder.published_damage("sweep"):
        raise folder.not_finished(problem if folder.store.holds(SWEEP) else "no capture has begun")
    return json.loads(folder.read(SWEEP))


def current(folder: Folder) -> dict[str, Any] | None:
    """The stored results, if they are untouched and were made from exactly what is stored now."""
    written = folder.store.get_record(WRITTEN)
    if written and written["from"] == _sources(folder) and not any(damaged_files(folder.store, written["files"])):
        return json.loads(folder.read("results.json"))
    return None


def write(folder: Folder) -> dict[str, Any]:
    from .analysis import analyze  # a finished run's resume has no need of pandas, SciPy or matplotlib

    results, texts = analyze(folder)
    files = {name: text.encode() for name, text in texts.items()}
    for name, data in files.items():
        folder.store.put(name, data)
    folder.store.put(WRITTEN, record({"from": _sources(folder), "files": checksums(files)}))
    return results


def _sources(folder: Folder) -> str:
    described = read_description(folder)
    units = (name for corpus in described["corpora"].values() for names in corpus["units"].values() for name in names)
    receipts = [fingerprint(vars(receipt)) for name in units for _, receipt in folder.receipts(name)]
    return fingerprint([version("rungway"), described, receipts])
