"""A study's report.html."""

from pathlib import Path
from typing import Any

from ...analyses.ladder.report import ladder_section
from ...reports.pages import render
from ..design import StudyDesign
from .figures import battery_titles, drift_figure, floor_battery, shift_figure
from .hypotheses import VERDICTS
from .sentences import specificity_words
from .transcripts import encodable


def study_report(design: StudyDesign, results: dict[str, Any], index: dict[str, Any]) -> str:
    page = render(
        Path(__file__).with_name("report.html"),
        title=design.report.title,
        subtitle=" · ".join(
            filter(None, [(results.get("model") or {}).get("name"), ", ".join(results["plan"]["rungs"])])
        ),
        results=results,
        index=index,
        ladder=ladder_section(results, alone=False),
        shifts=shift_figure(design, results),
        drift={key: drift_figure(design, results, key) for key in ("turn", "token")},
        verdicts=VERDICTS,
        specificity=specificity_words(design),
        design=design,
        batteries=battery_titles(design),
        floor_battery=floor_battery(design),
    )
    return encodable(page)
