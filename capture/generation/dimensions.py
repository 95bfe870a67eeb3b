"""Rubric dimensions that are yes or no, scored as 1 or 0: asked of a judge, or decided by a pattern."""

import re
from dataclasses import dataclass, replace

from .records import Dimension, Rubric, Sample

ANSWERS = ("no", "yes")  # by their scores


@dataclass(frozen=True)
class YesNo(Dimension):
    low: int = 0
    high: int = 1


@dataclass(frozen=True)
class Pattern(YesNo):
    """Yes if the regular expression is found in the last reply, in any letter case."""

    pattern: str = ""


def judged_part(rubric: Rubric) -> Rubric | None:
    """The dimensions that need a judge, if any does."""
    judged = tuple(dimension for dimension in rubric.dimensions if not isinstance(dimension, Pattern))
    return replace(rubric, dimensions=judged) if judged else None


def pattern_scores(rubric: Rubric, sample: Sample) -> dict[str, float]:
    text = sample.last_answer
    patterns = (dimension for dimension in rubric.dimensions if isinstance(dimension, Pattern))
    return {each.name: float(bool(re.search(each.pattern, text, re.IGNORECASE))) for each in patterns}
