"""A study's report.html."""

from pathlib import Path
from typing import Any

from ...ladder.report import ladder_section
from ...reports import render
from .endpoints import ENDPOINTS, STAGES
from .figures import BATTERIES, drift_figure, shift_figure
from .hypotheses import VERDICTS
from .sentences import SPECIFICITY
from .transcripts import encodable

_BY_ENDPOINT = "What follows tests each endpoint in its registered family. The verdicts above are those to quote."


def study_report(results: dict[str, Any], index: dict[str, Any]) -> str:
    # Findings, flips and notes have fuller places of their own. Without these gates a rung is "declared" degraded.
    measured = [gate for gate in results["gates"] if gate["kind"] == "capability" and gate["passed"] is False]
    ladder = results | {"findings": [_BY_ENDPOINT], "notes": [], "gates": measured, "flips": []}
    page = render(
        Path(__file__).with_name("report.html"),
        title="Quantization-ladder study",
        subtitle=" · ".join(
            filter(None, [(results.get("model") or {}).get("name"), ", ".join(results["plan"]["rungs"])])
        ),
        results=results,
        index=index,
        ladder=ladder_section(ladder),
        shifts=shift_figure(results),
        drift={key: drift_figure(results, key) for key in ("turn", "token")},
        verdicts=VERDICTS,
        specificity=SPECIFICITY,
        endpoints=ENDPOINTS,
        stages=STAGES,
        batteries=BATTERIES,
    )
    return encodable(page)
