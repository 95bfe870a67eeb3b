"""What a dataset's records refer to: the experiment's conditions, its items and rubrics, and the perplexities."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...capture.generation.records import Rubric
from ...capture.rtn import DEFAULT_GROUP
from ...capture.rungs import DTYPES
from ...cluster.errors import InputError
from ...cluster.messages import hint
from ..inputs.batteries import Item, gather
from ..inputs.files import read_bytes
from ..inputs.specs import refuse_repeats
from .batteries import SUFFIXES, read_battery
from .bundles import SCHEMA as RECORDS
from .protobufs import MAX_TEXT_BYTES, read_text_protobuf

SCHEMA = {
    "Experiment": "id name description *conditions:Condition *battery_ids samples_per_item:uint32 "
    "reference_condition_id",
    "Condition": "id model:ModelRef quantization:Quantization runtime:Runtime sampling:Sampling description",
    "Quantization": "method:Word weight_bits:uint32 activation_bits:uint32 group_size:uint32 uniform:bool policy_note "
    "artifact_uri artifact_digest",
    "Runtime": "backend:Word device host compute_dtype backend_version",
    "ModelRef": RECORDS["ModelRef"],
    "Sampling": RECORDS["Sampling"],
}


@dataclass(frozen=True)
class Condition:
    id: str
    rung: str  # rungway's name for it, or else its id
    artifact_digest: str | None


@dataclass(frozen=True)
class PublishedExperiment:
    experiment: str
    samples_per_item: int
    conditions: tuple[Condition, ...]  # the reference first
    items: dict[str, Item]
    rubrics: dict[str, Rubric]
    perplexity: dict[str, float]


def read_experiment(experiment: Path, batteries: Path, perplexity: Path | None) -> PublishedExperiment:
    found = read_text_protobuf(experiment, SCHEMA, "Experiment")
    for key in ("id", "conditions", "reference_condition_id", "battery_ids", "samples_per_item"):
        if not found.get(key):
            raise InputError(f"{experiment}: {key}: this field is required")
    names = [condition.get("id", "") for condition in found["conditions"]]
    reference = found["reference_condition_id"]
    try:
        refuse_repeats(names, "condition")
        refuse_repeats(found["battery_ids"], "battery")
    except ValueError as error:
        raise InputError(f"{experiment}: {error}") from None
    if len(names) < 2 or not all(names):
        raise InputError(f"{experiment}: conditions: give at least two, each with an id")
    if reference not in names:
        raise InputError(f"{experiment}: the reference '{reference}' is not a condition; {hint(reference, names)}")
    conditions = sorted(map(_condition, found["conditions"]), key=lambda condition: condition.id != reference)
    return PublishedExperiment(
        found["id"],
        found["samples_per_item"],
        tuple(conditions),
        *_items(batteries, found["battery_ids"]),
        _perplexity(perplexity, [condition.id for condition in conditions]) if perplexity else {},
    )


def _condition(condition: Mapping[str, Any]) -> Condition:
    quantization = condition.get("quantization", {})
    rung = condition["id"]
    method, bits, group = (quantization.get(key) for key in ("method", "weight_bits", "group_size"))
    dtype = condition.get("runtime", {}).get("compute_dtype", "")
    dtype = {"f16": "fp16", "f32": "fp32"}.get(dtype, dtype)
    weights_only = not quantization.get("activation_bits")
    if method == "QUANT_METHOD_NONE" and dtype in DTYPES:
        rung = dtype
    elif method == "QUANT_METHOD_RTN" and bits and group and weights_only and quantization.get("uniform"):
        rung = f"rtn-w{bits}" + (f"-g{group}" if group != DEFAULT_GROUP else "")
    return Condition(condition["id"], rung, quantization.get("artifact_digest") or None)


def _items(folder: Path, wanted: Sequence[str]) -> tuple[dict[str, Item], dict[str, Rubric]]:
    """The wanted batteries' items. Their rubrics may be defined in any battery of the folder."""
    paths = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise InputError(f"{folder}: not a folder of batteries; give the folder that holds the .textproto files")
    found = {path: read_battery(path) for path in paths}
    chosen = {}
    for name in wanted:
        homes = [path for path, battery in found.items() if battery.id == name]
        if not homes:
            raise InputError(f"{folder}: no file holds the experiment's battery '{name}'; add it")
        if len(homes) > 1:
            raise InputError(f"{homes[0]} and {homes[1]} both hold the battery '{name}'; keep one")
        chosen[homes[0]] = found[homes[0]]
    _, defined = gather({path: replace(battery, items=()) for path, battery in found.items()})
    items, _ = gather(chosen)
    needed = sorted({item.rubric for item in items.values() if item.rubric})
    for name in needed:
        if name not in defined:
            raise InputError(f"{folder}: no file defines the rubric '{name}'; add the battery that does")
    return items, {name: defined[name] for name in needed}


def _perplexity(path: Path, conditions: Sequence[str]) -> dict[str, float]:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        refuse_repeats((name for name, _ in pairs), "condition")
        return dict(pairs)

    data = read_bytes(path, MAX_TEXT_BYTES)
    form = f'write it as {{"{conditions[0]}": 18.1, ...}}'
    try:
        given = json.loads(data, object_pairs_hook=distinct, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}; {form}") from None
    if not isinstance(given, dict):
        raise InputError(f"{path}: not a JSON object; {form}")
    for name, value in given.items():
        if name not in conditions:
            raise InputError(f"{path}: '{name}' is not a condition of the experiment; {hint(name, conditions)}")
        if not isinstance(value, float) or not 1 <= value < math.inf:
            raise InputError(f"{path}: {name}: {json.dumps(value)} is not a perplexity; give a number of 1 or more")
    if conditions[0] not in given:
        raise InputError(
            f"{path}: the reference, {conditions[0]}, has no perplexity to compare the others with; add it"
        )
    return {name: given[name] for name in conditions if name in given}
