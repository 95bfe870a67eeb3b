"""What a worker is told of a cell."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Inputs = Mapping[str, str | None]
"""The fingerprint of each `file:PATH` that a model opened and each `glob:PATTERN` that it listed.

A relative path starts from the model's folder. None marks what the model writes itself, which is no input.
"""


@dataclass(frozen=True)
class CellTask:
    """All that a worker needs to compute one cell. It is stored with the unit, for `replay`."""

    model: str  # a built-in, or FILE:FUNCTION with a file of `code`
    code: Mapping[str, str]  # the digest of each file that is shipped, by name
    parameters: Mapping[str, Any]
    key: int
    batch_size: int
    first: int = 0  # the replication that is the unit's row 0
    values: str | None = None  # the folder for each replication's values
    cell: str = ""  # its name
    folder: str | None = None  # the model's own, on the driver
    config: str | None = None  # the config's path from that folder
    patterns: Sequence[str] = ()  # the config's `files`
    inputs: Inputs = field(default_factory=dict)  # those known so far. The relative ones are in `code`


def replay_command(source: object, cell: str, replication: int) -> str:
    """`source` is a run folder or a config."""
    return f"rungway replay {shlex.quote(str(source))} {cell} {replication}"
