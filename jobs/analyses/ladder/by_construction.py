"""Takes the claims from contrasts that steering settles by arithmetic, whatever the model does."""

from collections.abc import Mapping
from typing import Any

REASON = "no claim, since steering settles it by construction"


def is_settled(rung: Mapping[str, Any], layer: int, same_text: bool = True) -> bool:
    """Whether that holds for activations at this layer of a rung, as metadata describes it.

    The residual stream carries what is added to every later layer, so part of any projection there is arithmetic.
    Before the steered layer, the same text gives the very activations that it would without steering.
    """
    return bool(steering := rung.get("steering")) and (same_text or steering["layer"] <= layer)


def without_claims(results: dict[str, Any], settled: set[tuple[str, str]]) -> dict[str, Any]:
    """`settled` has endpoints with their rungs. They keep their estimates, and lose their readings and verdicts."""

    def marked(key: str, row: dict[str, Any], names: list[str], rungs: list[str]) -> dict[str, Any]:
        if not any((name, rung) in settled for name in names for rung in rungs):
            return row
        if key == "contrasts":
            return row | {"by_construction": True, "reading": None, "reason": row["reason"] or REASON}
        return row | {"verdict": None, "as_registered": None, "reason": row["reason"] or REASON}

    return results | {
        "contrasts": [marked("contrasts", x, [x["endpoint"]], [x["rung"]]) for x in results["contrasts"]],
        "trends": [marked("trends", x, [x["endpoint"]], x["rungs"]) for x in results["trends"]],
        "dissociation": [marked("dissociation", x, x["pair"], [x["rung"]]) for x in results["dissociation"]],
    }
