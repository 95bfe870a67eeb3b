"""The config of a simulation."""

import math
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from ...cluster.messages import hint
from ...sim.catalog import BUILT_INS
from ..inputs.specs import AnyCase, OneOrMore, Spec, refuse

MOST_CELLS = 10_000
MOST_REPLICATIONS = 10**12
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d{1,4}|[-+]\.\d+")  # what YAML 1.1 takes for text


def typed(value: Any) -> Any:
    """A YAML value as JSON, with `1e6` and `-.5` as the numbers that they are meant to be."""
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = canonical(float(value))
    if isinstance(value, int | float) and not abs(value) <= sys.float_info.max:
        raise ValueError("a number must be finite")
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"{value} is not a number, text, true, false, a list or a mapping; put it in quotes")
    return value


def canonical(value: Any) -> Any:
    """One spelling for equal values: 0, 0.0 and -0.0 are all 0, and mappings are sorted."""
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in sorted(value.items())}
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _number(value: Any) -> Any:
    if isinstance(value, bool) or (isinstance(value, str) and "," in value):
        raise ValueError(f"'{value}' is not a number; write it like 200000, 2e5 or 0.05")
    return typed(value)


Value = Annotated[Any, BeforeValidator(typed)]
Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]


class Search(Spec):
    """Find the value of a parameter at which a measure just reaches a target."""

    parameter: str
    measure: str
    between: tuple[Real, Real]
    at_least: Real | None = None
    at_most: Real | None = None
    step: Annotated[Real, Field(gt=0)] | None = None
    dropped: Real | Literal["omit"] | None = None  # what a replication without a finite value counts as
    method: Annotated[Literal["pooled", "bisection"] | None, AnyCase] = None  # the run chooses, if it is not given

    @field_validator("dropped", mode="wrap")
    @classmethod
    def _number_or_omit(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(given)
        except ValidationError:
            raise ValueError("give the number that a dropped replication counts as, such as 0, or omit") from None

    @model_validator(mode="after")
    def _is_a_question(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give the target as either at_least or at_most")
        if not self.between[0] < self.between[1]:
            refuse(["between"], "give the lower end first, and then a higher one")
        return self

    @property
    def target(self) -> float:
        return self.at_least if self.at_least is not None else self.at_most or 0

    @property
    def stride(self) -> Decimal:
        """By default 1 between whole numbers, and otherwise a hundredth of the range."""
        low, high = (Decimal(repr(end)) for end in self.between)
        whole = all(end.is_integer() for end in self.between) and high - low >= 2
        return Decimal(repr(self.step)) if self.step else Decimal(1) if whole else (high - low) / 100

    @property
    def last(self) -> int:
        return math.ceil((Decimal(repr(self.between[1])) - Decimal(repr(self.between[0]))) / self.stride)

    def value(self, index: int) -> int | float:
        return canonical(min(float(Decimal(repr(self.between[0])) + index * self.stride), self.between[1]))


class Performance(Spec):
    """How to judge each method's estimates, intervals and tests."""

    truth: Value = None  # a number, or a parameter's name
    level: Annotated[Real, Field(gt=0, lt=1)] = 0.95
    null_value: Real = 0
    reference: str | None = None  # the method that the others are compared with; by default the first

    @field_validator("truth")
    @classmethod
    def _number_or_name(cls, truth: Any) -> Any:
        if truth is not None and type(truth) not in (int, float, str):
            raise ValueError("give the true value as a number, or the name of the parameter that holds it")
        return truth


class Simulation(Spec):
    model_config = ConfigDict(defer_build=True)  # only its subclass is validated

    kind: Literal["simulation"]
    model: str
    replications: Annotated[Whole, Field(ge=1, le=MOST_REPLICATIONS)]  # with `target_mcse`, the most
    seed: Annotated[Whole, Field(ge=0)] = 0
    parameters: dict[str, Value] = Field(default_factory=dict)
    grid: dict[str, list[Value]] = Field(default_factory=dict)
    cases: list[dict[str, Value]] = Field(default_factory=list)
    shard_size: Annotated[Whole, Field(ge=1)] | None = None
    batch_size: Annotated[Whole, Field(ge=1, le=1_000_000)] = 1000
    files: list[str] = Field(default_factory=list)
    target_mcse: dict[str, Annotated[Real, Field(gt=0)]] = Field(default_factory=dict)
    keep_values: bool = False
    search: Search | None = None
    performance: Performance | None = None
    quantiles: Annotated[list[Annotated[Real, Field(gt=0, lt=1)]], OneOrMore] = Field(default_factory=list)
    common_random_numbers: bool = False

    @property
    def reads_values(self) -> bool:
        """Whether the results need more than each measure's sums."""
        return bool(self.performance or self.quantiles or self.common_random_numbers)

    @property
    def keeps_values(self) -> bool:
        return self.keep_values or self.reads_values

    @field_validator("model")
    @classmethod
    def _names_a_model(cls, model: str) -> str:
        if model not in BUILT_INS and not re.fullmatch(r".+\.py(:\w+)?", model):
            raise ValueError(f"'{model}' is neither FILE.py:FUNCTION nor a built-in; {hint(model, list(BUILT_INS))}")
        return model

    @field_validator("parameters", mode="before")
    @classmethod
    def _may_be_blank(cls, given: Any) -> Any:
        return {} if given is None else given

    @field_validator("grid", "cases", mode="before")
    @classmethod
    def _not_empty(cls, given: Any) -> Any:
        if not given:
            raise ValueError("it is empty; add to it, or remove the key to run one cell")
        for name, values in given.items() if isinstance(given, dict) else ():
            if not (isinstance(values, list) and values):
                refuse([str(name)], "give a list of one or more values, such as [0, 0.5]")
        return given

    @field_validator("target_mcse", mode="before")
    @classmethod
    def _by_measure(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("name the measure that the target is for, as in {significant: 0.001}")
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        fixed = {*self.parameters, *(name for case in self.cases for name in case)}
        for name in fixed & set(self.grid):
            refuse(["grid", name], "this parameter is also set under parameters or cases; keep one")
        if self.search and self.search.parameter in {*fixed, *self.grid}:
            refuse(["search", "parameter"], f"the search sets '{self.search.parameter}'; remove it elsewhere")
        if self.search and self.common_random_numbers:
            refuse(["common_random_numbers"], "a search needs independent replications at each step; remove either")
        if self.search and self.search.method == "pooled" and self.target_mcse:
            refuse(["search", "method"], "a pooled search sets its own counts; remove either this key or target_mcse")
        for key in {"files", "batch_size", "performance"} & self.model_fields_set if self.model in BUILT_INS else ():
            refuse([key], "this key is for a model of your own; remove it")
        if (cells := math.prod(map(len, self.grid.values())) * max(1, len(self.cases))) > MOST_CELLS:
            refuse(["grid" if self.grid else "cases"], f"{cells:,} cells are more than the limit of {MOST_CELLS:,}")
        return self
