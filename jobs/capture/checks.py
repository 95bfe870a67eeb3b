"""Which checks a ladder gets: the float32 floor of its reference, and placebos of its other rungs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...capture.checkpoints import stated_dtype
from ...capture.errors import Unusable
from ...capture.rungs import Rung
from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import PROGRESS, Folder
from ...cluster.storage import StorageError
from ..conclusions import receipt_prints
from ..reports.words import listed
from ..results import PartialResults
from .subject import Subject

FLOOR_CONVERSATIONS = 32


def has_floor(subject: Subject) -> bool:
    reference = subject.rungs[0]
    dtype = stated_dtype(Path(reference.source.folder)) if reference.dtype == "auto" else reference.dtype
    return len(subject.rungs) > 1 and dtype != "float32"


def placebo_rungs(subject: Subject) -> list[Rung]:
    """A rung that differs from the reference in its dtype alone has no weight errors to flip."""
    reference, *others = subject.rungs
    differing = [rung for rung in others if (rung.source, rung.rounding) != (reference.source, reference.rounding)]
    return differing if subject.spec.placebos else []


def without_placebos(subject: Subject) -> Iterator[str]:
    """A sentence, if placebos were asked for and some rung gets none."""
    having = placebo_rungs(subject)
    if subject.spec.placebos and (others := [rung.name for rung in subject.rungs[1:] if rung not in having]):
        yield f"No placebos for {listed(others)}: only the dtype differs from the reference's, not the weights."


def check_placebos(subject: Subject, rungs: Sequence[Rung]) -> None:
    """Refuses any of these rungs whose weight errors cannot be had."""
    reference = subject.rungs[0]
    for rung in (rung for rung in rungs if rung.source != reference.source):
        from ...capture.placebos import check_errors  # only then is torch needed

        try:
            check_errors(Path(reference.source.folder), Path(rung.source.folder))
        except Unusable as error:
            raise InputError(
                f"{subject.config}: placebos: the rung {rung.name} cannot have any: {error}. "
                "Remove `placebos`, or run that rung from another config"
            ) from None


def placebo_name(corpus: str, reference: Rung, rung: Rung, number: int) -> str:
    return f"placebos/{corpus}/{reference.name}/{rung.name}/{number}"


def stored_prints(folder: Folder, unit: str) -> list[str] | None:
    """What names a check's output, or None if it is not finished."""
    try:
        return receipt_prints(folder, unit)
    except StorageError:
        raise
    except WorkFailed:
        return None


def placebo_prints(folder: Folder, described: Mapping[str, Any]) -> dict[str, list[str] | None]:
    by_corpus = described.get("placebo_units", {}).values()
    return {unit: stored_prints(folder, unit) for by_rung in by_corpus for units in by_rung.values() for unit in units}


def require_placebos(folder: Folder, prints: Mapping[str, list[str] | None], results: dict[str, Any]) -> dict[str, Any]:
    """The results, unless a placebo is not finished: then they are raised as PartialResults."""
    if unfinished := [unit for unit, found in prints.items() if found is None]:
        rungs = dict.fromkeys(unit.split("/")[-2] for unit in unfinished)
        problem = folder.not_finished(f"the report lacks the placebos of {listed(rungs)}")
        raise PartialResults(f"{problem}\n{why_unfinished(folder, unfinished)}", results)
    return results


def missing_floor(folder: Folder, unit: str) -> str:
    cause = why_unfinished(folder, [unit])
    return f"The float32 floor is missing, so changes could not be told from rounding ({unit}: {cause})."


def why_unfinished(folder: Folder, units: Sequence[str]) -> str:
    latest = (folder.store.get_record(PROGRESS) or {"units": {}})["units"]
    errors = (latest.get(name, {}).get("error") for name in units)
    return next(filter(None, errors), "not all of its shards have been run")
