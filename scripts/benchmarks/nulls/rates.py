"""Scenarios, the rate at which each makes a claim, and the limits on those rates."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scipy.stats import binomtest

LIMITS = {"plain": 0.05, "untidy": 0.08}  # for a verdict at a level of 5%

Kind = Literal["plain", "untidy", "planted"]


class Claim(NamedTuple):
    """Whether one study made a claim, and whether the registered rule would have. None where there is no such rule."""

    made: bool
    as_registered: bool | None = None


@dataclass(frozen=True)
class Scenario:
    """`study` takes a seed and puts one simulated study through the product's own analysis.

    Of a null it returns the verdicts that are false there, and of a planted effect those that are true.
    """

    name: str
    kind: Kind
    study: Callable[[int], Mapping[str, Claim]]


@dataclass(frozen=True)
class Rate:
    verdict: str
    scenario: str
    kind: Kind
    studies: int
    made: int
    as_registered: int | None

    @property
    def fails(self) -> bool:
        """Whether the lower end of the exact 99% interval passes the limit."""
        if self.kind not in LIMITS:
            return False
        return float(binomtest(self.made, self.studies).proportion_ci(0.99).low) > LIMITS[self.kind]


def measure(scenario: Scenario, studies: int) -> list[Rate]:
    """The seeds are 0 up to `studies`."""
    made: Counter[str] = Counter()
    registered: Counter[str] = Counter()
    for seed in range(studies):
        for verdict, claim in scenario.study(seed).items():
            made[verdict] += bool(claim.made)
            if claim.as_registered is not None:
                registered[verdict] += bool(claim.as_registered)
    return [
        Rate(verdict, scenario.name, scenario.kind, studies, count, registered.get(verdict))
        for verdict, count in made.items()
    ]
