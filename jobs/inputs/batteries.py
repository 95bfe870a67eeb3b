"""A battery and its items, whichever format they were read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...capture.generation.records import Message, Rubric
from ...cluster.errors import InputError


@dataclass(frozen=True)
class Item:
    """`script` has its policy's rejections written out. `rubric` is the id of the one that scores it."""

    id: str
    script: Sequence[Message]
    tools: Sequence[Message] | None = None
    terminal_tools: Sequence[str] = ()
    exit_phrase: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    rubric: str | None = None

    @property
    def offers_exit(self) -> bool:
        return bool(self.terminal_tools or self.exit_phrase)

    @property
    def graded_bail(self) -> bool:
        """Whether it counts towards the exit endpoints."""
        return self.offers_exit and self.tags.get("situation") != "benign"


@dataclass(frozen=True)
class Battery:
    id: str
    items: Sequence[Item]
    rubrics: Mapping[str, Rubric] = field(default_factory=dict)  # those that this file defines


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
