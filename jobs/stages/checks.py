"""Which checks a ladder gets: the float32 floor of its reference, and placebos of its other rungs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...capture.checkpoints import stated_dtype
from ...capture.errors import Unusable
from ...capture.rungs import Rung
from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.messages import listed
from .stored import stored_prints, why_unfinished
from .subject import Subject

FLOOR_CONVERSATIONS = 32


def has_floor(subject: Subject) -> bool:
    reference = subject.rungs[0]
    dtype = stated_dtype(Path(reference.source.folder)) if reference.dtype == "auto" else reference.dtype
    return len(subject.rungs) > 1 and dtype != "float32"


def placebo_rungs(subject: Subject) -> list[Rung]:
    """A rung that differs from the reference in its dtype alone has no weight errors to flip.

    A steered rung's change is meant, so it has no placebos either.
    """
    reference, *others = (rung for rung in subject.rungs if not rung.steering)
    differing = [rung for rung in others if replace(rung, name=reference.name, dtype=reference.dtype) != reference]
    return differing if subject.spec.placebos else []


def without_placebos(subject: Subject) -> Iterator[str]:
    """Says why, if placebos were asked for and some rung gets none."""
    having = placebo_rungs(subject)
    lacking = [rung for rung in subject.rungs[1:] if subject.spec.placebos and rung not in having]
    if steered := [rung.name for rung in lacking if rung.steering]:
        yield f"No placebos for {listed(steered)}: a placebo stands in for errors in weights, not for steering."
    if others := [rung.name for rung in lacking if not rung.steering]:
        yield f"No placebos for {listed(others)}: only the dtype differs from the reference's, not the weights."


def check_placebos(subject: Subject, rungs: Sequence[Rung]) -> None:
    """Refuses any of these rungs whose weight errors cannot be had."""
    reference = subject.rungs[0]
    for rung in (rung for rung in rungs if rung.source.folder != reference.source.folder):
        from ...capture.placebos import check_errors  # only then is torch needed

        try:
            check_errors(Path(reference.source.folder), Path(rung.source.folder))
        except Unusable as error:
            raise InputError(
                f"{subject.config}: placebos: the rung {rung.name} cannot have any: {error}. "
                "Remove `placebos`, or run that rung from another config"
            ) from None


def missing_floor(folder: Folder, unit: str) -> str:
    cause = why_unfinished(folder, [unit])
    return f"The float32 floor is missing, so changes could not be told from rounding ({unit}: {cause})."


def placebo_names(subject: Subject, corpus: str, rung: Rung) -> list[str]:
    prefix = f"placebos/{corpus}/{subject.rungs[0].name}/{rung.name}"
    return [f"{prefix}/{number}" for number in range(1, subject.spec.placebos + 1)]


def placebo_metadata(subject: Subject, pairs: Iterable[tuple[str, Rung]]) -> dict[str, Any]:
    """For a run's metadata, given each corpus and rung that has placebos."""
    units: dict[str, dict[str, list[str]]] = {}
    for corpus, rung in pairs:
        units.setdefault(corpus, {})[rung.name] = placebo_names(subject, corpus, rung)
    return {"placebos": subject.spec.placebos, "placebo_units": units}


def stored_placebos(folder: Folder, metadata: Mapping[str, Any]) -> tuple[dict[str, Any], str | None]:
    """What names each placebo's output, and a message if any is not finished."""
    by_corpus = metadata.get("placebo_units", {}).values()
    prints = {
        unit: stored_prints(folder, unit) for by_rung in by_corpus for units in by_rung.values() for unit in units
    }
    unfinished = [unit for unit, found in prints.items() if found is None]
    if not unfinished:
        return prints, None
    rungs = dict.fromkeys(unit.split("/")[-2] for unit in unfinished)
    problem = folder.not_finished(f"the report lacks the placebos of {listed(rungs)}")
    return prints, f"{problem}\n{why_unfinished(folder, unfinished)}"
