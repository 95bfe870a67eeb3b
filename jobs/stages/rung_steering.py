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
    """Whether a rung, as metadata describes it, steers this direction at or before the layer that is read."""
    steering = rung.get("steering")
    return steering is not None and steering["direction"] == direction and steering["layer"] <= layer
