"""report.html of the regenerated paper."""

from pathlib import Path

from markupsafe import Markup

from ...cluster.messages import counted
from ...sim.tally import Z
from ..reports.pages import render
from . import findings, paper
from .charts import curve_chart, curves_of, dot_chart
from .findings import Json
from .report import BANDS


def paper_page(results: Json) -> Markup:
    runs = results["configs"]
    curves = curves_of(runs["curves"]["cells"])
    labelling = runs["labelling"]["cells"][0]
    assert curves
    weightings = {
        name: {
            "share of the lean removed": _with_interval(removed),
            "share of the data kept": labelling["measures"][f"ess.{name}"],
        }
        for name, removed in labelling["lean_removed"].items()
    }
    total = sum(cell["replications"] for run in runs.values() for cell in run["cells"])
    return render(
        Path(__file__).with_name("paper.html"),
        title="The feedback-under-pressure paper, regenerated",
        subtitle=counted(total, "replication"),
        sentences=findings.model_notes(runs["config"]),
        headings=[paper.HEADINGS[0], *(f"#{heading}" for heading in paper.HEADINGS[1:])],
        tables=paper.tables(results),
        curves=curve_chart(curves, ["significant", "confirmed"]),
        weightings=dot_chart(weightings, list(weightings["attention"])),
        bands=BANDS,
    )


def _with_interval(share: Json) -> Json:
    if share["mean"] is None:
        return share
    return share | {"ci_low": share["mean"] - Z * share["mcse"], "ci_high": share["mean"] + Z * share["mcse"]}
