"""Reading batteries, contrast sets and graded ladders, in YAML or the published text protobuf."""

from collections.abc import Mapping
from pathlib import Path

from ...capture.generation.records import Rubric
from ...cluster.errors import InputError
from ..specs import load_spec
from .battery_proto import read_published
from .battery_spec import BatterySpec
from .items import Battery, Item

TEXT_PROTOBUF = (".textproto", ".txtpb", ".pbtxt")
SUFFIXES = (*TEXT_PROTOBUF, ".yaml", ".yml")


def read_battery(path: Path) -> Battery:
    if path.suffix.lower() in TEXT_PROTOBUF:
        return read_published(path).battery()
    if path.suffix.lower() in SUFFIXES:
        return load_spec(path, BatterySpec).battery()
    raise InputError(f"{path}: not a battery; give a file that ends in .yaml or .textproto")


def gather(batteries: Mapping[Path, Battery]) -> tuple[dict[str, Item], dict[str, Rubric]]:
    """The items of several batteries and the rubrics that they define, by id, in the order given.

    An item may name a rubric that none of them defines, as the published batteries do.
    """
    items: dict[str, Item] = {}
    rubrics: dict[str, Rubric] = {}
    homes: dict[tuple[str, str], Path] = {}
    for path, battery in batteries.items():
        for item in battery.items:
            if (home := homes.setdefault(("item", item.id), path)) != path:
                raise InputError(f"{path}, item {item.id}: {home} has an item with this id too; rename one")
            items[item.id] = item
        for name, rubric in battery.rubrics.items():
            home = homes.setdefault(("rubric", name), path)
            if rubrics.setdefault(name, rubric) != rubric:
                raise InputError(f"{path}: {home} defines the rubric '{name}' differently; keep one, or rename one")
    return items, rubrics
