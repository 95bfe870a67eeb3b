"""The settings of the feedback analyses. The defaults are the registered ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from ....cluster.errors import InputError
from ....cluster.messages import hint
from ....stats.audit import MIN_BENCHMARK_PEOPLE, MIN_REMOVED, RESAMPLES
from ...inputs.engine_specs import JudgeSpec
from ...inputs.specs import Spec, load_spec, shorthand
from ...inputs.tables.columns import MAX_GROUPS, Table
from ...inputs.tables.reader import Digest, read_table

SMALLEST_GROUP = 5
"""Nothing is reported of a group with fewer people."""


class TablePlan(Spec):
    """`columns` maps a column's name here to its heading in the user's file."""

    columns: dict[str, str] = Field(default_factory=dict)
    simulated: bool = False

    def read(
        self,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str],
        aliases: dict[str, str] | None = None,
        digests: dict[str, Digest] | None = None,
    ) -> Table:
        known = [*required, *optional]
        for name in self.columns:
            if name not in known:
                raise InputError(f"the plan's columns: '{name}' is no column of this analysis; {hint(name, known)}")
        return read_table(path, required, optional, aliases=aliases, renamed=self.columns, digests=digests)


class FlipPlan(TablePlan):
    threshold: float = Field(default=3.0, gt=0, lt=100)
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    min_items: int = Field(default=10, ge=1)
    min_rushed_gap: float = Field(default=1.0, ge=0)
    max_failed_checks: int = Field(default=1, ge=0)
    min_time_share: float = Field(default=1 / 3, ge=0, lt=1)
    max_timeout_share: float = Field(default=0.3, ge=0, le=1)
    pilot_people: int = Field(default=20, ge=2)
    fewest_people: int = Field(default=60, ge=2, le=10_000)
    most_people: int = Field(default=100, ge=2, le=10_000)
    power: float = Field(default=0.8, gt=0.5, lt=1)

    @model_validator(mode="after")
    def _range(self) -> Self:
        if self.fewest_people > self.most_people:
            raise ValueError("fewest_people is above most_people; lower it")
        return self


class WeightsPlan(TablePlan):
    min_removed: float = Field(default=MIN_REMOVED, ge=0, le=1)
    min_ess: float = Field(default=0.6, ge=0, le=1)
    group_tolerance: float = Field(default=0.1, gt=0, lt=1)
    min_benchmark_people: int = Field(default=MIN_BENCHMARK_PEOPLE, ge=1)
    max_gaming_drop: float = Field(default=0.5, ge=0, le=1)
    correct_width: bool = True
    resamples: int = Field(default=RESAMPLES, ge=200, le=10_000)
    seed: int = Field(default=0, ge=0)


class SittingsPlan(TablePlan):
    gap_minutes: float = Field(default=30, gt=0)
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    time_unit: Literal["d", "h", "min", "s", "ms", "us", "ns"] | None = None
    time_format: str | None = None
    judge: Annotated[JudgeSpec, shorthand("model")] | None = None

    @field_validator("judge")
    @classmethod
    def _no_exits(cls, judge: JudgeSpec | None) -> JudgeSpec | None:
        if judge and judge.exit_prompt:
            raise ValueError("exit_prompt is for a study, and a log has no exits to class; remove it")
        return judge


class BankPlan(TablePlan):
    styles: int = Field(default=2, ge=1, le=MAX_GROUPS)
    items_per_style: int = Field(default=24, ge=2, multiple_of=2)
    length_tolerance: float = Field(default=0.15, ge=0)
    reviewers: int = Field(default=2, ge=1)


def load_plan[P: TablePlan](path: str | Path | None, kind: type[P]) -> P:
    return kind() if path is None else load_spec(Path(path), kind)
