"""The analysis plan: which endpoints are tested on which rungs, fixed before the results are seen."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, ValidationInfo, field_validator, model_serializer

from ....cluster.messages import hint
from ...inputs.specs import Spec


class EndpointPlan(Spec):
    """One number per rung and item: the mean or SD of a measure over the item's samples."""

    measure: str
    statistic: Literal["mean", "sd"] = "mean"
    trend: Literal["up", "down", "none"] | None = None
    margin: float | None = Field(default=None, gt=0)
    all_rungs: bool = False
    exploratory: bool = False


class LadderPlan(Spec):
    """`rungs` start with the reference. A pair is (representational, behavioural)."""

    rungs: list[str] = Field(min_length=1, max_length=100)
    degraded: list[str] = Field(default_factory=list)
    endpoints: dict[str, EndpointPlan] = Field(max_length=1000)
    families: list[list[str]] = Field(default_factory=list)
    pairs: list[tuple[str, str]] = Field(default_factory=list)
    trend_rungs: list[str] = Field(default_factory=list)
    trend_families: list[list[str]] = Field(default_factory=list)
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    resamples: int = Field(default=10_000, ge=99, le=1_000_000)
    seed: int = Field(default=0, ge=0)

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Runs store their plan, so one with a single family of trends does not gain a key."""
        return {key: value for key, value in dump(self).items() if value or key != "trend_families"}

    @field_validator("degraded", "families", "pairs", "trend_rungs", "trend_families", mode="before")
    @classmethod
    def _left_empty(cls, given: object) -> object:
        return [] if given is None else given

    @field_validator("rungs")
    @classmethod
    def _distinct(cls, rungs: list[str]) -> list[str]:
        _check_names(rungs, rungs, "rung")
        return rungs

    @field_validator("degraded", "trend_rungs")
    @classmethod
    def _known_rungs(cls, names: list[str], info: ValidationInfo) -> list[str]:
        rungs = info.data.get("rungs")
        if rungs and names:
            _check_names(names, rungs, "rung")
            if info.field_name == "degraded" and rungs[0] in names:
                raise ValueError(f"'{rungs[0]}' is the reference, so it cannot be degraded")
            if info.field_name == "trend_rungs" and len(names) < 3:
                raise ValueError("a trend needs at least 3 rungs")
        return names

    @field_validator("families", "trend_families")
    @classmethod
    def _known_families(cls, families: list[list[str]], info: ValidationInfo) -> list[list[str]]:
        if "endpoints" in info.data:
            _check_names([name for family in families for name in family], list(info.data["endpoints"]), "endpoint")
        return families

    @field_validator("pairs")
    @classmethod
    def _testable_pairs(cls, pairs: list[tuple[str, str]], info: ValidationInfo) -> list[tuple[str, str]]:
        endpoints = info.data.get("endpoints")
        for pair in pairs if endpoints is not None else ():
            _check_names(pair, list(info.data["endpoints"]), "endpoint")
            for name in pair:
                endpoint = info.data["endpoints"][name]
                if endpoint.margin is None:
                    raise ValueError(f"'{name}' needs a margin, since a pair tests it for equivalence")
                if endpoint.exploratory:
                    raise ValueError(f"'{name}' is exploratory, so it cannot be in a pair")
        return pairs


def _check_names(names: Iterable[str], known: Sequence[str], kind: str) -> None:
    for name, count in Counter(names).items():
        if name not in known:
            raise ValueError(f"there is no {kind} '{name}'; {hint(name, known)}")
        if count > 1:
            raise ValueError(f"the {kind} '{name}' is listed twice; keep one")
