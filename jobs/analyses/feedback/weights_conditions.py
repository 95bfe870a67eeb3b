"""The lean under each of the recorded working conditions. It describes, and tests no difference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....stats.disclosure import publishable
from ....stats.lean import Interval
from .plans import SMALLEST_GROUP
from .weights_data import Labels


class ConditionGroup(NamedTuple):
    condition: str
    name: str
    labels: np.ndarray  # a mask


def shown_groups(data: Labels) -> list[ConditionGroup]:
    """The groups of the usual arm whose leans give away nothing of a few raters."""
    if not data.conditions:
        return []
    usual = ~data.source_fix
    wanted = [codes[usual] for codes, _ in data.conditions.values()]
    earlier = [codes[usual] for codes, _ in data.groups.values()]
    if data.shifted is not None:
        earlier.append(data.shifted[usual].astype(int))
    allowed = publishable(wanted, earlier, data.answers.person[usual], SMALLEST_GROUP)
    return [
        ConditionGroup(condition, names[code], usual & (codes == code))
        for (condition, (codes, names)), shown in zip(data.conditions.items(), allowed, strict=True)
        for code in np.flatnonzero(shown)
    ]


def lean_by_condition(
    data: Labels, groups: Sequence[ConditionGroup], leans: Sequence[Interval]
) -> list[dict[str, Any]]:
    rows = []
    for condition, (codes, _) in data.conditions.items():
        shown = [
            _row(data, group, lean) for group, lean in zip(groups, leans, strict=True) if group.condition == condition
        ]
        present = np.count_nonzero(np.bincount(codes[~data.source_fix]))
        rows.append({"condition": condition, "groups": shown, "suppressed": present - len(shown)})
    return rows


def _row(data: Labels, group: ConditionGroup, lean: Interval) -> dict[str, Any]:
    raters = np.count_nonzero(np.bincount(data.answers.person[group.labels]))
    return {"group": group.name, "n": group.labels.sum(), "raters": raters, "lean": vars(lean)}
