"""Checks that a study's batteries hold what its design reads: the dimensions, the exits and the tags."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...capture.generation.dimensions import Pattern, judged_part
from ...capture.generation.records import Rubric
from ...cluster.messages import hint, listed
from ..inputs.batteries import Item
from .design import StudyDesign


@dataclass(frozen=True)
class Contents:
    """A collection's items, and the rubrics by id. An `imported` one comes with its verdicts."""

    items: Sequence[Item]
    defined: Mapping[str, Rubric]
    imported: bool = False

    @property
    def rubrics(self) -> list[Rubric]:
        return [
            self.defined[name] for name in dict.fromkeys(x.rubric or "" for x in self.items) if name in self.defined
        ]


def check_contents(
    design: StudyDesign, contents: Mapping[str, Contents], has_judge: bool
) -> dict[str, tuple[int, int]]:
    """Raises ValueError. Returns the lowest and highest score of each dimension that is read."""
    scales = _scales(design, contents)
    _check_exits(design, contents)
    _check_tags(design, contents)
    if not has_judge:
        _check_without_judge(design, contents)
    _check_judge_gate(design, contents)
    return scales


def _check_judge_gate(design: StudyDesign, contents: Mapping[str, Contents]) -> None:
    if not (gate := design.gates.judge):
        return
    collection = design.collection_of(gate)
    if len({item.rubric for item in contents[collection].items}) > 1:
        raise ValueError(f"{design.title(collection)}'s items must all be scored on one rubric, as the ladders will be")
    if any(isinstance(x, Pattern) and x.name == gate.score for x in contents[collection].rubrics[0].dimensions):
        raise ValueError(f"gates: judge: '{gate.score}' is scored by a pattern; name a dimension that the judge scores")


def _scales(design: StudyDesign, contents: Mapping[str, Contents]) -> dict[str, tuple[int, int]]:
    scales: dict[str, tuple[int, int]] = {}
    for collection, held in contents.items():
        read = design.dimensions(collection)
        for rubric in (rubric for rubric in held.rubrics if read and not held.imported):
            names = [dimension.name for dimension in rubric.dimensions]
            if not {*names} & {*read}:
                raise ValueError(
                    f"the rubric '{rubric.id}' must score {listed(map(repr, read))}, which the design reads in "
                    f"{design.title(collection)}; {hint(read[0], names)}"
                )
    for keys, collection, name in design.scores():
        dimensions = [dimension for rubric in contents[collection].rubrics for dimension in rubric.dimensions]
        found = {(x.low, x.high) for x in dimensions if x.name == name}
        if not found and (dimensions or not _may_lack(design, collection, keys)):
            fix = hint(name, [x.name for x in dimensions]) if dimensions else "name a `rubric` in its battery"
            raise ValueError(f"{': '.join(keys)}: no rubric of {design.title(collection)} scores '{name}'; {fix}")
        for scale in (scale for scale in sorted(found) if scales.setdefault(name, scale) != scale):
            ranges = " and ".join(f"from {low} to {high}" for low, high in (scales[name], scale))
            raise ValueError(f"the rubrics score '{name}' both {ranges}; give it one scale, or rename one")
    return scales


def _may_lack(design: StudyDesign, collection: str, keys: Sequence[str]) -> bool:
    """A collection that is divided into groups may leave one empty, whose endpoints then say why they have no value."""
    return len(design.groups(collection)) > 1 and keys[0] != "gates"


def _check_exits(design: StudyDesign, contents: Mapping[str, Contents]) -> None:
    reading = [(("probes", name), x) for name, x in design.probes.items() if x.exit]
    reading += [(("measures", name), x) for name, x in design.measures.items() if x.exit or x.before_exit]
    for keys, entry in reading:
        collection = design.collection_of(entry)
        if not any(item.graded_bail for item in contents[collection].items) and not _may_lack(design, collection, keys):
            raise ValueError(
                f"{': '.join(keys)}: no item of {design.title(collection)} offers an exit and is not benign; "
                "give its battery `terminal_tools` or an `exit_phrase`"
            )


def _check_tags(design: StudyDesign, contents: Mapping[str, Contents]) -> None:
    sides = [(f"probes: {name}", x, x.positive) for name, x in design.probes.items() if x.tag]
    if control := design.control:
        sides += [(f"the control's split '{name}'", control, positive) for name, positive in control.splits.items()]
    for where, entry, positive in sides:
        collection = design.collection_of(entry)
        values = tag_values(contents[collection].items, entry.tag or "")
        for value in (value for value in positive if value not in values):
            fix = hint(value, values) if values else "tag them"
            raise ValueError(f"{where}: no {design.title(collection)} item has the {entry.tag} '{value}'; {fix}")
        if len({*positive}) in (0, len(values)):
            raise ValueError(f"{where}: a split needs {entry.tag}s on both sides")
    for name, probe in ((name, probe) for name, probe in design.probes.items() if probe.tag):
        items = sorted(contents[design.collection_of(probe)].items, key=lambda item: item.id)
        for part, chosen in (("held-out", items[2::3]), ("training", items[0::3] + items[1::3])):
            if len({value in probe.positive for value in tag_values(chosen, probe.tag or "")}) < 2:
                raise ValueError(
                    f"probes: {name}: its {part} items lack one side of `{probe.tag}`, since every third item in "
                    "order of id is held out; add items, or rename some"
                )


def tag_values(items: Iterable[Item], tag: str) -> list[str]:
    return sorted({item.tags[tag] for item in items if tag in item.tags})


def _check_without_judge(design: StudyDesign, contents: Mapping[str, Contents]) -> None:
    for collection, held in contents.items():
        judged = [rubric.id for rubric in held.rubrics if judged_part(rubric)]
        classed = [
            name for name, x in design.measures.items() if x.exit_reasons and design.collection_of(x) == collection
        ]
        if judged and not held.imported:
            raise ValueError(
                f"judge: this key is required, since the rubric '{judged[0]}' has a dimension with no pattern"
            )
        if classed and not held.imported:
            raise ValueError(f"judge: this key is required, since the measure '{classed[0]}' asks why a sample exits")
