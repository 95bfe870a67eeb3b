"""What a second judge said of some of an imported dataset's samples."""

from typing import NamedTuple


class SecondScore(NamedTuple):
    judge: str
    rung: str  # in a dataset, the condition's id
    item: str
    sample: int
    scores: dict[str, float]
