"""A study's confirmatory analysis and its report, from its evidence alone.

results = analyze(evidence)            # strict JSON
results, files = conclude(evidence)    # and the text of each file, by relative path
"""

from dataclasses import asdict
from typing import Any

import pandas as pd
import yaml

from ...results import plain, to_csv, to_json
from ..evidence import Evidence
from .agreement import score_correlations, second_judge
from .caveats import caveats, notes
from .directions import endpoint_directions
from .findings import findings
from .measures import measure_table, probe_table
from .readings import read_all
from .samples import counts, sample_table
from .shifts import describe
from .standing import standing_of, without_blocked
from .verdicts import decide

__all__ = ["analyze", "conclude"]


def analyze(evidence: Evidence) -> dict[str, Any]:
    return _analysis(without_blocked(evidence))[0]


def conclude(evidence: Evidence) -> tuple[dict[str, Any], dict[str, str]]:
    """Some of the paths are in the folder transcripts/."""
    from .report import study_report  # matplotlib is slow to import
    from .transcripts import transcript_pages

    evidence = without_blocked(evidence)
    results, samples, measures = _analysis(evidence)
    index, pages = transcript_pages(evidence, samples)
    return results, {
        **pages,
        "measures.csv": to_csv(measures),
        "plan.yaml": yaml.safe_dump(results["plan"], sort_keys=False, allow_unicode=True),
        "report.html": study_report(results, index),
        "results.json": to_json(results),
    }


def _analysis(evidence: Evidence) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    samples, readings = sample_table(evidence), read_all(evidence)
    standing, probes = standing_of(evidence, samples), probe_table(evidence, samples, readings)
    directions = endpoint_directions(evidence, samples, readings)
    measures = measure_table(evidence, samples, probes, directions)
    decided = decide(evidence, standing, measures, probes, directions)
    found = {
        "gates": [asdict(gate) for gate in standing.gates],
        "degraded": standing.degraded,
        "blocked": standing.blocked,
        "unfinished": [{"rung": rung, "reason": reason} for rung, reason in evidence.unfinished.items()],
        "identical": standing.identical,
        "counts": list(counts(evidence, samples)),
        "second_judge": list(second_judge(evidence, samples)),
    }
    if not evidence.behavioral_only:
        found["score_correlations"] = list(score_correlations(evidence, samples, readings))
        found |= describe(evidence, samples, readings)
    results = plain({"dataset_digest": None, **evidence.about, **decided, **found})
    groups = caveats(evidence, standing)
    results["caveats"] = [sentence for group in groups for sentence in group]
    results["findings"] = findings(results, [" ".join(group) for group in groups if group])
    results["notes"] = [*evidence.notes, *notes(evidence, samples, readings, results), *decided["notes"]]
    return results, samples, measures
