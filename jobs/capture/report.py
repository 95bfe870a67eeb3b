"""A capture run's report.html."""

from itertools import islice
from pathlib import Path
from typing import Any

from ...capture.token_choices import POOLINGS, SPANS
from ..analyses.ladder.findings import degraded_word
from ..analyses.ladder.report import ladder_section
from ..reports.pages import render
from . import figures
from .findings import warnings_of
from .output_findings import output_findings
from .outputs import LEAST_KL

MOST_PANELS = 12


def capture_report(results: dict[str, Any]) -> str:
    """With outputs, the page begins with them, and the other findings stand beside their contrasts."""
    of_outputs = output_findings(results)
    leading = [*warnings_of(results), *of_outputs] if of_outputs else []
    others = [sentence for sentence in results["findings"] if sentence not in leading]
    has_section = bool(results["contrasts"]) or not leading
    ranked = [row for row in results["ranking"] if row["kl"] > LEAST_KL]
    degraded = [gate["rung"] for gate in results["gates"] if not gate["passed"]]
    names = [rung["name"] for rung in results["rungs"]]
    worst_first = [row["rung"] for row in reversed(results["ranking"])] or names[1:]
    tables = dict(islice(_shift_tables(results).items(), MOST_PANELS))
    return render(
        Path(__file__).with_name("report.html"),
        title="Capture sweep, unfinished" if results["unfinished"] else "Capture sweep",
        subtitle=f"{results['model']['name']} · {', '.join(names) if len(names) < 7 else f'{len(names)} rungs'}",
        results=results,
        leading=leading,
        of_shifts=[] if has_section else others,
        notes=[] if has_section else results["notes"],
        degraded=degraded,
        turn=SPANS[results["spans"]],
        pooling=POOLINGS[results["measure_pooling"]],
        degraded_word=degraded_word(results),
        ladder=ladder_section(results | {"findings": others}) if has_section else "",
        quality=figures.quality(ranked, degraded) if ranked else None,
        shifts=figures.shifts(tables, worst_first) if tables else None,
        scan=figures.scan(results["scan"]) if results["scan"] else None,
    )


def _shift_tables(results: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """By the title of its panel, the rows that a logarithmic axis can show."""
    pooling = results["measure_pooling"]
    by_kind = {f"Each turn's {pooling}": results["shifts"], "Single tokens": results["token_shifts"]}
    for row in results["site_shifts"]:
        by_kind.setdefault(
            f"{'MLP' if row['site'] == 'mlp' else 'Attention'} output, each turn's {pooling}", []
        ).append(row)
    tables = {}
    for corpus in (corpus["name"] for corpus in results["corpora"]):
        for kind, rows in by_kind.items():
            if moved := [row for row in rows if row["corpus"] == corpus and row["p05"]]:
                tables[f"{corpus}: {kind}" if len(results["corpora"]) > 1 else kind] = moved
    return tables
