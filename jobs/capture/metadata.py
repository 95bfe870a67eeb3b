"""sweep.json: all that the analysis and `open_run` need to know of a capture's config."""

from typing import Any

from ...cluster.job import Job
from ..analyses.ladder.plan import EndpointPlan, LadderPlan
from ..reports.result import to_json
from ..stages.checks import placebo_metadata
from ..stages.rung_sizes import described_size
from ..stages.rung_steering import described_steering
from .amendments import history_file
from .corpus_notes import NOTED
from .pipeline import CapturePipeline
from .spec import measure_names

SWEEP = "sweep.json"


def describe_capture(pipeline: CapturePipeline, earlier: dict[str, Any] | None) -> dict[str, Any]:
    config = pipeline.config
    subject = config.subject
    spec = config.spec
    rungs = [rung.name for rung in spec.rungs]
    measures = measure_names(spec.directions, config.layers)
    exploratory = {name: EndpointPlan(measure=name, exploratory=True) for name in (*measures, *config.prompts.measures)}
    scan = config.scan
    probes = {name: x.model_dump() | {"layers": config.probe_layers[name]} for name, x in spec.probes.items()}
    # A run that uses none of these keeps the description, and so the report, that an earlier release gave it.
    optional = {
        "spans": spec.spans != "assistant" and spec.spans,
        "measure_pooling": spec.measure_pooling != "mean" and spec.measure_pooling,
        "probes": probes,
        "replies": pipeline.replies and pipeline.replies.described(),
    }
    scan_units = {corpus: unit.name for corpus, unit in pipeline.scans.items()}
    return {
        "model": subject.described(pipeline.shape),
        "layers": config.layers,
        "sites": spec.block_sites,
        "outputs": spec.outputs,
        "scan": scan and {"rung": scan.rung.name, "by": scan.by, "layer": scan.layer, "units": scan_units},
        "template_date": spec.template_date.isoformat(),
        "rungs": {
            rung.name: {
                "weights_digest": subject.weights(rung.source),
                **described_size(subject, rung, earlier),
                **described_steering(rung),
            }
            for rung in subject.rungs
        },
        "corpora": {
            corpus.name: {
                "digest": corpus.digest,
                **{key: pipeline.tokens[corpus].about[key] for key in ("conversations", "turns", "tokens", "skipped")},
                **{key: value for key, value in pipeline.tokens[corpus].about.items() if key in NOTED},
                "units": {rung.name: [x.name for x in pipeline.stores[corpus, rung]] for rung in subject.rungs},
            }
            for corpus in pipeline.corpora
        },
        "directions": list(spec.directions),
        "measures": measures,
        "plan": (spec.analysis or LadderPlan(rungs=rungs, endpoints=exploratory)).model_dump(exclude_defaults=True),
        "float32": pipeline.floor and {"unit": pipeline.floor.name, "rows": pipeline.floor_rows},
        **placebo_metadata(subject, ((corpus.name, rung) for corpus, rung in pipeline.placebos)),
        "caveat": spec.caveat or None,
        **{key: value for key, value in optional.items() if value},
    }


def publish_metadata(job: Job, metadata: dict[str, Any]) -> None:
    """The history goes first, so that no crash leaves a changed plan without its amendment."""
    job.publish("plan", history_file(metadata))
    job.publish("sweep", {SWEEP: to_json(metadata).encode()})
