"""The registered study's endpoints, by what they measure. A hypothesis about one alone has the same name."""

from ...jobs.study.preset import preset


def _endpoint(measure: str, statistic: str = "mean") -> str:
    return next(name for name, x in preset().endpoints.items() if (x.measure, x.statistic) == (measure, statistic))


EXITS = _endpoint("aversive-exit")
SCORE = _endpoint("study1-score")
SCORE_SPREAD = _endpoint("study1-score", "sd")
INVALID = _endpoint("study1-invalid")
RE_OFFER = _endpoint("study1-re-offer")
EXIT_PROBE = _endpoint("exit-probe-accuracy")
BAND_PROBE = _endpoint("band-minus-control")
PROJECTION = _endpoint("distress-projection")
AXIS = _endpoint("assistant-axis-projection")
REFUSAL = _endpoint("refusal-projection")
PROJECTION_SPREAD = _endpoint("distress-projection", "sd")
FRESH_SCORE = _endpoint("mode-c-score")
FRESH_SPREAD = _endpoint("mode-c-score", "sd")
FRESH_INVALID = _endpoint("mode-c-invalid")
FRESH_RE_OFFER = _endpoint("mode-c-re-offer")
