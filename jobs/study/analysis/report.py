"""A study's report.html."""

from pathlib import Path
from typing import Any

from ...analyses.ladder.report import ladder_section
from ...reports.pages import render
from .endpoints import ENDPOINTS, STAGES
from .figures import BATTERIES, drift_figure, shift_figure
from .hypotheses import VERDICTS
from .sentences import SPECIFICITY
from .transcripts import encodable


def study_report(results: dict[str, Any], index: dict[str, Any]) -> str:
    page = render(
        Path(__file__).with_name("report.html"),
        title="Quantization-ladder study",
        subtitle=" · ".join(
            filter(None, [(results.get("model") or {}).get("name"), ", ".join(results["plan"]["rungs"])])
        ),
        results=results,
        index=index,
        ladder=ladder_section(results, alone=False),
        shifts=shift_figure(results),
        drift={key: drift_figure(results, key) for key in ("turn", "token")},
        verdicts=VERDICTS,
        specificity=SPECIFICITY,
        endpoints=ENDPOINTS,
        stages=STAGES,
        batteries=BATTERIES,
    )
    return encodable(page)
