"""What some replications of a cell came to. Outcomes add exactly, so shards may be cut anywhere."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .problems import Problem, ProblemKind, tallied
from .replications import Chunk
from .tally import LARGEST, Tally


@dataclass(frozen=True)
class Totals:
    replications: int = 0
    failed: int = 0
    measures: Mapping[str, Tally] = field(default_factory=dict)
    first_error: Mapping[str, Any] | None = None  # its replication and message
    infinite: Mapping[str, int] = field(default_factory=dict)  # values that a measure's tally leaves out
    problems: Sequence[Problem] | None = ()  # None if any of them were stored by a release that did not count these
    methods: Sequence[str] = ()

    @classmethod
    def of(cls, chunk: Chunk, describe: Callable[[BaseException], str]) -> Self:
        error = None
        if chunk.first_error is not None:
            error = {"replication": chunk.start + int(chunk.failed.argmax()), "message": describe(chunk.first_error)}
        measures = {}
        infinite = {}
        for name, values in chunk.values.items():
            if np.fmax.reduce(values) > LARGEST or np.fmin.reduce(values) < -LARGEST:
                beyond = np.abs(values) > LARGEST
                infinite[name] = int(beyond.sum())
                values = values[~beyond]
            measures[name] = Tally.of(values)
        return cls(len(chunk.failed), int(chunk.failed.sum()), measures, error, infinite, chunk.problems, chunk.methods)

    def __add__(self, later: "Totals") -> "Totals":
        counted = self.problems is not None and later.problems is not None
        return Totals(
            self.replications + later.replications,
            self.failed + later.failed,
            {name: self.tally(name) + later.tally(name) for name in {**self.measures, **later.measures}},
            self.first_error or later.first_error,
            dict(Counter(self.infinite) + Counter(later.infinite)),
            tallied([*(self.problems or ()), *(later.problems or ())]) if counted else None,
            list(dict.fromkeys([*self.methods, *later.methods])),
        )

    def tally(self, measure: str) -> Tally:
        return self.measures.get(measure, Tally())

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"measures": {name: tally.to_json() for name, tally in self.measures.items()}}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        measures = {name: Tally.from_json(tally) for name, tally in stored["measures"].items()}
        problems = stored.get("problems")
        return cls(
            stored["replications"],
            stored["failed"],
            measures,
            stored["first_error"],
            stored.get("infinite", {}),
            problems and [Problem(first, text, ProblemKind(*kind), times) for first, text, kind, times in problems],
            stored.get("methods", ()),
        )
