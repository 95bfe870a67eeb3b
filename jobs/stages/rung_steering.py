"""How a rung is steered, for a run's metadata."""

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
