"""What every feedback analysis does last: strict JSON, and on request a folder with its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..output_folder import write_output
from ..reports.words import counted
from ..results import plain, to_json
from .plans import TablePlan

SIMULATED = "The data are simulated, so these results say nothing about real people."


def finish(
    kind: str,
    results: Mapping[str, Any],
    plan: TablePlan,
    inputs: Sequence[str | Path | None],
    out: str | Path | None,
    files: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """`kind` names the report's template. The first of the `inputs` is the main table."""
    done = plain({**results, "plan": plan.model_dump()})
    if plan.simulated:
        done["findings"].insert(0, SIMULATED)
    if out is not None:
        from .report import page  # matplotlib is slow to import

        paths = tuple(Path(path) for path in inputs if path)
        shared = {"results.json": to_json(done), "report.html": page(kind, done, paths)}
        write_output(out, {**shared, **(files or {})}, paths)
    return done


def left_out_notes(counts: Mapping[str, int], noun: str) -> list[str]:
    """A sentence for each cause that left rows out."""
    return [f"Left out: {counted(count, noun)} {cause}." for cause, count in counts.items() if count]
