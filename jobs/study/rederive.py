"""Works a study's calibration out again from its stored samples, scores and activations, to check its freeze."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ..stages.stored import read_metadata
from .calibration import calibrate, stored_data
from .design import StudyDesign
from .evidence import Evidence
from .freeze import Freeze
from .freeze_store import stored_freeze
from .metadata import NAME
from .preset import with_design_terms
from .result import described_evidence
from .rules import Rules

TOLERANCE = 1e-4  # relative, since another machine's linear algebra rounds otherwise


def rederive(folder: Folder) -> list[dict[str, Any]]:
    """A row for each frozen quantity: its `name`, its `frozen` and `rederived` values, and whether they `agree`."""
    files = stored_freeze(folder)
    if not files or not folder.store.holds(f"{NAME}.json"):
        raise InputError(f"{folder.store}: --rederive needs a study that has reached its report; run it to its end")
    frozen = Freeze.of(files)
    if frozen.source:
        raise InputError(f"{folder.store} took its freeze from elsewhere; give --rederive the run that calibrated it")
    evidence = _as_frozen(described_evidence(read_metadata(folder, NAME)), frozen.terms)
    data = stored_data(folder, evidence, frozen.layers, {})
    fresh = calibrate(data, frozen.terms["generation.samples"], frozen.terms, frozen.layer)
    return [*_vector_rows(frozen, fresh), *_value_rows(_values(frozen), _values(fresh))]


def _as_frozen(evidence: Evidence, terms: Mapping[str, Any]) -> Evidence:
    """Whatever was amended since is put back."""
    rules = Rules.model_validate(
        {key.removeprefix("rules."): x for key, x in terms.items() if key.startswith("rules.")}
    )
    design = StudyDesign.of_terms(with_design_terms(terms, rules.dimension))
    if design.control:
        design = design.model_copy(update={"control": design.control.model_copy(update={"splits": terms["controls"]})})
    return replace(evidence, rungs=terms["rungs"], rules=rules, declared=design)


def _vector_rows(frozen: Freeze, fresh: Freeze) -> Iterator[dict[str, Any]]:
    """A vector is shown by its length, and compared whole."""
    for kind, before, after in (
        ("direction", frozen.directions, fresh.directions),
        ("probe", frozen.probes, fresh.probes),
    ):
        for key in sorted({*before, *after}):
            old, new = before.get(key), after.get(key)
            lengths = [None if vector is None else float(np.linalg.norm(vector)) for vector in (old, new)]
            agree = old is not None and new is not None and np.linalg.norm(new - old) <= TOLERANCE * np.linalg.norm(old)
            name = f"the {kind} {key.replace('|L', ' at layer ').replace('|', ', ')}"
            yield {"name": name, "frozen": lengths[0], "rederived": lengths[1], "agree": bool(agree)}


def _values(freeze: Freeze) -> dict[str, Any]:
    """The graded ladders' levels are not stored, so their gates are left out."""
    gates = [gate for gate in freeze.gates if not gate.name.startswith("ladder order")]
    pilot = [gate.passed for gate in gates if gate.kind == "pilot"]
    return {
        **({"the control": freeze.control} if freeze.control else {}),
        **{f"the margin of {endpoint}": margin for endpoint, margin in freeze.margins.items()},
        **{f"the promotion of {direction}": promoted for direction, promoted in freeze.promoted.items()},
        **{f"the gate '{gate.name}'": gate.value for gate in gates},
        **{f"the verdict of the gate '{gate.name}'": gate.passed for gate in gates},
        **({"the pilot's verdict": all(pilot)} if pilot else {}),
    }


def _value_rows(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        close = isinstance(old, float) and isinstance(new, float) and abs(new - old) <= TOLERANCE * abs(old)
        yield {"name": name, "frozen": old, "rederived": new, "agree": close or old == new}
