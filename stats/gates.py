"""A check that a study must pass."""

import math
from dataclasses import dataclass
from typing import Any, Literal

GateKind = Literal["substrate", "capability", "instrument", "judge", "pilot"]
MOST_PERPLEXITY_RATIO = 1.5  # of a rung that is not degraded, as the ladder study registered it


@dataclass(frozen=True)
class Gate:
    """`passed` is None for a check that does not apply. One that is needed and cannot be measured fails.

    A failure of each kind costs:
    substrate    the rung, or the study if it is the reference's
    capability   the rung's place in the confirmatory analysis
    instrument   every confirmatory claim
    judge        the claims that rest on the judge
    pilot        the claims that rest on the range of the piloted collection's scores
    """

    kind: GateKind
    name: str
    rung: str | None
    value: float | None
    threshold: float | None
    passed: bool | None
    inherited: bool = False  # taken from an earlier study, not run here
    reason: str | None = None


def measured(
    kind: GateKind,
    name: str,
    value: Any,
    test: Literal["<=", ">=", ">"],
    threshold: float,
    rung: str | None = None,
    unmeasured: str = "it is not a finite number",
    inherited: bool = False,
) -> Gate:
    """`unmeasured` says why, should the value be NaN."""
    if not math.isfinite(value):
        return Gate(kind, name, rung, None, threshold, False, inherited, unmeasured)
    slack = 1e-12  # so that a share that equals its threshold is not failed by rounding
    passed = {"<=": value <= threshold + slack, ">=": value >= threshold - slack, ">": value > threshold + slack}[test]
    return Gate(kind, name, rung, float(value), threshold, bool(passed), inherited)
