"""`rungway analyze ladder`: the ladder analysis of a user's own table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ....cluster.errors import InputError
from ....cluster.folder import STAMP
from ....cluster.messages import hint
from ...inputs.specs import load_spec
from ...inputs.tables.columns import Table, fold
from ...inputs.tables.reader import read_table
from ...reports.output_folder import write_analysis
from ...reports.pages import render
from ...reports.result import Result
from .analysis import KEY, analyze_measures
from .findings import MOST_LINES, findings
from .plan import LadderPlan

FROM_A_RUN = (
    "This is a run's table without its vectors or amendments, so a change along a direction may be generic or "
    "rounding. The run's own report says which."
)


def analyze_ladder(table: str | Path, plan: str | Path, *, out: str | Path | None = None) -> dict[str, Any]:
    """Analyse a table of rung, item, sample, measure and value. `out` gets results.json and report.html."""
    table = Path(table)
    plan = Path(plan)
    spec = load_spec(plan, LadderPlan)
    if len(spec.rungs) < 2 or not spec.endpoints:
        raise InputError(f"{plan}: nothing to test; give an endpoint, and a rung besides the reference")
    source = read_table(table, ["rung", "item", "measure", "value"], ["sample"])
    results = analyze_measures(_measures(source, spec), spec)
    results["notes"] += source.notes()
    if table.name == "measures.csv" and table.with_name(STAMP).exists():
        results["findings"] = [FROM_A_RUN, *findings(results, MOST_LINES - 1)]

    def draw() -> str:
        from .report import ladder_section  # matplotlib is slow to import

        return render(
            Path(__file__).with_name("report.html"),
            title="Ladder analysis",
            subtitle=f"{table.name}, {len(source):,} rows, by the plan in {plan.name}",
            section=ladder_section(results),
        )

    return write_analysis(Result(results, draw), out, [table, plan])


def _measures(table: Table, plan: LadderPlan) -> pd.DataFrame:
    planned = {"rung": plan.rungs, "measure": [endpoint.measure for endpoint in plan.endpoints.values()]}
    columns = {}
    for name in (name for name in KEY if name != "sample" or table.has(name)):
        codes, ids = table.ids(name)
        if name in planned:
            ids = _as_planned(ids, planned[name])
            table.doubts.pop(name, None)
        columns[name] = pd.Series(ids).array.take(codes)
    table.require_unique(columns, "keep one, or number the samples in a column `sample`")
    found = sorted(columns["rung"].unique())
    for rung in plan.rungs:
        if rung not in found:
            raise InputError(f"{table.path}: no row has the plan's rung '{rung}'; {hint(rung, found[:20])}")
    measures = sorted(columns["measure"].unique())
    if not set(measures) & set(planned["measure"]):
        name = planned["measure"][0]
        raise InputError(f"{table.path}: no row has the plan's measure '{name}'; {hint(name, measures[:20])}")
    text = table.text("value")
    cells = pd.DataFrame({"value": text.mask(text.str.lower() == "true", "1").mask(text.str.lower() == "false", "0")})
    return pd.DataFrame({"sample": "1", **columns, "value": replace(table, cells=cells).numbers("value")})


def _as_planned(ids: Any, planned: list[str]) -> Any:
    """Names in the plan's spelling, where they differ from it only as typing does."""
    spellings = {fold(name): name for name in planned}
    return pd.Series([id if id in planned else spellings.get(fold(id), id) for id in ids]).to_numpy(object)
