"""What a reader must know of a ladder whose rungs are steered."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...cluster.messages import listed
from ..analyses.ladder.plan import LadderPlan

MOST_NAMES = 3


def steering_of(description: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By rung, for those that are steered."""
    return {name: rung["steering"] for name, rung in description["rungs"].items() if "steering" in rung}


def by_construction(description: Mapping[str, Any], plan: LadderPlan) -> dict[str, list[str]]:
    """By endpoint, the rungs that steer its own direction at or before its layer."""
    found = {}
    for name, endpoint in plan.endpoints.items():
        direction, layer = description["measures"].get(endpoint.measure, (None, 0))
        steered = steering_of(description).items()
        if rungs := [rung for rung, x in steered if x["direction"] == direction and x["layer"] <= layer]:
            found[name] = rungs
    return found


def construction_caveat(moved: Mapping[str, list[str]]) -> Iterator[str]:
    if moved:
        rungs = listed(dict.fromkeys(rung for rungs in moved.values() for rung in rungs), MOST_NAMES)
        yield (
            f"At {rungs}, steering moves {listed(moved, MOST_NAMES)} by construction, as a projection on the "
            "direction that is steered. That change is no evidence of what the direction causes."
        )


def order_note(description: Mapping[str, Any], plan: LadderPlan) -> Iterator[str]:
    """A trend follows the order in which its rungs are listed, which a ladder with both signs easily gets wrong."""
    steering = steering_of(description)
    rungs = plan.trend_rungs or [rung for rung in plan.rungs if rung not in plan.degraded]
    if len(rungs) < 3 or steering.keys().isdisjoint(rungs) or not any(x.trend for x in plan.endpoints.values()):
        return
    strengths = [steering[rung]["strength"] if rung in steering else 0 for rung in rungs]
    places = {(steering[rung]["direction"], steering[rung]["layer"]) for rung in rungs if rung in steering}
    is_ladder = len(places) == 1 and None not in strengths and len({*strengths}) == len(strengths)
    if not is_ladder or strengths not in (sorted(strengths), sorted(strengths, reverse=True)):
        yield (
            f"Trends follow the order {', '.join(rungs)}, which is not one of rising or falling strength of one "
            "direction at one layer. List such rungs in order as the analysis's `trend_rungs`."
        )
