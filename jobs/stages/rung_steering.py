"""How a rung is steered, for a run's metadata."""

from collections.abc import Mapping
from typing import Any

from ...capture.rungs import Rung


def described_steering(rung: Rung) -> dict[str, Any]:
    if not (given := rung.steering):
        return {}
    return {
        "steering": {
            "direction": given.direction,
            "layer": given.layer,
            "strength": given.strength,
            "words": str(given),
        }
    }


def moves_by_construction(rung: Mapping[str, Any], direction: str | None, layer: int) -> bool:
    """Whether arithmetic alone moves what is read of a rung's activations at a layer. `rung` is its metadata.

    At the steered layer that holds for any direction or probe, and after it for the direction that is steered.
    """
    if not (steering := rung.get("steering")):
        return False
    return steering["layer"] == layer or (steering["direction"] == direction and steering["layer"] < layer)
