"""What a rung is: some weights, a dtype to compute in, and perhaps a rounding."""

import re
from dataclasses import dataclass

from .errors import Unusable

DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
DEFAULT_GROUP = 128


@dataclass(frozen=True)
class Rounding:
    """Round-to-nearest fake quantization."""

    bits: int
    group: int = DEFAULT_GROUP


@dataclass(frozen=True)
class Source:
    """A model's folder. One from the hub is named by its commit too, so that every node finds the same files."""

    folder: str
    repository: str | None = None
    commit: str | None = None


@dataclass(frozen=True)
class Rung:
    name: str
    source: Source
    dtype: str  # torch's name for it, or "auto" for the checkpoint's own
    rounding: Rounding | None = None


def parse_rounding(name: str) -> Rounding | None:
    """The rounding that a rung's name asks for; None for a plain dtype."""
    if name in DTYPES:
        return None
    match = re.fullmatch(r"rtn-w([0-9]{1,9})(?:-g([0-9]{1,9}))?", name)
    if not match:
        forms = "bf16, fp16, fp32, rtn-wBITS, rtn-wBITS-gGROUP, or {name: NAME, checkpoint: PATH_OR_ID}"
        raise Unusable(f"'{name}' is not a rung; use {forms}")
    rounding = Rounding(int(match[1]), int(match[2] or DEFAULT_GROUP))
    if not 2 <= rounding.bits <= 16 or rounding.group < 1:
        raise Unusable(f"'{name}' cannot be built; use 2 to 16 bits and a group of 1 or more")
    return rounding
