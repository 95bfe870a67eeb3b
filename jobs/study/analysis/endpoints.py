"""An endpoint's margin, and whose samples it reads."""

import math

from ..design_parts import SAME_TEXT
from ..evidence import Evidence, Replayed


def margins(evidence: Evidence) -> dict[str, float]:
    """An MDE of 0, from a pilot with no spread, is no margin."""
    given = {name: x.margin for name, x in evidence.design.endpoints.items() if isinstance(x.margin, float)}
    given.update(evidence.instruments.margins if evidence.instruments else {})
    given.update(evidence.rules.margins)
    return {name: float(margin) for name, margin in given.items() if 0 < margin < math.inf}


def replayed(evidence: Evidence, collection: str, mode: str | None, rung: str) -> Replayed:
    return Replayed(collection, evidence.rungs[0] if mode == SAME_TEXT else rung, rung)
