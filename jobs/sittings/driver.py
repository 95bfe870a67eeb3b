"""The order of the steps: read the log, have a judge score it if the plan names one, test, and report."""

from functools import partial
from pathlib import Path
from typing import Any

from ..analyses.feedback.plans import SittingsPlan, load_plan
from ..analyses.feedback.result import finish
from ..analyses.feedback.sittings import sittings_results
from ..analyses.feedback.sittings_columns import find_layout
from ..analyses.feedback.sittings_data import read_votes
from ..analyses.feedback.sittings_scores import judge_votes


def analyze_sittings(
    log: str | Path, plan: str | Path | None = None, *, out: str | Path | None = None
) -> dict[str, Any]:
    """Test each style's drift with position in a sitting, comparing votes only with others of their sitting.

    A plan that names a `judge` needs `out`, where the scores are kept.
    """
    spec = load_plan(plan, SittingsPlan)
    layout = find_layout(Path(log), spec)
    votes = read_votes(Path(log), spec, layout)
    judged = None
    if plan and spec.judge:
        from .scoring import score_answers  # the stages are slow to import

        votes, judged = judge_votes(Path(log), spec, layout, votes, partial(score_answers, Path(plan), spec.judge, out))
    return finish("sittings", sittings_results(votes, spec, judged), spec, [log, plan], out)
