"""The cells of a config: every case at every point of the grid, checked and named."""

import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError, model_validator

from ...cluster.messages import hint
from ...cluster.storage import fingerprint
from ...sim.catalog import BUILT_INS
from ..inputs.specs import first_problem, refuse
from .spec import Simulation, canonical

Place = tuple[str | int, ...]


@dataclass(frozen=True, eq=False)
class Cell:
    given: Mapping[str, Any]  # as the config has them
    places: Mapping[str, Place]  # where it has each
    parameters: Mapping[str, Any]  # what decides the stream: one spelling, and none of a built-in's defaults

    @cached_property
    def name(self) -> str:
        """The same however the cell is written, and whatever other cells there are."""
        words = ",".join(f"{key}={json.dumps(value)}" for key, value in self.parameters.items())
        readable = re.sub(r"[^A-Za-z0-9_=,.-]", "", words)[:48].lstrip("-.")
        return f"{readable or 'defaults'}-{fingerprint(self.parameters)[:10]}"


class Grid(Simulation):
    """A config whose every cell has been checked, as far as is possible without running a user's code."""

    @model_validator(mode="after")
    def _cells_are_sound(self) -> Self:
        seen: set[str] = set()
        for cell in self.cells:
            if cell.name in seen:
                refuse(["grid" if self.grid else "cases"], f"two cells are the same, {described(cell.given)}; keep one")
            seen.add(cell.name)
        for cell in self.cells if self.model in BUILT_INS else ():
            built_in = BUILT_INS[self.model]
            known = built_in.measures(built_in.parameters(**cell.parameters)) if self.watched else ()
            for measure in (name for name in self.watched if name not in known):
                refuse(self.watched[measure], f"{self.model} has no measure '{measure}'; {hint(measure, known)}")
        for cell in self.cells if self.performance and isinstance(self.performance.truth, str) else ():
            self._check_truth(cell)
        for cell in self.cells if self.search else ():
            for index in (1, self.search.last) if self.search else ():
                self.searched(cell, index)
        return self

    @cached_property
    def cells(self) -> list[Cell]:
        """With a search, each is at the lower end of its range."""
        cells = []
        points = itertools.product(*(list(enumerate(values)) for values in self.grid.values()))
        for (number, case), point in itertools.product(enumerate(self.cases or [{}]), points):
            given = self.parameters | case
            places: dict[str, Place] = {key: ("parameters", key) for key in self.parameters}
            places |= {key: ("cases", number, key) for key in case}
            for key, (index, value) in zip(self.grid, point, strict=True):
                given[key] = value
                places[key] = ("grid", key, index)
            if self.search:
                given[self.search.parameter] = self.search.value(0)
                places[self.search.parameter] = ("search",)
            cells.append(self._cell(given, places))
        return cells

    @cached_property
    def tried(self) -> list[Cell]:
        """The cells that every run begins with: with a search, both ends of each range."""
        return [*self.cells, *(self.searched(cell, self.search.last) for cell in self.cells if self.search)]

    @property
    def watched(self) -> dict[str, Place]:
        """The measures that steer the run, and where the config names them."""
        searched: dict[str, Place] = {self.search.measure: ("search", "measure")} if self.search else {}
        return {name: ("target_mcse", name) for name in self.target_mcse} | searched

    def searched(self, cell: Cell, index: int) -> Cell:
        """A cell moved along the searched parameter."""
        assert self.search
        return self.moved(cell, self.search.value(index))

    def moved(self, cell: Cell, value: float) -> Cell:
        assert self.search
        return self._cell({**cell.given, self.search.parameter: value}, cell.places)

    def on_search(self, parameters: Mapping[str, Any]) -> list[Cell]:
        """The cell of a user's model with these canonical parameters, if moving one along the search gives it."""
        assert self.search
        if self.search.parameter not in parameters:
            return []
        lowest = {**parameters, self.search.parameter: self.search.value(0)}
        return [self.moved(cell, parameters[self.search.parameter]) for cell in self.cells if cell.parameters == lowest]

    def _check_truth(self, cell: Cell) -> None:
        assert self.performance
        name = self.performance.truth
        if name not in cell.given:
            fix = hint(name, list(cell.given)) if cell.given else "give it under parameters, or give a number"
            refuse(["performance", "truth"], f"the cell {described(cell.given)} has no parameter '{name}'; {fix}")
        if type(cell.given[name]) not in (int, float):
            refuse(["performance", "truth"], f"'{name}' must be a number, and is {json.dumps(cell.given[name]):.60}")

    def _cell(self, given: dict[str, Any], places: Mapping[str, Place]) -> Cell:
        if self.model not in BUILT_INS:
            return Cell(given, places, canonical(given))
        kind = BUILT_INS[self.model].parameters
        for key in (key for key in given if key not in kind.model_fields):
            refuse(
                places[key][: 3 if places[key][0] == "cases" else 2],
                f"{self.model} has no parameter '{key}'; {hint(key, list(kind.model_fields))}",
            )
        try:
            checked = kind(**given)
        except ValidationError as invalid:
            keys, problem = first_problem(invalid)
            if not keys:
                refuse([], f"in the cell {described(given)}: {problem}")
            value = json.dumps(invalid.errors()[0]["input"])[:60]
            refuse(places[str(keys[0])], f"{problem} ({keys[-1]} is {value})")
        plain = checked.model_dump(exclude_defaults=True, include=set(given))
        return Cell(given, places, canonical(plain))


def described(parameters: Mapping[str, Any]) -> str:
    """Parameters as a person would list them."""
    words = (f"{key} {value if isinstance(value, str) else json.dumps(value)}" for key, value in parameters.items())
    return ", ".join(words) or "the defaults"
