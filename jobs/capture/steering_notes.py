"""What a reader must know of a ladder whose rungs are steered."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...cluster.messages import listed
from ..analyses.ladder.by_construction import is_settled
from ..analyses.ladder.plan import LadderPlan

MOST_NAMES = 3

Row = dict[str, Any]


def settled(description: Mapping[str, Any], plan: LadderPlan) -> set[tuple[str, str]]:
    """The endpoints that are projections, each with the rungs whose steering settles its contrast."""
    measures = description["measures"]
    layers = {name: measures[x.measure][1] for name, x in plan.endpoints.items() if x.measure in measures}
    rungs = description["rungs"].items()
    return {(name, rung) for name, layer in layers.items() for rung, described in rungs if is_settled(described, layer)}


def construction_caveat(contrasts: list[Row]) -> Iterator[str]:
    if moved := [row for row in contrasts if row.get("by_construction")]:
        rungs, endpoints = (listed(dict.fromkeys(x[key] for x in moved), MOST_NAMES) for key in ("rung", "endpoint"))
        yield (
            f"At {rungs}, steering settles {endpoints} by construction, since what is added stays in the residual "
            "stream. That is no evidence of what the direction causes."
        )


def trend_note(description: Mapping[str, Any], plan: LadderPlan) -> Iterator[str]:
    is_steered = any("steering" in description["rungs"][rung] for rung in plan.rungs)
    if is_steered and not plan.trend_rungs and any(endpoint.trend for endpoint in plan.endpoints.values()):
        yield (
            "A trend over steering needs 3 strengths or more of one direction at one layer, where the unsteered rung "
            "counts as 0. For any other, list its rungs in order as the analysis's `trend_rungs`."
        )
