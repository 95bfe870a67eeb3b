"""A check that a study must pass."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Gate:
    """`passed` is None for a check that does not apply. One that is needed and cannot be measured fails.

    A failure of each kind costs:
    substrate    the rung, or the study if it is the reference's
    capability   the rung's place in the confirmatory analysis
    instrument   every confirmatory claim
    judge        the claims that rest on the judge
    pilot        the claims that rest on the range of Mode C's scores
    """

    kind: Literal["substrate", "capability", "instrument", "judge", "pilot"]
    name: str
    rung: str | None
    value: float | None
    threshold: float | None
    passed: bool | None
    inherited: bool = False  # taken from an earlier study, not run here
    reason: str | None = None
