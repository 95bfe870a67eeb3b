"""What some replications of a cell came to. Outcomes add exactly, so shards may be cut anywhere."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ...sim.tally import Tally


@dataclass(frozen=True)
class Outcome:
    replications: int = 0
    failed: int = 0
    measures: Mapping[str, Tally] = field(default_factory=dict)
    first_error: Mapping[str, Any] | None = None  # its replication and message

    def __add__(self, later: "Outcome") -> "Outcome":
        return Outcome(
            self.replications + later.replications,
            self.failed + later.failed,
            {name: self.tally(name) + later.tally(name) for name in {**self.measures, **later.measures}},
            self.first_error or later.first_error,
        )

    def tally(self, measure: str) -> Tally:
        return self.measures.get(measure, Tally())

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"measures": {name: tally.to_json() for name, tally in self.measures.items()}}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        measures = {name: Tally.from_json(tally) for name, tally in stored["measures"].items()}
        return cls(stored["replications"], stored["failed"], measures, stored["first_error"])
