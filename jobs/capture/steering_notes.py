"""What a reader must know of a ladder whose rungs are steered."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...cluster.messages import listed
from ..analyses.ladder.plan import LadderPlan
from ..stages.rung_steering import moves_by_construction

MOST_NAMES = 3

Row = dict[str, Any]


def marked(contrast: Row, description: Mapping[str, Any], plan: LadderPlan) -> Row:
    """With `by_construction`, if it is a projection that its rung's steering moves by arithmetic alone."""
    direction, layer = description["measures"].get(plan.endpoints[contrast["endpoint"]].measure, (None, 0))
    if direction and moves_by_construction(description["rungs"][contrast["rung"]], direction, layer):
        return contrast | {"by_construction": True, "reason": contrast["reason"] or "moved by construction"}
    return contrast


def construction_caveat(contrasts: list[Row]) -> Iterator[str]:
    if moved := [row for row in contrasts if row.get("by_construction")]:
        rungs, endpoints = (listed(dict.fromkeys(x[key] for x in moved), MOST_NAMES) for key in ("rung", "endpoint"))
        yield (
            f"At {rungs}, steering moves {endpoints} by construction: it is projected at the steered layer, or on the "
            "steered direction. That change is no evidence of what the direction causes."
        )


def trend_note(description: Mapping[str, Any], plan: LadderPlan) -> Iterator[str]:
    is_steered = any("steering" in description["rungs"][rung] for rung in plan.rungs)
    if is_steered and not plan.trend_rungs and any(endpoint.trend for endpoint in plan.endpoints.values()):
        yield (
            "A trend over steering needs 3 strengths or more of one direction at one layer, where the unsteered rung "
            "counts as 0. For any other, list its rungs in order as the analysis's `trend_rungs`."
        )
