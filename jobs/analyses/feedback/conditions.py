"""The conditions record: what may be stored with a label about how it was made, and a check of a log against it."""

import json
import re
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, StrictBool, TypeAdapter, ValidationError

from ....cluster.errors import InputError
from ....cluster.messages import counted, hint
from ...inputs.tables.columns import Table
from ...inputs.tables.reader import read_table
from .plans import TablePlan
from .result import finish

Hours = Literal["00-03", "03-06", "06-09", "09-12", "12-15", "15-18", "18-21", "21-24"]
PayModel = Literal["hourly", "per_item", "other"]


class ConsentFlags(BaseModel):
    """What the rater agreed to."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    checkin: StrictBool = Field(default=True, description="False: the check-in answers must not be used.")
    research_use: StrictBool = Field(default=True, description="False: the label must not be analysed.")


class ConditionsRecord(BaseModel):
    """The conditions under which one label was made. No other field may be recorded."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    label_id: str = Field(min_length=1, description="The label that this record belongs to.")
    rater_pseudonym: str = Field(min_length=1, description="A salted hash, kept apart from who the rater is.")
    session_id: str = Field(min_length=1)
    position_in_session: int = Field(ge=1)
    session_elapsed_min: float = Field(ge=0)
    time_on_item_s: float = Field(ge=0)
    local_hour_bucket: Hours = Field(description="The three-hour band of the rater's own clock.")
    pay_model: PayModel
    checkin_alert_1to5: int | None = Field(default=None, ge=1, le=5)
    checkin_rushed_1to5: int | None = Field(default=None, ge=1, le=5)
    schema_version: Literal["1.0"]
    consent_flags: ConsentFlags


FIELDS = ConditionsRecord.model_fields
FLAT = {f"consent_flags.{name}": name for name in ConsentFlags.model_fields}
"""The columns into which spreadsheets and `pandas.json_normalize` spread the flags."""
_SENSITIVE = {
    "a name or contact detail": "name|surname|username|email|mail|phone|address|ip|contact",
    "a demographic": "age|gender|sex|race|ethnicity|religion|birth|birthdate|dob|nationality|income",
    "health data": "health|diagnosis|medication|sleep",
    "biometric data": "heart|pulse|hrv|biometrics?|webcam|face|gaze|eye|wearable",
    "an inference about a person's state": "inferred|predicted|fatigue|stress|mood|emotion|score",
}


def conditions_schema() -> dict[str, Any]:
    """The record's JSON Schema."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **ConditionsRecord.model_json_schema()}


def check_conditions(log: str | Path, *, out: str | Path | None = None) -> dict[str, Any]:
    """Every field of a log that must not be recorded, and the first wrong value of each field that may."""
    table, _, problems = _inspect(Path(log))
    headline = f"Not valid: {counted(len(problems), 'problem')}" if problems else "Valid: no problem"
    results = {
        "valid": not problems,
        "records": len(table),
        "forbidden_fields": table.unused,
        "problems": problems,
        "findings": [f"{headline} in {counted(len(table), 'record')}.", *problems],
        "notes": [],
    }
    return finish("conditions", results, TablePlan(), [log], out)


def read_conditions(path: Path) -> tuple[Table, dict[str, np.ndarray]]:
    """A valid log, with its numbers and its consent flags (1, 0, or NaN if not stated)."""
    table, values, problems = _inspect(path)
    if problems:
        raise InputError(problems[0])
    return table, values


def _inspect(path: Path) -> tuple[Table, dict[str, np.ndarray], list[str]]:
    table = read_table(path, ["label_id"], [*FIELDS, *FLAT])
    problems = [f"{path}: {_forbidden(heading, table)}" for heading in table.unused]
    values: dict[str, np.ndarray] = {}
    for name, field in FIELDS.items():
        try:
            if name == "consent_flags" and any(column in table.cells for column in FLAT):
                table.refuse(table.text(name) != "", lambda _: "consent is given both whole and in columns; keep one")
                values |= {flag: table.flags(column, blank=True) for column, flag in FLAT.items()}
            elif field.is_required() and name not in table.cells:
                problems.append(f"{path}: the required field '{name}' is missing; add it")
            else:
                values |= _check(table, name)
        except InputError as error:
            problems.append(str(error))
    return table, values, problems


def _forbidden(heading: str, table: Table) -> str:
    words = "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", heading)).lower()
    for kind, pattern in _SENSITIVE.items():
        if re.search(rf"(^|_)({pattern})($|_)", words):
            return f"the field '{heading}' must not be recorded, since it looks like {kind}; delete it"
    near = hint(heading, [name for name in FIELDS if name not in table.cells])
    return f"the field '{heading}' must not be recorded; {near if near.endswith('?') else 'delete it'}"


def _check(table: Table, name: str) -> dict[str, np.ndarray]:
    """Hold a column to the record's field. Each distinct value is validated once, which keeps large logs fast."""
    field = FIELDS[name]
    if name == "consent_flags":
        return _consent(table)
    if field.annotation is str:
        table.refuse(table.text(name) == "", lambda _: f"{name} is empty; fill it in")
        if name == "label_id":
            table.require_unique({name: table.text(name)})
        return {}
    if name == "schema_version":
        text = table.text(name)
        if table.row_word == "row":  # a spreadsheet turns 1.0 into a number
            text = text.mask(text.str.fullmatch(r"1([.,]0+)?"), "1.0")
        table.refuse(text != "1.0", lambda at: f'{table.quote(name, at)} is not known; write the text "1.0"')
        return {}
    if field.annotation not in (int, float, int | None):
        table.choices(name, dict.fromkeys(get_args(field.annotation), 0))
        return {}
    numbers = table.numbers(name, blank=not field.is_required())
    distinct = np.unique(numbers[~np.isnan(numbers)])
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
    try:
        for number in distinct.tolist():
            adapter.validate_python(number)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        fix = error["msg"].replace("Input", "it")
        table.refuse(numbers == error["input"], lambda at: f"{table.quote(name, at)} is not allowed; {fix}")
    return {name: numbers}


def _consent(table: Table) -> dict[str, np.ndarray]:
    codes, distinct = pd.factorize(table.text("consent_flags"))
    stated = []
    for code, text in enumerate(distinct):
        try:
            given = json.loads(text.lower().replace("'", '"'))  # pandas writes a dict as Python does
            # Parquet fills in a flag that a record leaves out with null.
            flags = {flag: value for flag, value in given.items() if value is not None}
            stated.append(ConsentFlags.model_validate(flags).model_dump(exclude_unset=True))
        except (ValueError, AttributeError, RecursionError) as error:
            first = error.errors()[0] if isinstance(error, ValidationError) else None
            problem = (
                f"the field 'consent_flags.{first['loc'][0]}' must not be recorded; delete it"
                if first and first["type"] == "extra_forbidden"
                else 'consent_flags must be an object such as {"checkin": true, "research_use": false}'
            )
            table.refuse(codes == code, lambda _, problem=problem: problem)
    return {flag: np.array([one.get(flag, np.nan) for one in stated], dtype=float)[codes] for flag in FLAT.values()}
