"""What the parameters of every built-in model share: strict checking, and the people of the feedback study."""

import math
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Share = Annotated[float, Field(ge=0, le=1)]
Level = Annotated[float, Field(gt=0, lt=1)]
Number = Annotated[float, Field(ge=-1000, le=1000)]
Size = Annotated[float, Field(ge=0, le=1000)]
Positive = Annotated[float, Field(ge=0.001, le=1000)]
People = Annotated[int, Field(ge=2, le=100_000)]
Items = Annotated[int, Field(ge=2, le=100_000)]


class Parameters(BaseModel):
    """One cell's settings. A range is a pair of keys, `NAME_min` and `NAME_max`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_flag_for_a_number(cls, given: Any, info: Any) -> Any:
        if isinstance(given, bool) and cls.model_fields[info.field_name].annotation is not bool:
            raise ValueError(f"{str(given).lower()} is not a value that this parameter takes")
        return given

    @model_validator(mode="after")
    def _ranges_run_upwards(self) -> Self:
        for low in (name for name in type(self).model_fields if name.endswith("_min")):
            high = low.removesuffix("_min") + "_max"
            if getattr(self, low) > getattr(self, high, math.inf):
                raise ValueError(f"{low} ({getattr(self, low)}) must not be above {high} ({getattr(self, high)})")
        return self


class Persona(Parameters):
    name: str
    share: Share
    skill: Size
    lapse: Share
    attenuation: Share
    susceptibility: Size
    words_per_second: Positive
    style: Number
    depletion: Share
    report_bias: Number
    slowness: Number


# From Rao (2026), "Signal ≠ Value", and github.com/venramak/twopointsingularity-cwhf. The author invented them.
PERSONAS = tuple(
    Persona.model_validate(dict(zip(Persona.model_fields, row, strict=True)))
    for row in [
        ("specialist", 0.10, 2.2, 0.02, 0.15, 0.6, 5.0, 0, 0.20, 0, 0),
        ("gig_annotator", 0.18, 1.3, 0.07, 0.30, 1.2, 5.5, 0.10, 0.45, 0.10, 0),
        ("night_shift", 0.12, 1.4, 0.09, 0.40, 1.3, 4.0, 0, 0.65, 0, 0),
        ("second_language", 0.15, 1.3, 0.05, 0.30, 1.0, 2.8, 0, 0.40, 0, 1),
        ("student", 0.15, 1.5, 0.05, 0.25, 1.0, 4.5, 0, 0.40, 0, 0),
        ("retiree", 0.10, 1.6, 0.04, 0.25, 0.9, 3.2, -0.10, 0.30, 0, 0.5),
        ("overconfident", 0.10, 1.0, 0.06, 0.30, 1.0, 4.5, 0.35, 0.40, 0.15, 0),
        ("perfectionist", 0.10, 1.8, 0.10, 0.35, 0.7, 3.8, -0.15, 0.45, -0.20, 0),
    ]
)


class Population(Parameters):
    """People are a persona plus clipped normal noise. Items have a clarity and an appeal."""

    personas: Annotated[tuple[Persona, ...], Field(max_length=100)] = PERSONAS
    skill_sd: Size = 0.4
    skill_min: Size = 0.2
    lapse_sd: Size = 0.02
    lapse_max: Share = 0.3
    attenuation_sd: Size = 0.08
    attenuation_max: Share = 0.8
    susceptibility_sd: Size = 0.25
    style_sd: Size = 0.2
    clarity_mean: Size = 1.0
    clarity_sd: Size = 0.25
    clarity_min: Size = 0.4
    clarity_max: Size = 1.6
    appeal_sd: Size = 0.3

    @field_validator("personas", mode="before")
    @classmethod
    def _amend(cls, given: Any) -> Any:
        """A mapping changes or adds the personas that it names. A list replaces them all."""
        if not isinstance(given, dict):
            return given
        rows = {persona.name: persona.model_dump() for persona in PERSONAS}
        for written, changes in given.items():
            name = str(written).lower().replace(" ", "_").replace("-", "_")
            if not isinstance(changes, dict):
                raise ValueError(f"'{written}' needs the columns to change, such as {{skill: 1.5}}")
            if name not in rows and len(changes) < len(Persona.model_fields) - 1:
                raise ValueError(f"'{written}' is not one of {', '.join(rows)}; a new persona needs every column")
            rows[name] = rows.get(name, {"name": name}) | changes
        return list(rows.values())

    @field_validator("personas")
    @classmethod
    def _shares_sum_to_one(cls, personas: tuple[Persona, ...]) -> tuple[Persona, ...]:
        if abs((total := sum(persona.share for persona in personas)) - 1) > 0.002:
            raise ValueError(
                f"the shares sum to {total:g}, not 1. Personas that a mapping leaves out keep their share; "
                "write a list to replace them all"
            )
        return personas
