"""What no amendment can give a frozen study, since calibration is never repeated."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError
from .design import StudyDesign
from .freeze import Freeze
from .preset import with_design_terms
from .rules import Rules


def check_frozen_design(config: Path, design: StudyDesign, rules: Rules, freeze: Freeze) -> None:
    frozen = StudyDesign.of_terms(with_design_terms(freeze.terms, rules.dimension))
    for key, problem, fix in _lacking(design, rules, frozen, freeze):
        raise InputError(
            f"{config}: {key}: the freeze of {freeze.frozen_at} {problem}. "
            f"{fix}, or calibrate again with another --out and no `freeze`"
        )


def _lacking(design: StudyDesign, rules: Rules, frozen: StudyDesign, freeze: Freeze) -> Iterator[tuple[str, str, str]]:
    for name in (name for name in design.directions if not freeze.holds(name, freeze.layer)):
        yield "directions", f"has no direction '{name}'", "Remove it"
    for name in (name for name, probe in design.all_probes.items() if probe != frozen.all_probes.get(name)):
        yield f"probes: {name}", "trained the probes, so none can be added or changed", "Restore them"
    for name in ("pilot", "ladder_order"):
        if getattr(design.gates, name) not in (None, getattr(frozen.gates, name)):
            yield f"gates: {name}", "did not measure this gate", "Restore it"
    for name, endpoint in design.endpoints.items():
        before = frozen.endpoints.get(name)
        same = before is not None and _definition(design, name) == _definition(frozen, name)
        if endpoint.margin == "mde" and name not in rules.margins and not (same and name in frozen.with_mde):
            yield f"endpoints: {name}", "has no MDE for this measure", "Give its `margin` as a number"
        if endpoint.promotion and not (same and before and before.promotion == endpoint.promotion):
            yield f"endpoints: {name}", "did not test this promotion", "Remove it"


def _definition(design: StudyDesign, endpoint: str) -> list[Any]:
    measure = design.measure_of(endpoint)
    stated = measure.model_dump(exclude={"what", "collection"})
    return [design.endpoints[endpoint].statistic, design.collection_of(measure), stated]
