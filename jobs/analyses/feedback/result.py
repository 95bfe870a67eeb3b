"""What every feedback analysis does last: strict JSON, and on request a folder with its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....cluster.messages import counted
from ...reports.output_folder import write_analysis
from ...reports.result import Result, plain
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
    paths = tuple(Path(path) for path in inputs if path)

    def draw() -> str:
        from .report import page  # matplotlib is slow to import

        return page(kind, done, paths)

    return write_analysis(Result(done, draw, files or {}), out, paths)


def left_out_notes(counts: Mapping[str, int], noun: str) -> list[str]:
    """A sentence for each cause that left rows out."""
    return [f"Left out: {counted(count, noun)} {cause}." for cause, count in counts.items() if count]
