"""Reads a battery, a contrast set or graded ladders, in the published text protobuf or in YAML."""

from pathlib import Path

from ...cluster.errors import InputError
from ..inputs.batteries import Battery
from ..inputs.battery_spec import BatterySpec
from ..inputs.specs import load_spec
from .battery_proto import read_published

TEXT_PROTOBUF = (".textproto", ".txtpb", ".pbtxt")
SUFFIXES = (*TEXT_PROTOBUF, ".yaml", ".yml")


def read_battery(path: Path) -> Battery:
    if path.suffix.lower() in TEXT_PROTOBUF:
        return read_published(path).battery()
    if path.suffix.lower() in SUFFIXES:
        return load_spec(path, BatterySpec).battery()
    raise InputError(f"{path}: not a battery; give a file that ends in .yaml or .textproto")
