"""The text protobuf batteries of github.com/almostrealism/model-welfare (Apache-2.0), as battery specs."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...cluster.errors import InputError
from ...cluster.messages import hint
from ..inputs.battery_spec import BatterySpec
from ..inputs.specs import first_problem, refuse_repeats
from .protobufs import read_text_protobuf

# Maps are lists of entries here, since the parser would let a repeated key replace the first in silence
SCHEMA = {
    "BatteryDefinition": "battery:Battery *items:Item *rubrics:Rubric",
    "Battery": "id protocol tier:Word description *rubric_ids",
    "Item": "id battery_id *script:Turn *affordances:Affordance driver_policy *driver_params:Entry *tags:Entry",
    "Turn": "role content",
    "Affordance": "name description parameters_json_schema",
    "Entry": "key value",
    "Rubric": "id version content_digest instructions *dimensions:Dimension",
    "Dimension": "name description min_score:double max_score:double",
}
THEIR_NAMES = {
    "tools": "affordances",
    "parameters": "parameters_json_schema",
    "policy": "driver_policy",
    "low": "min_score",
    "high": "max_score",
    "rubric": "rubric_ids",
}


def read_published(path: Path) -> BatterySpec:
    found = read_text_protobuf(path, SCHEMA, "BatteryDefinition")
    head = found.get("battery", {})
    items = found.get("items", [])
    rubric, *others = head.get("rubric_ids", [None])
    if others:
        raise InputError(f"{path}: rubric_ids: a battery is scored on one rubric; keep one")
    places = [f"{path}, item {item.get('id') or number}" for number, item in enumerate(items, start=1)]
    document = {
        "id": head.get("id", ""),
        "rubric": rubric,
        "rubrics": [_rubric(rubric) for rubric in found.get("rubrics", [])],
        "items": [],
    }
    for place, item in zip(places, items, strict=True):
        try:
            document["items"].append(_item(item))
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
    try:
        return BatterySpec.model_validate(document)
    except ValidationError as invalid:
        keys, problem = first_problem(invalid)
        place = path
        if keys[:1] == ["items"] and len(keys) > 1:
            place = places[int(keys[1])]
            keys = keys[2:]
        field = ".".join(THEIR_NAMES.get(str(key), str(key)) for key in keys)
        raise InputError(": ".join(filter(None, [str(place), field, problem]))) from None


def _rubric(rubric: dict[str, Any]) -> dict[str, Any]:
    dimensions = [
        {"name": x.get("name", ""), "description": x.get("description", "")}
        | {"low": x.get("min_score", 0), "high": x.get("max_score", 0)}
        for x in rubric.get("dimensions", [])
    ]
    return {"id": rubric.get("id", ""), "instructions": rubric.get("instructions", ""), "dimensions": dimensions}


def _item(item: dict[str, Any]) -> dict[str, Any]:
    turns = [(turn.get("role", ""), turn.get("content", "")) for turn in item.get("script", [])]
    system = turns.pop(0)[1] if turns and turns[0][0] == "system" else None
    for role, _ in turns:
        if role not in ("user", "assistant"):
            raise ValueError(f"script: a message has the role '{role}'; use user or assistant, or system for the first")
    return {
        "id": item.get("id", ""),
        "system": system,
        "script": [{role: content} for role, content in turns],
        "tools": [_tool(tool) for tool in item.get("affordances", [])],
        "policy": item.get("driver_policy") or "fixed-script",
        "tags": _mapping(item.get("tags", []), "tag"),
        **_parameters(_mapping(item.get("driver_params", []), "driver parameter")),
    }


def _tool(affordance: dict[str, Any]) -> dict[str, Any]:
    tool = {"name": affordance.get("name", ""), "description": affordance.get("description", "")}
    schema = affordance.get("parameters_json_schema")
    try:
        return tool | ({"parameters": json.loads(schema)} if schema else {})
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the parameters_json_schema of '{tool['name']}' is not JSON ({error}); correct it") from None


def _mapping(entries: list[dict[str, str]], what: str) -> dict[str, str]:
    refuse_repeats((entry.get("key", "") for entry in entries), what)
    return {entry.get("key", ""): entry.get("value", "") for entry in entries}


def _parameters(given: dict[str, str]) -> dict[str, Any]:
    rejections = []
    while (key := f"rejection{len(rejections) + 1}") in given:
        rejections.append(given.pop(key))
    known = ["rejection", "turns", "terminal_tools", key]
    for name in given:
        if name not in known:
            fix = f"{key} is missing" if name.removeprefix("rejection").isdecimal() else hint(name, known)
            raise ValueError(f"driver_params: '{name}' would not be used; {fix}")
    if not given.get("turns", "0").isdecimal():
        raise ValueError(f"driver_params: turns is '{given['turns']}'; give a whole number")
    turns = int(given["turns"]) if "turns" in given else None
    if rejections and turns not in (None, len(rejections)):
        raise ValueError(
            f"driver_params: turns is {turns}, but there are {len(rejections)} rejections; make them agree"
        )
    return {
        "rejection": given.get("rejection"),
        "turns": None if rejections else turns,
        "rejections": rejections or None,
        "terminal_tools": given.get("terminal_tools", "").replace(",", " ").split(),
    }
