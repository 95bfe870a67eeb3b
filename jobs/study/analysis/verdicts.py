"""Every test and verdict of a study, from its tables alone. The null suite calls this as the analysis does."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...analyses.ladder.directions import Directions
from ...reports.result import plain
from ..evidence import Evidence
from .confirm import confirm
from .gate_status import GateStatus
from .hypotheses import hypotheses
from .measures import by_item
from .stability import flips, style
from .transfer import paired_logits, specificity, transfer


def decide(
    evidence: Evidence,
    status: GateStatus,
    measures: pd.DataFrame,
    probes: pd.DataFrame,
    directions: Sequence[Directions] = (),
) -> dict[str, Any]:
    """Strict JSON. The evidence gives only the design, the rules, the margins, and why an endpoint has no values."""
    values = by_item(measures)
    results = confirm(evidence, status, measures, values, directions)
    contrasts = results["contrasts"]
    found = {
        "flips": flips(evidence, status, values, contrasts),
        "style": list(style(evidence, status, values, contrasts)),
        "dimension": next(iter(evidence.design.dimensions()), None),
        "behavioral_only": evidence.behavioral_only,
    }
    if evidence.design.reads_activations:
        scored = paired_logits(probes, status.reference)
        found["transfer"] = transfer(evidence, scored, contrasts)
        found["specificity"] = specificity(evidence, scored, contrasts, found["transfer"])
    results |= plain(found)
    return results | {"hypotheses": hypotheses(evidence.design, results, status.why_no_claim())}
