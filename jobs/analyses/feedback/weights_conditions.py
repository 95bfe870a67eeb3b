"""The lean under each of the recorded working conditions. It describes, and tests no difference."""

from typing import Any

import numpy as np

from ....stats.audit import Audit, Part
from ....stats.disclosure import publishable
from .plans import SMALLEST_GROUP, WeightsPlan
from .weights_data import Labels


def lean_by_condition(data: Labels, plan: WeightsPlan) -> list[dict[str, Any]]:
    """Of the usual arm, with equal weights. The plan's seed gives the same resamples as the rest of the audit has."""
    if not data.conditions:
        return []
    usual = ~data.source_fix
    cell = usual.astype(int)
    for codes, names in data.conditions.values():
        cell = cell * len(names) + codes
    audit = Audit.of(
        data.answers,
        data.benchmark,
        {"equal": np.ones(len(usual))},
        cell,
        resamples=plan.resamples,
        rng=plan.seed,
        correct_width=plan.correct_width,
    )
    rows = []
    for (condition, (codes, names)), shown in zip(data.conditions.items(), _shown(data), strict=True):
        groups = [_group(audit, data, names[code], usual & (codes == code)) for code in np.flatnonzero(shown)]
        suppressed = len(np.unique(codes[usual])) - len(groups)
        rows.append({"condition": condition, "groups": groups, "suppressed": suppressed})
    return rows


def _shown(data: Labels) -> list[np.ndarray]:
    usual = ~data.source_fix
    wanted = [codes[usual] for codes, _ in data.conditions.values()]
    earlier = [codes[usual] for codes, _ in data.groups.values()]
    if data.shifted is not None:
        earlier.append(data.shifted[usual].astype(int))
    return publishable(wanted, earlier, data.answers.person[usual], SMALLEST_GROUP)


def _group(audit: Audit, data: Labels, name: str, labels: np.ndarray) -> dict[str, Any]:
    return {
        "group": name,
        "n": labels.sum(),
        "raters": len(np.unique(data.answers.person[labels])),
        "lean": vars(audit.lean(Part("equal", labels))),
    }
