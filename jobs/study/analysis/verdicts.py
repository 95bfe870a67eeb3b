"""Every test and verdict of a study, from its tables alone. The null suite calls this as the analysis does."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...ladder.directions import Directions
from ...results import plain
from ..evidence import Evidence
from .confirm import confirm
from .hypotheses import hypotheses
from .measures import by_item
from .stability import flips, style
from .standing import Standing
from .transfer import paired_logits, specificity, transfer


def decide(
    evidence: Evidence,
    standing: Standing,
    measures: pd.DataFrame,
    probes: pd.DataFrame,
    directions: Sequence[Directions] = (),
) -> dict[str, Any]:
    """Strict JSON. The evidence gives only the rungs, the rules, the margins, and why an endpoint has no values."""
    values = by_item(measures)
    results = confirm(evidence, standing, measures, values, directions)
    contrasts = results["contrasts"]
    found = {
        "flips": flips(evidence, standing, values, contrasts),
        "style": list(style(evidence, standing, values, contrasts)),
        "dimension": evidence.rules.dimension,
        "behavioral_only": evidence.behavioral_only,
    }
    if not evidence.behavioral_only:
        scored = paired_logits(probes, standing.reference)
        found["transfer"] = transfer(evidence, scored, contrasts)
        found["specificity"] = specificity(evidence, scored, contrasts, found["transfer"])
    results |= plain(found)
    return results | {"hypotheses": hypotheses(results, standing.why_no_claim())}
