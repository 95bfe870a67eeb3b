"""Each kind of error and warning in a simulation's results, over all its cells."""

from collections.abc import Callable
from dataclasses import dataclass

from ...cluster.messages import counted
from ...sim.problems import ERROR, ProblemKind
from .findings import Json

SHOWN = 8

Replay = Callable[[str, int], str]
"""Says how to repeat a cell's replication."""


@dataclass
class PooledProblem:
    method: str | None
    type: str
    message: str
    cell: str  # where it first happened
    replication: int
    times: int = 0


def problem_kinds(results: Json) -> list[PooledProblem]:
    """The commonest first."""
    kinds: dict[ProblemKind, PooledProblem] = {}
    for cell in results["cells"]:
        for problem in cell.get("problems", ()):
            what = problem["method"], problem["type"], problem["message"]
            first = PooledProblem(*what, cell["name"], problem["replication"])
            kinds.setdefault(ProblemKind.of(*what), first).times += problem["count"]
    return sorted(kinds.values(), key=lambda kind: -kind.times)


def problem_lines(results: Json, replay: Replay) -> list[str]:
    """One kind of failed replication is left out, since each cell's first error says as much."""
    kinds = problem_kinds(results)
    whole = [kind for kind in kinds if (kind.method, kind.type) == (None, ERROR)]
    if len(whole) == 1:
        kinds.remove(whole[0])
    lines = [
        f"{kind.method or 'The model'}, {kind.type} in {counted(kind.times, 'replication')}: {kind.message}\n"
        f"Replay it: {replay(kind.cell, kind.replication)}"
        for kind in kinds[:SHOWN]
    ]
    if len(kinds) > SHOWN:
        lines.append(f"The table of problems has {counted(len(kinds) - SHOWN, 'more kind')}.")
    return lines
