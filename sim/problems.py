"""Errors, warnings and failures to converge, counted by kind. The counts add up alike however shards are cut."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

ERROR = "error"
WARNING = "warning"
NOT_CONVERGED = "not converged"
MOST_WORDINGS = 20  # of one class of error in one method. Beyond that they are all one kind, which keeps memory flat
ANY_WORDING = "*"
_NUMBER = re.compile(r"(?<![\w.])[-+]?\d+\.?\d*(e[-+]?\d+)?")


class ProblemKind(NamedTuple):
    method: str  # empty outside any method
    type: str
    category: str  # the class of the error or warning
    wording: str  # its message without the numbers

    @classmethod
    def of(cls, method: str, type: str, message: str) -> "ProblemKind":
        return cls(method, type, message.partition(":")[0], _NUMBER.sub("#", message))

    @property
    def broadened(self) -> "ProblemKind":
        return self._replace(wording=ANY_WORDING)


class Problem(NamedTuple):
    """A kind's first replication, its message there, and how many replications had it."""

    replication: int
    message: str
    kind: ProblemKind
    times: int


def tallied(problems: Iterable[Problem]) -> list[Problem]:
    """One for each kind, in the order in which they first happened."""
    ordered = sorted(problems)
    kinds = {problem.kind for problem in ordered}
    wordings = Counter(kind.broadened for kind in kinds)
    tally: dict[ProblemKind, Problem] = {}
    for problem in ordered:
        broad = problem.kind.broadened
        kind = broad if broad in kinds or wordings[broad] > MOST_WORDINGS else problem.kind
        first = tally.get(kind, problem._replace(kind=kind, times=0))
        tally[kind] = first._replace(times=first.times + problem.times)
    return sorted(tally.values())
