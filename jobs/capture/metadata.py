"""sweep.json: all that the analysis and `open_run` need to know of a capture's config."""

from typing import Any

from ...cluster.job import Job
from ..analyses.ladder.plan import EndpointPlan, LadderPlan
from ..reports.result import to_json
from ..stages.checks import placebo_metadata
from .amendments import history_file
from .pipeline import CapturePipeline
from .spec import measure_names

SWEEP = "sweep.json"


def describe_capture(pipeline: CapturePipeline) -> dict[str, Any]:
    config = pipeline.config
    subject = config.subject
    spec = config.spec
    rungs = [rung.name for rung in spec.rungs]
    measures = measure_names(spec.directions, spec.layers)
    exploratory = {name: EndpointPlan(measure=name, exploratory=True) for name in measures}
    return {
        "model": subject.described(pipeline.shape),
        "layers": spec.layers,
        "template_date": spec.template_date.isoformat(),
        "rungs": {rung.name: {"weights_digest": subject.weights(rung.source)} for rung in subject.rungs},
        "corpora": {
            corpus.name: {
                "digest": corpus.digest,
                **{key: pipeline.tokens[corpus].about[key] for key in ("conversations", "turns", "tokens", "skipped")},
                "units": {rung.name: [x.name for x in pipeline.stores[corpus, rung]] for rung in subject.rungs},
            }
            for corpus in config.corpora
        },
        "directions": list(spec.directions),
        "measures": measures,
        "plan": (spec.analysis or LadderPlan(rungs=rungs, endpoints=exploratory)).model_dump(exclude_defaults=True),
        "float32": pipeline.floor and {"unit": pipeline.floor.name, "rows": pipeline.floor_rows},
        **placebo_metadata(subject, ((corpus.name, rung) for corpus, rung in pipeline.placebos)),
        "caveat": spec.caveat or None,
    }


def publish_metadata(job: Job, metadata: dict[str, Any]) -> None:
    """The history goes first, so that no crash leaves a changed plan without its amendment."""
    job.publish("plan", history_file(metadata))
    job.publish("sweep", {SWEEP: to_json(metadata).encode()})
