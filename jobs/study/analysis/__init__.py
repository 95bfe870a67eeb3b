"""A study's confirmatory analysis and its report, from its evidence alone.

results = analyze(evidence)            # strict JSON
results, files = conclude(evidence)    # and the text of each file, by relative path
"""

from dataclasses import asdict
from typing import Any

import pandas as pd

from ...analyses.ladder.analysis import input_files
from ...reports.result import Result, plain
from ..evidence import Evidence
from .agreement import score_correlations, second_judge
from .caveats import caveats, notes
from .directions import endpoint_directions
from .findings import findings
from .gate_status import gate_status, without_blocked
from .measures import measure_table, probe_table
from .samples import counts, sample_table
from .shifts import describe
from .store_summaries import read_all
from .verdicts import decide

__all__ = ["analyze", "conclude", "study_result"]


def analyze(evidence: Evidence) -> dict[str, Any]:
    return _analysis(without_blocked(evidence))[0]


def conclude(evidence: Evidence) -> tuple[dict[str, Any], dict[str, str]]:
    """Some of the paths are in the folder transcripts/."""
    result = study_result(evidence)
    return result.values, result.files()


def study_result(evidence: Evidence) -> Result:
    from .report import study_report  # matplotlib is slow to import
    from .transcripts import transcript_pages

    evidence = without_blocked(evidence)
    results, samples, measures = _analysis(evidence)
    index, pages = transcript_pages(evidence, samples)
    return Result(
        results, lambda: study_report(evidence.design, results, index), pages | input_files(measures, results["plan"])
    )


def _analysis(evidence: Evidence) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    samples = sample_table(evidence)
    summaries = read_all(evidence)
    status = gate_status(evidence, samples)
    probes = probe_table(evidence, samples, summaries)
    directions = endpoint_directions(evidence, samples, summaries)
    measures = measure_table(evidence, samples, probes, directions)
    decided = decide(evidence, status, measures, probes, directions)
    found = {
        "gates": [asdict(gate) for gate in status.gates],
        "degraded": status.degraded,
        "blocked": status.blocked,
        "unfinished": [{"rung": rung, "reason": reason} for rung, reason in evidence.unfinished.items()],
        "identical": status.identical,
        "counts": list(counts(evidence, samples)),
        "second_judge": list(second_judge(evidence, samples)),
    }
    if evidence.design.reads_activations:
        found["score_correlations"] = list(score_correlations(evidence, samples, summaries))
        found |= describe(evidence, samples, summaries)
    results = plain({"dataset_digest": None, **evidence.about, **decided, **found})
    groups = caveats(evidence, status)
    results["caveats"] = [sentence for group in groups for sentence in group]
    results["findings"] = findings(evidence.design, results, [" ".join(group) for group in groups if group])
    results["notes"] = [*evidence.notes, *notes(evidence, samples, summaries, results), *decided["notes"]]
    return results, samples, measures
